package restore

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func TestNoWorkOnTheOldControlPlaneIsLeftUnfinished(t *testing.T) {
	staying := []string{
		// These are about the host and its files, which stay as they are.
		"lock", "files.json", "written.json", "installing.json", "restarts.json", "applied.json", "kubelet.json", "kubelet-agent.json",
		"backups.json", "backups/scheduled/file", "backups/TIME-REASON/file",
	}
	// The restore itself writes these anew.
	own := []string{"restore.json", "spool/file", "backups/encryption-keys/NAME.yaml"}

	n, _ := runningControlPlane(t, true)
	must(t, n.takeAll(t.Context(), Begin))
	state := hosttest.DocumentedState(t, "../../../docs/state.md")
	for _, name := range own {
		delete(state, host.StateDir+"/"+name)
	}
	hosttest.Write(t, n.Host, state)
	must(t, n.takeAll(t.Context(), Stop))
	journal, err := n.journal()
	must(t, err)

	for name := range state {
		stays := slices.Contains(staying, strings.TrimPrefix(name, host.StateDir+"/"))
		switch {
		case n.Host.Exists(name) != stays:
			t.Errorf("%s should stay: %t. An entry of docs/state.md belongs into unfinishedWork or into this test", name, stays)
		case !stays && !n.Host.Exists(journal.Kept+"/files"+name):
			t.Errorf("%s is removed without a copy", name)
		}
	}
}
