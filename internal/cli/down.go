package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) downCommand() *cobra.Command {
	run := &phases.DownRun{}
	cmd := &cobra.Command{
		Use:   "down",
		Short: "Destroy the VMs that this tool has made for the cluster, and keep its volumes",
		Long: `Powers off every VM that carries this cluster's mark, detaches each disk that the VM was not
made with, lists those disks, and destroys the VMs. It needs no API server and no SSH, and
drains nothing. All that is only on the VMs is lost: etcd's data, local volumes and backups.

It refuses while a VM of a pool is somebody else's. You must type the cluster's name, or
pass --confirm. Running it again resumes.`,
		Example: `  kubeadm-vsphere down --dry-run
  kubeadm-vsphere down --confirm prod`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.Down(), run)
			return report(a, run.Findings, run.Result, err, printDown)
		},
	}
	cmd.Flags().StringVar(&run.Confirm, "confirm", "", "the cluster's `name`, in place of typing it")
	return cmd
}

func printDown(w io.Writer, result *phases.DownResult) {
	switch {
	case len(result.Changes) == 0:
		_, _ = fmt.Fprintln(w, "The cluster's folders hold no VM that this tool has made for it.")
	case !result.Changed:
		_, _ = fmt.Fprintln(w, "Nothing was changed.")
	case result.Finished:
		_, _ = fmt.Fprintln(w, "\nThe VMs that were listed are destroyed.")
	default:
		_, _ = fmt.Fprintln(w, "\nNot all is done. The same command goes on from here.")
	}
	if result.Changed && result.Finished && len(result.Kept) == 0 {
		_, _ = fmt.Fprintln(w, "They had no volume attached, so no disk of theirs is kept. Any other volume stays on its datastore.")
	}
	if result.Changed && len(result.Kept) > 0 {
		_, _ = fmt.Fprintln(w, "These disks are kept, until you delete them:")
		rows := lists.Map(result.Kept, func(disk phases.KeptDisk) []string { return []string{disk.VM, disk.File, disk.ID} })
		term.Table(w, []string{"VM", "FILE", "VOLUME"}, rows)
	}
}
