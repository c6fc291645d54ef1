package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) discoverCommand() *cobra.Command {
	run := &phases.DiscoverRun{}
	cmd := &cobra.Command{
		Use:   "discover",
		Short: "Show which VM becomes which node",
		Long: `Reads cluster.yaml and vCenter, and shows each node's name, role, addresses and
provider ID, and then the findings.

-o tree shows every VM of the folders by datacenter, cluster and host. -o ansible prints
an inventory with the groups control_plane, workers, pool_NAME, region_NAME and
zone_NAME, unless a finding is an error.

--save keeps what was read, whatever the findings. It holds no secret, and with
--topology it replaces vCenter for the other commands.`,
		Example: `  kubeadm-vsphere discover
  kubeadm-vsphere discover -o tree
  kubeadm-vsphere discover -o ansible > inventory.yaml
  kubeadm-vsphere discover --save topology.yaml`,
		Args:        cobra.NoArgs,
		Annotations: map[string]string{moreOutputs: "tree,ansible"},
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			run.Report = a.progress // standard output may be an inventory
			return a.reportNodes(run, execute(a, cmd, phases.Discover(), run))
		},
	}
	a.topologyFlag(cmd)
	a.bundleFlag(cmd)
	cmd.Flags().StringVar(&run.Save, "save", "", "also write the topology to this `file`")
	return cmd
}

func (a *app) reportNodes(run *phases.DiscoverRun, err error) error {
	table := printNodes
	switch a.flags.output {
	case "ansible":
		return reportFile(a, run.Findings, run.Result, err, func(*phases.DiscoverResult) ([]byte, error) {
			if err != nil {
				return nil, nil // a playbook would run on part of the cluster
			}
			return ansibleInventory(run.Plan)
		})
	case "tree":
		table = printTree
	}
	return report(a, run.Findings, run.Result, err, func(w io.Writer, _ *phases.DiscoverResult) { table(w, run.Plan) })
}

// printNodes lists the VMs that were left out too, with what is known of them.
func printNodes(w io.Writer, plan *bootstrap.Plan) {
	var rows [][]string
	header := []string{"NAME", "ROLE", "POOL", "NODE-IP", "PROVIDER-ID", "VM"}
	if plan.Cluster.Zones != nil {
		header = slices.Insert(header, 4, "REGION", "ZONE")
	}
	for _, n := range slices.Concat(plan.Nodes, plan.LeftOut) {
		row := []string{n.Name, string(n.Pool.Role), n.Pool.Name, n.NodeIP(), n.ProviderID, n.VM.Path}
		if plan.Cluster.Zones != nil {
			row = slices.Insert(row, 4, n.Zone.Region, n.Zone.Zone)
		}
		rows = append(rows, row)
	}
	if len(rows) == 0 {
		_, _ = fmt.Fprintln(w, "No VM in the folders belongs to a pool.")
		return
	}
	term.Table(w, header, rows)
}
