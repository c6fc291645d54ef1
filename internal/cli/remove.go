package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) removeCommand() *cobra.Command {
	var run phases.RemoveRun
	cmd := &cobra.Command{
		Use:   "remove NODE",
		Short: "Take a node out of the cluster, so that its VM can be destroyed",
		Long: `Drains a node, waits until vCenter shows no volume on its VM, removes its etcd member and
deletes its Node. Only then does it say that the VM is safe to destroy: destroying a VM
deletes every disk that is still attached. It changes the VM itself only with --destroy,
which is for VMs that this tool has made.

It refuses to cost etcd its quorum. A run that was interrupted can be repeated.`,
		Example: `  kubeadm-vsphere remove w-3 --dry-run
  kubeadm-vsphere remove w-3 --delete-emptydir-data --yes`,
		Args: oneNode,
	}
	a.targetFlags(cmd, &run.TargetOptions)
	cmd.PersistentFlags().BoolVar(&run.DeleteEmptyDirData, "delete-emptydir-data", false,
		"also evict pods with an emptyDir volume, whose content is lost")
	cmd.PersistentFlags().BoolVar(&run.Force, "force", false, "also evict pods that no controller would replace")
	cmd.PersistentFlags().BoolVar(&run.Destroy, "destroy", false, "then destroy the VM, which this tool must have made")

	return workflowCommand(cmd, phases.Remove(), func(cmd *cobra.Command, args []string, chosen phases.Workflow[*phases.RemoveRun]) error {
		run.Options, run.Node = a.options(), args[0]
		err := execute(a, cmd, chosen, &run)
		result := phases.RemoveResult{NodeReport: run.Result(), SafeToDestroy: run.SafeToDestroy(), Destroyed: run.Destroyed()}
		return reportNode(a, result.NodeReport, &result, err, removalSummary(result))
	})
}

func removalSummary(result phases.RemoveResult) string {
	switch {
	case !result.SafeToDestroy:
		return "Do not destroy the VM yet: the verify phase has not run."
	case result.Destroyed:
		return fmt.Sprintf("Node %s is out of the cluster, and VM %s is destroyed.\n"+
			"Unless you lower its pool's count, `kubeadm-vsphere up` makes another.", result.Node, result.Path)
	case result.Path == "":
		return fmt.Sprintf("Node %s is out of the cluster.", result.Node)
	}
	return fmt.Sprintf("Node %s is out of the cluster, and VM %s is safe to destroy. If it restarts first, its kubelet registers again.\n"+
		"To bring the VM back instead, run `kubeadm-vsphere reset %[1]s`, and then `kubeadm-vsphere up`.",
		result.Node, result.Path)
}
