package cli

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) restoreCommand() *cobra.Command {
	run := &phases.RestoreRun{}
	cmd := &cobra.Command{
		Use:   "restore {FILE | --from-node NODE}",
		Short: "Rebuild the control plane from an archive, or from the one etcd member that is left",
		Long: `Rebuilds the control plane over SSH, on the same VMs or on bare ones. It needs no API server.
With an archive, every change to the cluster since the backup is lost. With --from-node, for
an etcd that has lost its quorum, the cluster goes on with that control plane's present data.

Before it touches anything, it checks the whole archive, that it is this cluster's, and that
every etcd member can be stopped or is off. Each control plane keeps what is replaced. The
workers come back without a new join. You must type the cluster's name, or pass --confirm.

Running it again resumes a restore that was cut short. A damaged archive exits with 2.`,
		Example: `  kubeadm-vsphere restore prod.tar.gz --dry-run
  kubeadm-vsphere restore prod.tar.gz.age --identity key.txt --confirm prod
  kubeadm-vsphere restore --from-node cp-1`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			run.Options = a.options()
			if len(args) > 0 {
				run.File = args[0]
			}
			err := execute(a, cmd, phases.Restore(), run)
			return report(a, run.Findings, run.Result, err, func(w io.Writer, _ *phases.RestoreResult) { printRestore(w, run) })
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&run.IdentityFile, "identity", "", "the `file` with the age private key of an encrypted archive")
	flags.StringVar(&run.FromNode, "from-node", "", "the control plane, a `node`, whose present data takes the place of an archive")
	flags.StringVar(&run.Confirm, "confirm", "", "the cluster's `name`, in place of typing it")
	return cmd
}

func printRestore(w io.Writer, run *phases.RestoreRun) {
	result := run.Result
	switch {
	case run.DryRun:
		_, _ = fmt.Fprintf(w, "%s\nNothing was changed.\n", result.Lost)
	case !result.Changed:
		_, _ = fmt.Fprintln(w, "Nothing was changed.")
	case result.Verified:
		_, _ = fmt.Fprintf(w, "\nThe control plane is restored on %s, and the Nodes are Ready.\n%s\n",
			term.List(result.ControlPlanes), result.Lost)
	case result.Finished:
		_, _ = fmt.Fprintf(w, "\nThe control plane is restored on %s. `kubeadm-vsphere status` shows how the cluster stands.\n%s\n",
			term.List(result.ControlPlanes), result.Lost)
	default:
		_, _ = fmt.Fprintln(w, "\nThe restore is not finished. The same command goes on from here.")
	}
	for _, node := range slices.Sorted(maps.Keys(result.Kept)) {
		_, _ = fmt.Fprintf(w, "%s keeps its earlier keys and data in %s, until you delete them.\n", node, result.Kept[node])
	}
}

func (a *app) hostRestoreCommand() *cobra.Command {
	run := &phases.HostRestoreRun{}
	cmd := &cobra.Command{
		Use:   "restore",
		Short: "Say how far a restore has come on this VM",
		Long: "Says whether this VM is in the middle of a restore, and changes nothing.\n" +
			"'restore' takes its steps on each node through this command.",
		Example: "  kubeadm-vsphere host restore --bundle bundle -o json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.HostRestore(), run)
			return report(a, run.Findings, run.Result, err, printHostRestore)
		},
	}
	a.bundleFlag(cmd)
	a.topologyFlag(cmd)
	cmd.Flags().StringVar(&run.RequestFile, "request", "", "the step that 'restore' asks for")
	_ = cmd.Flags().MarkHidden("request")
	return cmd
}

func printHostRestore(w io.Writer, status *phases.HostRestoreResult) {
	if status.Restore == nil {
		_, _ = fmt.Fprintf(w, "No restore is under way on %s.\n", status.Node)
		return
	}
	_, _ = fmt.Fprintf(w, "%s is in a restore that starts from %s, and has reached the stage %q.\n",
		status.Node, status.Restore.First, status.Restore.Stage)
}
