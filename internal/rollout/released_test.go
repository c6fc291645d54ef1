package rollout

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/host/hosttest"
)

func TestNodeStateOfFormat1IsReadWhole(t *testing.T) {
	hosttest.ExpectKept(t, memoryFile, "kubelet-agent.json", `{"version": 1, "state": {
		"active": "kubelet-workers-1", "lastGood": "kubelet-workers-0", "unread": "too old",
		"failures": [{"revision": "kubelet-workers-2", "retry": "a", "message": "it stopped"}]}}`)
}

// Another name for the same settings would restart every kubelet at the next rollout.
func TestARevisionOfFormat1KeepsItsName(t *testing.T) {
	const name, head = "kubelet-workers-ee367fb648315ec9", "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
	revision, err := readRevision(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Data:       map[string]string{"version": "1", "pool": "workers", "cluster.yaml": head + "maxPods: 150\n", "pool.yaml": head + "eventBurst: 7\n"},
	})
	if err != nil || revision.Name() != name {
		t.Errorf("got %s, %v", revision.Name(), err)
	}
}
