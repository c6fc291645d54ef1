//go:build e2efull || e2eupstream

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

const watcherUnit = "kubeadm-vsphere-recover.service"

// changePassword changes it in vCenter, where it also ends all sessions, and on the workstation.
func (w ward) changePassword(t *testing.T, password string) {
	t.Helper()
	w.Workstation = w.Workstation.WithEnv("VSPHERE_PASSWORD=" + password)
	w.VCenter.SetPassword(vcsim.User, password)
	w.VCenter.ExpireSessions()
}

// watcherDown returns the message of that finding, or nothing.
func (v verdict) watcherDown() string {
	for _, finding := range v.Findings {
		if finding.Check == "watcher-down" {
			return finding.Message
		}
	}
	return ""
}

// waitForMetrics waits until the watcher on cp-1 serves each of these lines, less their prefix.
func (w ward) waitForMetrics(t *testing.T, lines ...string) {
	t.Helper()
	const get = `exec 3<>/dev/tcp/127.0.0.1/10290 && printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3 && cat <&3`
	cp := w.Node(t, "cp-1")
	lab.Eventually(t, fmt.Sprint("the watcher serves ", lines), func() error {
		served := cp.Try(t, "bash", "-c", get)
		for _, line := range lines {
			if !strings.Contains(served.Stdout, "\nkubeadm_vsphere_watcher_"+line+"\n") {
				return fmt.Errorf("it serves %s\nand has logged:\n%s", served, cp.Run(t, "journalctl", "-u", watcherUnit))
			}
		}
		return nil
	})
}

// expectFreedInTime powers a node off, and measures until free finds its volume off the VM.
func (w ward) expectFreedInTime(t *testing.T, name string, free func() error) {
	t.Helper()
	if free() == nil {
		t.Fatal("the volume is free before the node is off")
	}
	start := time.Now()
	w.Node(t, name).PowerOff(t)
	lab.Eventually(t, "the watcher frees the volume", free)
	took := time.Since(start)
	t.Logf("measured: from the power-off to a free volume: %s", took.Round(100*time.Millisecond))
	if took > 90*time.Second {
		t.Error("that is more than 90s")
	}
	for _, node := range w.Nodes() {
		if node.Name != name && strings.HasPrefix(node.Name, "cp-") {
			t.Logf("%s was powered off at %s, and the watcher on %s has logged:\n%s", name, start.UTC().Format(time.TimeOnly), node.Name,
				node.Run(t, "journalctl", "--utc", "-u", watcherUnit))
		}
	}
}
