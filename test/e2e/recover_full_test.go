//go:build e2efull

package e2e

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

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
		if fatalIf(t, v.is(nil)); !v.SafeToDestroy || strings.Contains(members(), name) {
			t.Fatalf("%s\netcd has:\n%s", v.Result, members())
		}
		w.Node(t, name).Destroy(t)
	}
	fatalIf(t, w.ask(t, "remove", "cp-1", "--yes").is([]string{"etcd-quorum cp-1"}))
}

func TestTheWatcherRecoversANodeFromItsUnit(t *testing.T) {
	const folder, unit = "/etc/kubeadm-vsphere/recover", "kubeadm-vsphere-recover.service"
	w := newWard(t, "recoverWatch: true", "w-1", "w-2")
	w.attacher.claim(t, "data", "w-1")
	w.attacher.waitUntilInUse(t, "data", "w-1")

	cp := w.Node(t, "cp-1")
	page, err := os.ReadFile("../../docs/recover.md")
	fatalIf(t, err)
	cp.Sh(t, regexp.MustCompile("(?s)# on each control plane[^`]*").FindString(string(page)))
	cp.WriteFile(t, folder+"/environment", strings.Join(append(lab.Credentials(), "RECOVER_ARGS=--grace 10s --interval 2s"), "\n"))
	cp.Run(t, "systemctl", "start", unit)

	waitForEvent := func(reason string) {
		t.Helper()
		lab.Eventually(t, "the watcher reports "+reason, func() error {
			if events := w.Kubectl(t, "get", "events", "--field-selector=involvedObject.name=w-1,reason="+reason); !strings.Contains(events, reason) {
				return errors.New(cp.Run(t, "journalctl", "-u", unit))
			}
			return nil
		})
	}
	w.Node(t, "w-1").PowerOff(t)
	waitForEvent("VolumesReleased")
	fatalIf(t, w.attacher.isOff(t, "data", "w-1"))

	w.Node(t, "w-1").PowerOn(t)
	waitForEvent("BackInService")
	if taints := fmt.Sprint(w.WaitUntilReady(t, "w-1").Spec.Taints); strings.Contains(taints, corev1.TaintNodeOutOfService) {
		t.Errorf("the taints are %s", taints)
	}
}
