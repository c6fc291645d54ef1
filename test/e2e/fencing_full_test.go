//go:build e2efull

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

const (
	fencingUser   = "fence@vsphere.local"
	fencingSecret = "Secret kubeadm-vsphere-fencing/vsphere-fencing"
)

// fenced is a cluster of cp-1 and w-1 that has fencing from its first `up`.
type fenced struct{ watched }

func TestAHungNodeIsFenced(t *testing.T) {
	t.Parallel()
	f := newFleet(t, newRelease, "cp-1", "w-1")
	w := fenced{watched{f, f.Node(t, "cp-1")}}
	f.edit(t, "{recoverWatch: true, fencing: true}", fmt.Sprintf(
		"vcenters: [{server: %s, thumbprint: '%s', folders: [%s], fencingCredentialsFile: fence.yaml}]",
		lab.VCenterName, f.VCenter.Thumbprint(), lab.Folder))
	w.setFencingPassword(t, "Fence-First-1")
	first := f.up(t, "host prepare cp-1", "host prepare w-1", "node init cp-1", "node join w-1")
	f.Connect(t, w.cp)
	f.attacher = startStandInAttacher(t, f.Lab)

	s := steps{t}
	s.run("the first up delivers the login, and only to the watchers", func(t *testing.T) { w.delivered(t, first) })
	s.run("a rejected login is reported, and up mends it", w.rotated)
	s.run("a hung node is powered off after five minutes, and its volume is freed", w.hangs)
	s.run("turning fencing off takes the login away", w.turnedOff)
}

func (w fenced) setFencingPassword(t *testing.T, password string) {
	w.VCenter.SetPassword(fencingUser, password)
	w.Workstation.WriteFile(t, "fence.yaml", "user: "+fencingUser+"\npassword: "+password+"\n")
}

func (w fenced) delivered(t *testing.T, first converged) {
	errorIf(t, first.is(nil, fencingSecret))
	if strings.Contains(first.Output(), "Fence-First-1") || first.watcherDown() != "" {
		t.Errorf("up has printed: %s", first.Result)
	}
	w.waitForMetrics(t, "can_fence 1", "leader 1")
	w.expectDown(t, "")
	w.expectNothingToDo(t)
	const search = "grep -rls Fence-First-1 /etc/kubernetes /etc/kubeadm-vsphere /var/lib/kubeadm-vsphere /run/kubeadm-vsphere* || true"
	if files := w.cp.Sh(t, search); files != "" {
		t.Errorf("the password is in %s", files)
	}
}

func (w fenced) rotated(t *testing.T) {
	w.setFencingPassword(t, "Fence-Second-2")
	w.cp.Run(t, "systemctl", "restart", watcherUnit)
	w.waitForMetrics(t, "can_act 1", "leader 1", "can_fence 0")
	lab.Eventually(t, "the watcher has reported the rejection", func() error {
		if status := w.Kubectl(t, "-n", "kubeadm-vsphere", "get", "lease/recover-status", "-o", "yaml"); !strings.Contains(status, fencingUser) {
			return errors.New(status)
		}
		return nil
	})
	w.expectDown(t, "rejected the login of "+fencingUser)
	errorIf(t, w.up(t).is(nil, fencingSecret, "the password for "+lab.VCenterName+" changes"))
	w.waitForMetrics(t, "can_fence 1")
}

func (w fenced) hangs(t *testing.T) {
	w.attacher.claim(t, "data", "w-1")
	w.attacher.waitUntilInUse(t, "data", "w-1")
	hung := time.Now()
	w.Node(t, "w-1").Crash(t)
	lab.Within(t, 8*time.Minute, "the VM is powered off", func() error {
		if vm, _ := w.VCenter.VM(lab.Folder + "/w-1"); !vm.PoweredOff {
			return errors.New("it runs")
		}
		return nil
	})
	off := time.Now()
	lab.Eventually(t, "the watcher frees the volume", func() error { return w.attacher.isOff(t, "data", "w-1") })
	free := time.Now()

	// The lab's machines share one clock.
	lease, err := w.attacher.client.CoordinationV1().Leases("kube-node-lease").Get(t.Context(), "w-1", metav1.GetOptions{})
	fatalIf(t, err)
	silence := off.Sub(lease.Spec.RenewTime.Time)
	t.Logf("measured: from the last heartbeat to the power-off: %s; from the hang to the power-off: %s, and to a free volume: %s",
		silence.Round(time.Second), off.Sub(hung).Round(time.Second), free.Sub(hung).Round(time.Second))
	t.Logf("the watcher has logged:\n%s", w.cp.Run(t, "journalctl", "--utc", "-u", watcherUnit))
	if silence < 5*time.Minute || silence > 6*time.Minute {
		t.Error("that is not between five and six minutes")
	}
	if writes := w.VCenter.Writes(); len(writes) != 1 || writes[0].Method != "PowerOffVM_Task" || writes[0].User != fencingUser {
		t.Errorf("vCenter has seen the writes %+v", writes)
	}
	w.waitForMetrics(t, `events_total{reason="Fenced"} 1`, `events_total{reason="VolumesReleased"} 1`)
	if events := w.Kubectl(t, "get", "events", "--field-selector", "reason=Fenced"); !strings.Contains(events, "node/w-1") {
		t.Errorf("the Events are:\n%s", events)
	}
	w.powerOn(t)
}

func (w fenced) turnedOff(t *testing.T) {
	w.edit(t, "fencing: false")
	errorIf(t, w.converge(t, "plan").is(nil, fencingSecret))
	w.up(t)
	w.waitForMetrics(t, "can_act 1", "can_fence 0")
	if left := w.Kubectl(t, "-n", "kubeadm-vsphere-fencing", "get", "secrets,roles", "-o", "name"); left != "" {
		t.Errorf("the cluster still has %s", left)
	}
	w.expectDown(t, "")
}
