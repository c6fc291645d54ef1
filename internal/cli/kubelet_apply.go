package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) kubeletApplyCommand() *cobra.Command {
	run := &phases.KubeletRun{Stdin: a.answers}
	cmd := &cobra.Command{
		Use:   "apply (-f FILE | --bundle DIR)",
		Short: "Change this node's kubelet, prove it, and undo it if it fails",
		Long: `Merges FILE into this node's own drop-in, 90-local.conf. It restarts the kubelet, waits
until it has stayed healthy, and reads every changed value back from /configz. If a
step fails, or the command is killed, or the node reboots, the change is undone.

FILE is a KubeletConfiguration in YAML or JSON, with only the fields to change, or an
edited dump of /configz, of which only what differs from the running values is taken.
A field that is null is taken out of the drop-in again.

With --bundle, it gives the node the settings of its pool instead, in 50-pool.conf and
config.yaml. One that cluster.yaml no longer has returns to what kubeadm would set.`,
		Example: `  echo 'maxPods: 200' | kubeadm-vsphere kubelet apply -f -
  kubeadm-vsphere kubelet apply -f webhook.yaml --move-flag
  kubeadm-vsphere kubelet apply -f configz.json --dry-run
  kubeadm-vsphere kubelet apply --bundle bundle`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.changeKubelet(cmd, phases.KubeletApply(), run) },
	}
	cmd.Flags().StringVarP(&run.File, "filename", "f", "", "the `file` with the change; - for standard input")
	cmd.Flags().BoolVar(&run.MoveFlags, "move-flag", false, "remove the flags that set the same fields, as part of the change")
	kubeletChangeFlags(cmd, run)
	cmd.Flags().StringVar(&a.flags.bundle, "bundle", "", "a rendered `folder` whose settings for this node to apply")
	cmd.Flags().StringVar(&run.Node, "node", "", "with --bundle, this VM's Node `name`; it must agree with the VM's UUID")
	cmd.MarkFlagsOneRequired("filename", "bundle")
	cmd.MarkFlagsMutuallyExclusive("filename", "bundle")
	cmd.MarkFlagsMutuallyExclusive("filename", "node")
	return cmd
}

func (a *app) kubeletRollbackCommand() *cobra.Command {
	run := &phases.KubeletRun{}
	cmd := &cobra.Command{
		Use:   "rollback",
		Short: "Undo the last kubelet apply on this node",
		Long: `Puts back the files that the last 'kubelet apply' changed, moved flags included, and
proves the result in the same way. Run it again to go further back, up to ten changes.
If a change was cut off and is not undone yet, it undoes that one.`,
		Example: "  kubeadm-vsphere kubelet rollback --dry-run",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.changeKubelet(cmd, phases.KubeletRollback(), run) },
	}
	cmd.Flags().BoolVar(&run.Interrupted, "interrupted", false, "undo only a change that was cut off; wait for one that is under way")
	kubeletChangeFlags(cmd, run)
	return cmd
}

func kubeletChangeFlags(cmd *cobra.Command, run *phases.KubeletRun) {
	cmd.Flags().StringVar(&run.Root, "root", "", "work on a copy of a node's files in this `folder`, and restart nothing")
	cmd.Flags().BoolVar(&run.Drained, "drained", false,
		"the node is drained: discard the CPU and memory managers' state where the change needs it")
}

func (a *app) changeKubelet(cmd *cobra.Command, workflow phases.Workflow[*phases.KubeletRun], run *phases.KubeletRun) error {
	run.Options = a.options()
	err := execute(a, cmd, workflow, run)
	return report(a, run.Findings, ifDone(run.Result, err), err, func(w io.Writer, _ *phases.KubeletResult) {
		if summary := kubeletSummary(run); summary != "" {
			_, _ = fmt.Fprintln(w, summary)
		}
	})
}

func kubeletSummary(run *phases.KubeletRun) string {
	isHidden := func(f bootstrap.Finding) bool { return f.Check == checks.KubeletSettingHidden.ID }
	switch change := run.Result.KubeletChange; {
	case change == nil && !run.Result.Undone:
		return "No change was cut off."
	case run.DryRun:
	case change == nil:
		return "The change that was cut off is undone."
	case slices.ContainsFunc(run.Findings, isHidden):
		return "The drop-in is written, but what is hidden is not in effect."
	case change.ReadBack && change.Restart:
		return "The kubelet is healthy and reports the new values."
	case change.ReadBack:
		return "The kubelet reports these values already, and was not restarted."
	case change.Restart && run.Root == "":
		return "The kubelet is healthy with the change."
	case run.Bundle != "" && !change.Restart:
		return "The kubelet's files give the bundle's settings already, and it was not restarted."
	}
	return ""
}
