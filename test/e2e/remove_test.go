package e2e

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func (c controlPlanes) refuseWithoutQuorum(t *testing.T) {
	waitForCSI(t, c.Lab, "cp-1", "cp-2", "cp-3")
	lab.Eventually(t, "etcd's three members are healthy", func() error {
		return c.ask(t, "remove", "cp-2", "--dry-run").is(nil, "remove-etcd-member")
	})
	c.Node(t, "cp-3").PowerOff(t)
	c.waitUntilSilent(t, "cp-3")
	fatalIf(t, c.ask(t, "remove", "cp-2", "--yes").is([]string{"etcd-quorum cp-2"}, "repair or remove cp-3 first"))
}

func (c controlPlanes) removeBoth(t *testing.T) {
	// No kubelet is left to stop the CSI controller of cp-3.
	c.removeControlPlane(t, "cp-3")
	expectCSIControllerEvicted(t, c.Lab, "cp-2", func() { c.removeControlPlane(t, "cp-2") })
}

func (c controlPlanes) refuseLast(t *testing.T) {
	errorIf(t, c.ask(t, "remove", "cp-1", "--yes").is([]string{"etcd-quorum cp-1"}))
}

// removeControlPlane removes a control plane other than cp-1, sees that etcd has lost it, and destroys its VM.
func (w ward) removeControlPlane(t *testing.T, name string) {
	t.Helper()
	v := w.ask(t, "remove", name, "--yes")
	fatalIf(t, v.is(nil))
	members := w.Kubectl(t, "-n", "kube-system", "exec", "etcd-cp-1", "--", "etcdctl", "--cacert=/etc/kubernetes/pki/etcd/ca.crt",
		"--cert=/etc/kubernetes/pki/etcd/peer.crt", "--key=/etc/kubernetes/pki/etcd/peer.key", "member", "list")
	if !v.SafeToDestroy || strings.Contains(members, name) {
		t.Fatalf("%s\netcd has:\n%s", v.Result, members)
	}
	w.Node(t, name).Destroy(t)
}
