package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) controlPlaneCommand() *cobra.Command {
	return parentCommand("control-plane", "Change the control plane on this node",
		a.controlPlaneApplyCommand(),
		a.controlPlaneRollbackCommand(),
	)
}

func (a *app) controlPlaneApplyCommand() *cobra.Command {
	run := &phases.ControlPlaneRun{}
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Bring cluster.yaml's settings to this control plane, prove them, and undo what fails",
		Long: `Changes this node's API server, controller manager, scheduler, etcd and kube-vip, and its
serving certificate, to what cluster.yaml says. Each new process must stay healthy and
have the settings. If one does not, or the command is killed, or the node loses power,
the earlier files are put back. Only then does it change kubeadm-config, kube-proxy and
CoreDNS. It removes only what cluster.yaml has set.

Run it on each control plane, one at a time; 'up' does that.`,
		Example: `  kubeadm-vsphere control-plane apply --bundle bundle --dry-run
  kubeadm-vsphere control-plane apply --bundle bundle --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.ControlPlaneApply(), run)
			return report(a, run.Findings, ifDone(run.Result, err), err, func(w io.Writer, result *phases.ControlPlaneResult) {
				if len(result.Changes) == 0 {
					_, _ = fmt.Fprintf(w, "%s has cluster.yaml's settings already.\n", result.Node)
				} else if result.Changed {
					_, _ = fmt.Fprintf(w, "%s is healthy with cluster.yaml's settings.\n", result.Node)
				}
			})
		},
	}
	a.bundleFlag(cmd)
	a.topologyFlag(cmd)
	return cmd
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
