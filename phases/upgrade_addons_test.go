package phases

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

func TestAddonsAreOursWithoutARosterAfterAnEarlyMigration(t *testing.T) {
	nodeIDs := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kubeadm-vsphere", Name: "vsphere-nodes"}}
	for want, server := range map[bool]*fake.Clientset{true: fake.NewSimpleClientset(nodeIDs), false: fake.NewSimpleClientset()} {
		if release, ours, err := addonsRelease(t.Context(), &kube.Client{Interface: server}); release != "" || ours != want || err != nil {
			t.Errorf("got %q, %t, %v; want ours to be %t", release, ours, err, want)
		}
	}
}
