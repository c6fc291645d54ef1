package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
)

func (a *app) discoverCommand() *cobra.Command {
	var save string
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
			if err := checkSaveTarget(save); err != nil {
				return err
			}
			if err := a.verifyBundle(); err != nil {
				return err
			}
			plan, findings, err := a.source().Plan(cmd.Context())
			if err != nil {
				return err
			}
			if save != "" {
				if err := a.saveTopology(save, plan.Topology); err != nil {
					return err
				}
			}
			return a.reportNodes(plan, findings)
		},
	}
	a.topologyFlag(cmd)
	a.bundleFlag(cmd)
	cmd.Flags().StringVar(&save, "save", "", "also write the topology to this `file`")
	return cmd
}

// verifyBundle refuses a --bundle that is damaged or edited, for commands that read only its cluster.yaml and topology.
func (a *app) verifyBundle() (err error) {
	if a.flags.bundle != "" {
		_, err = bundle.Open(a.flags.bundle)
	}
	return err
}

// checkSaveTarget lets --save replace only an earlier topology or an empty file.
func checkSaveTarget(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil && info.Mode().IsRegular() {
		text, err := input.ReadDump(path)
		if err == nil && (len(text) == 0 || strings.Contains("\n"+string(text), "\nkind: "+bootstrap.TopologyKind+"\n")) {
			return nil
		}
	}
	return input.Problems{{File: path, Message: "is not a saved topology, so --save does not replace it", Fix: "name another file"}}
}

func (a *app) saveTopology(path string, topology *bootstrap.Topology) error {
	text, err := topology.Marshal()
	if err != nil {
		return err
	}
	gate := a.gate()
	gate.Report = a.progress // standard output may be an inventory
	return gate.WriteFile(path, text, 0o644)
}

type discoveredNode struct {
	Name       string         `json:"name"`
	VM         string         `json:"vm"`
	Role       bootstrap.Role `json:"role"`
	Pool       string         `json:"pool"`
	ProviderID string         `json:"providerID"`
	IPs        []netip.Addr   `json:"ips"`
	bootstrap.Zone
}

func (a *app) reportNodes(plan *bootstrap.Plan, findings bootstrap.Findings) error {
	switch a.flags.output {
	case "ansible":
		return a.reportInventory(plan, findings)
	case "tree":
		return report(a, findings, struct{}{}, func(w io.Writer) { printTree(w, plan) })
	}
	fields := struct {
		Nodes []discoveredNode `json:"nodes"`
	}{make([]discoveredNode, len(plan.Nodes))}
	for i, n := range plan.Nodes {
		fields.Nodes[i] = discoveredNode{n.Name, n.VM.Path, n.Pool.Role, n.Pool.Name, n.ProviderID, n.IPs, n.Zone}
	}
	return report(a, findings, fields, func(w io.Writer) { printNodes(w, plan) })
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
