package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) controlPlaneCommand() *cobra.Command {
	return parentCommand("control-plane", "Change the control plane on this node", a.controlPlaneRollbackCommand())
}

func (a *app) controlPlaneRollbackCommand() *cobra.Command {
	run := &phases.ControlPlaneRollbackRun{}
	return &cobra.Command{
		Use:   "rollback",
		Short: "Undo a change to this control plane that was cut off",
		Long: `Waits for a change that is under way. If its process is gone, it puts the earlier files
back, sees the pods healthy, and frees the cluster's lock. A systemd unit runs this during
each change and after a power cut. To undo a change that stands, put cluster.yaml back.`,
		Example: "  kubeadm-vsphere control-plane rollback",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.ControlPlaneRollback(), run)
			return report(a, run.Findings, ifDone(run.Result, err), err, func(w io.Writer, result *phases.ControlPlaneRollbackResult) {
				if !result.Undone {
					_, _ = fmt.Fprintln(w, "No change was cut off.")
				} else if !run.DryRun {
					_, _ = fmt.Fprintln(w, "The change that was cut off is undone.")
				}
			})
		},
	}
}
