package upgrade

import (
	"errors"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func TestKubeadmIsTriedAgainOnlyForItsSlowTestJob(t *testing.T) {
	const slowJob = "\t[ERROR CreateJob]: Job \"upgrade-health-check-1\" in the namespace \"kube-system\" did not complete in 15s\n"
	for _, c := range []struct {
		says           string
		failures, runs int
	}{
		{slowJob, 2, 3},
		{slowJob, 99, 12},
		{slowJob + "\t[ERROR ControlPlaneNodesReady]: there are NotReady control-planes\n", 99, 1},
		{"error: couldn't upgrade control plane\n", 99, 1},
	} {
		h, machine := hosttest.New(t, nil)
		machine.Programs["kubeadm"] = func([]string) (string, error) {
			if len(machine.Ran()) <= c.failures {
				return c.says, errors.New("exit status 1")
			}
			return "", nil
		}
		err := (&NodeUpgrade{Local: &node.Local{Host: h}}).retryKubeadm(t.Context(), []string{"upgrade", "apply"})
		if runs := len(machine.Ran()); runs != c.runs || (err == nil) != (c.failures < c.runs) {
			t.Errorf("%q: %d runs and %v, want %d", c.says, runs, err, c.runs)
		}
	}
}
