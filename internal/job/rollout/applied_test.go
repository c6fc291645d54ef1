package rollout

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
)

func TestAppliedSettingsAreThoseOfTheActiveRevision(t *testing.T) {
	revision := Revision{Pool: "w", Cluster: kubelet.Fields{"maxPods": "110"}, Own: kubelet.Fields{"maxPods": "150"}}
	client, err := kube.ForConfig(apistandin.Start(t, "{apiVersion: v1, kind: Namespace, metadata: {name: kubeadm-vsphere}}").Config)
	must(t, err)
	_, err = client.CoreV1().ConfigMaps(kube.Namespace).Create(t.Context(), revision.configMap(), metav1.CreateOptions{})
	must(t, err)
	snapshot, err := client.Read(t.Context(), kube.Nodes)
	must(t, err)

	settings, err := AppliedSettings(t.Context(), snapshot, Status{Nodes: []NodeStatus{
		{Name: "w-1", State: Applied, Active: revision.Name()},
		{Name: "w-2", State: Applying, Active: revision.Name()},
		{Name: "w-3", State: Applied, Active: "kubelet-w-pruned"},
	}})
	must(t, err)
	if layers := settings["w-1"]; len(settings) != 1 || len(layers) != 2 || layers[0]["maxPods"] != "110" || layers[1]["maxPods"] != "150" {
		t.Errorf("got %v", settings)
	}
}
