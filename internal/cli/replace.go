package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) replaceCommand() *cobra.Command {
	run := &phases.UpRun{}
	cmd := &cobra.Command{
		Use:   "replace NODE",
		Short: "Make a node's VM anew, from the template and size that cluster.yaml has now",
		Long: `Takes a node out of the cluster as 'remove' does, destroys its VM, makes one with the same
name and addresses, joins it and proves the result. It is for VMs that this tool has made.

Before it touches anything, it checks that the new VM can be made and that etcd keeps its
quorum. It refuses while other changes are pending. Once the old VM is destroyed, 'up'
resumes a run that was cut short.`,
		Example: `  kubeadm-vsphere replace w-2 --dry-run
  kubeadm-vsphere replace cp-1 --yes`,
		Args: oneNode,
		RunE: func(cmd *cobra.Command, args []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.Replace(args[0]), run)
			return report(a, run.Findings, run.Result, err, func(w io.Writer, _ *phases.UpResult) {
				printUp(w, run, err, "While the old VM exists, run the same command again; afterwards, `kubeadm-vsphere up`.")
			})
		},
	}
	addDrainFlags(cmd, run)
	return cmd
}
