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
			events := w.Kubectl(t, "get", "events", "--field-selector=involvedObject.name=w-1,reason="+reason)
			if !strings.Contains(events, reason) {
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
