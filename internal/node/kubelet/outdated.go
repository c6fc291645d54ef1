package kubelet

import (
	"context"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// RunsReplacedProgram reports whether one of this program's units still runs a file that another has taken the place of.
// With installing, the file that this build is installed as counts as replaced already.
func RunsReplacedProgram(ctx context.Context, node *host.Host, unit string, installing bool) bool {
	// A unit that does not run has the process 0, which has no link.
	state, _ := node.Unit(ctx, unit, "MainPID")
	link, _ := node.Readlink("/proc/" + state["MainPID"] + "/exe")
	program, replaced := strings.CutSuffix(link, " (deleted)")
	// A unit whose program is gone would not start again.
	return replaced && node.Exists(program) || installing && program == localProgram
}

// RunsInstalled reports whether this process is an installed copy of the program, and not a temporary one.
func RunsInstalled(node *host.Host) bool {
	program, _ := node.Readlink("/proc/self/exe")
	return program == localProgram || program == packagedProgram
}
