package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) migrateCommand() *cobra.Command {
	run := &phases.MigrateRun{}
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Move a running cluster to the external cloud provider",
		Long: `Moves a cluster of 1.29 or later from the in-tree vSphere provider, or from none, to the
external one. This is the cluster's part, and needs an administrator's kubeconfig: it gives
each Node its provider ID, installs the addons, lets the provider set each Node's zone, and
edits kubeadm's configuration. Then run 'migrate node' on every node.

No Node is deleted or drained. It stops, before any change, on in-tree volumes that CSI does
not serve and on a provider ID that is wrong. Running it again is safe.`,
		Example: `  kubeadm-vsphere config import --from-cluster >cluster.yaml
  kubeadm-vsphere migrate --dry-run
  kubeadm-vsphere migrate`,
		Args: cobra.NoArgs,
	}
	a.bundleFlag(cmd)
	a.topologyFlag(cmd)
	cmd.PersistentFlags().BoolVar(&run.Adopt, "adopt", false,
		"take over a cloud provider or CSI driver that was installed by hand or by Helm")
	cmd.AddCommand(a.migrateNodeCommand())

	return workflowCommand(cmd, phases.Migrate(), func(cmd *cobra.Command, _ []string, chosen phases.Workflow[*phases.MigrateRun]) error {
		run.Options = a.options()
		err := execute(a, cmd, chosen, run)
		return report(a, run.Findings, ifDone(run.Result(), err), err, func(w io.Writer, _ *phases.MigrateResult) {
			if len(run.Nodes) > 0 && !run.DryRun {
				_, _ = fmt.Fprintf(w, "The cloud provider has initialised %s.\n", term.Count(len(run.Nodes), "Node"))
				_, _ = fmt.Fprintf(w, "Run `kubeadm-vsphere migrate node` on each that has not had it, one at a time: %s.\n", term.List(run.Nodes))
			}
		})
	})
}

func (a *app) migrateNodeCommand() *cobra.Command {
	run := &phases.MigrateNodeRun{}
	cmd := &cobra.Command{
		Use:   "node",
		Short: "Switch this node to the external cloud provider",
		Long: `Backs up this node's files, gives the kubelet --cloud-provider=external, --provider-id and
--node-ip, and takes the in-tree provider's flags out of the kubelet and the static pods.
Those restart; other pods keep running. A kubelet that does not stay up gets its files back.

Run it as root, after 'migrate', on one node at a time. Running it again is safe.`,
		Example: `  kubeadm-vsphere migrate node --bundle bundle

  # Before 1.31 there is no bundle
  kubeadm-vsphere migrate node --config cluster.yaml --topology topology.yaml`,
		Args: cobra.NoArgs,
	}
	cmd.PersistentFlags().StringVar(&run.Node, "node", "", "this VM's Node `name`; it must agree with the VM's UUID")

	workflow := phases.MigrateNode()
	return workflowCommand(cmd, workflow, func(cmd *cobra.Command, _ []string, chosen phases.Workflow[*phases.MigrateNodeRun]) error {
		run.Options = a.options()
		err := execute(a, cmd, chosen, run)
		return report(a, run.Findings, ifDone(run.Result(), err), err, func(w io.Writer, _ *phases.MigrateNodeResult) {
			if run.Verified && run.Changed {
				_, _ = fmt.Fprintf(w, "%s now uses the external cloud provider.\n", run.Node)
			} else if run.Verified {
				_, _ = fmt.Fprintf(w, "%s already used the external cloud provider.\n", run.Node)
			}
			if run.Backup != "" && !run.DryRun {
				_, _ = fmt.Fprintf(w, "Its earlier files are in %s.\n", run.Backup)
			}
		})
	})
}
