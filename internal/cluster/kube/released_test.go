package kube_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const nodeIDsOfFormat1 = `apiVersion: v1
kind: ConfigMap
metadata:
  annotations:
    kubeadm-vsphere.dev/format: "1"
  name: vsphere-nodes
  namespace: kubeadm-vsphere
data:
  cp-1: vsphere://42010203-0405-0607-0809-0a0b0c0d0e01
  w-1.example.com: vsphere://42010203-0405-0607-0809-0a0b0c0d0e02
`

func releasedNodeIDs(t *testing.T) (*corev1.ConfigMap, kube.NodeIDs) {
	var sample corev1.ConfigMap
	must(t, yaml.UnmarshalStrict([]byte(nodeIDsOfFormat1), &sample))
	return &sample, kube.NodeIDs{
		"cp-1":            "vsphere://42010203-0405-0607-0809-0a0b0c0d0e01",
		"w-1.example.com": "vsphere://42010203-0405-0607-0809-0a0b0c0d0e02",
	}
}

func TestNodeIDsOfFormat1AreReadWhole(t *testing.T) {
	sample, want := releasedNodeIDs(t)
	client := &kube.Client{Interface: fake.NewSimpleClientset(sample)}
	live, err := client.NodeIDs(t.Context())
	must(t, err)
	equal(t, live, want)

	dumped, err := parse(t, nodeIDsOfFormat1).NodeIDs()
	must(t, err)
	equal(t, dumped, want)
}

// A watcher of the first release may still run on a control plane.
func TestNodeIDsAreWrittenInFormat1(t *testing.T) {
	sample, ids := releasedNodeIDs(t)
	client := &kube.Client{Interface: fake.NewSimpleClientset()}
	must(t, client.UpdateNodeIDs(t.Context(), &change.Gate{}, ids))
	written, err := client.CoreV1().ConfigMaps(sample.Namespace).Get(t.Context(), sample.Name, metav1.GetOptions{})
	must(t, err)
	equal(t, written.Annotations, sample.Annotations)
	equal(t, written.Data, sample.Data)
}
