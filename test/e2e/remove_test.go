package e2e

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func TestAControlPlaneIsRemovedOnlyWithAQuorumToSpare(t *testing.T) {
	w := newWard(t, "{}", "cp-2", "cp-3")
	members := func() string {
		return w.Kubectl(t, "-n", "kube-system", "exec", "etcd-cp-1", "--", "etcdctl", "--cacert=/etc/kubernetes/pki/etcd/ca.crt",
			"--cert=/etc/kubernetes/pki/etcd/peer.crt", "--key=/etc/kubernetes/pki/etcd/peer.key", "member", "list")
	}
	lab.Eventually(t, "etcd's three members are healthy", func() error {
		return w.ask(t, "remove", "cp-2", "--dry-run").is(nil, "remove-etcd-member")
	})

	w.Node(t, "cp-3").PowerOff(t)
	w.waitUntilSilent(t, "cp-3")
	fatalIf(t, w.ask(t, "remove", "cp-2", "--yes").is([]string{"etcd-quorum cp-2"}, "repair or remove cp-3 first"))

	// The dead one can go, and then the live one.
	for _, name := range []string{"cp-3", "cp-2"} {
		v := w.ask(t, "remove", name, "--yes")
		fatalIf(t, v.is(nil))
		if !v.SafeToDestroy || strings.Contains(members(), name) {
			t.Fatalf("%s\netcd has:\n%s", v.Result, members())
		}
		w.Node(t, name).Destroy(t)
	}
	fatalIf(t, w.ask(t, "remove", "cp-1", "--yes").is([]string{"etcd-quorum cp-1"}))
}
