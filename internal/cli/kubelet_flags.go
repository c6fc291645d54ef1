package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) kubeletFlagsCommand() *cobra.Command {
	run := &phases.KubeletRun{}
	cmd := &cobra.Command{
		Use:   "flags [--bundle DIR]",
		Short: "Give this node's kubelet the flags of its pool, or undo that if it fails",
		Long: `Adds, changes and removes flags in kubeadm-flags.env, so that the kubelet has the
kubeletExtraArgs that the patches of cluster.yaml give its pool. It removes only flags
that an earlier cluster.yaml had, and warns before it replaces somebody's edit.

It restarts the kubelet, waits until it has stayed healthy, and reads the flags back from
its process. If a step fails, or the command is killed, the change is undone.`,
		Example: "  kubeadm-vsphere kubelet flags --bundle bundle --dry-run",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.KubeletFlags(), run)
			return report(a, run.Findings, ifDone(run.Result, err), err, func(w io.Writer, result *phases.KubeletResult) {
				switch {
				case run.DryRun || result.KubeletChange == nil:
				case len(result.Flags) == 0:
					_, _ = fmt.Fprintln(w, "No flag changes, and the kubelet was not restarted.")
				case result.ReadBack:
					_, _ = fmt.Fprintln(w, "The kubelet is healthy, and runs with the new flags.")
				}
			})
		},
	}
	kubeletChangeFlags(cmd, run)
	cmd.Flags().StringVar(&a.flags.bundle, "bundle", "", "a rendered `folder` whose flags for this node to apply")
	cmd.Flags().StringVar(&run.Node, "node", "", "this VM's Node `name`; it must agree with the VM's UUID")
	return cmd
}
