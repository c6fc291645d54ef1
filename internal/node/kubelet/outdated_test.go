package kubelet

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func TestAUnitIsOutdatedOnlyIfARestartHelps(t *testing.T) {
	for _, c := range []struct {
		name, process, link string
		installing, want    bool
	}{
		{"current", "7", "/usr/local/bin/kubeadm-vsphere", false, false},
		{"about to be replaced", "7", "/usr/local/bin/kubeadm-vsphere", true, true},
		{"replaced", "7", "/usr/local/bin/kubeadm-vsphere (deleted)", false, true},
		{"from a package, which is not replaced", "7", "/usr/bin/kubeadm-vsphere", true, false},
		{"gone", "7", "/usr/bin/kubeadm-vsphere (deleted)", false, false},
		{"stopped", "0", "/usr/local/bin/kubeadm-vsphere", true, false},
	} {
		node, machine := hosttest.New(t, map[string]string{"/usr/local/bin/kubeadm-vsphere": "", "/proc/7/stat": ""})
		machine.Programs["systemctl"] = func([]string) (string, error) { return "MainPID=" + c.process + "\n", nil }
		if err := os.Symlink(c.link, filepath.Join(node.Root, "proc/7/exe")); err != nil {
			t.Fatal(err)
		}
		if got := RunsReplacedProgram(t.Context(), node, "agent.service", c.installing); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}
