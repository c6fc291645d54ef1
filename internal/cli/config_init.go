package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/credentials"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/proposal"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vcenter"
)

func (a *app) configInitCommand() *cobra.Command {
	var folders []string
	cmd := &cobra.Command{
		Use:   "init --folder PATH",
		Short: "Propose a cluster.yaml from the VMs in a folder",
		Long: `Reads a VM folder and prints a commented cluster.yaml with the pools, node subnets and
zone categories that it suggests. What only you can know is left empty and marked NEEDED.

VSPHERE_SERVER or GOVC_URL names the vCenter. Its certificate is verified by
VSPHERE_THUMBPRINT, GOVC_TLS_CA_CERTS or the system's authorities, unless GOVC_INSECURE is
set. The login comes from VSPHERE_USER and VSPHERE_PASSWORD, govc's variables, or a prompt.`,
		Example: `  VSPHERE_SERVER=vc.example.com kubeadm-vsphere config init --folder /dc1/vm/k8s/prod > cluster.yaml`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cluster, err := clusterOfFolders(folders)
			if err != nil {
				return err
			}
			topology, err := a.readWithAllTags(cmd.Context(), cluster)
			if err != nil {
				return err
			}
			if inventory := &topology.VCenters[0]; len(inventory.MissingFolders) == 0 {
				return a.reportDraft(proposal.Draft(cluster.VCenters[0], inventory))
			}
			_, findings := bootstrap.NewPlan(cluster, topology)
			return a.reportDraft("", slices.DeleteFunc(findings, func(f bootstrap.Finding) bool { return f.Severity != bootstrap.SeverityError }))
		},
	}
	cmd.Flags().StringArrayVar(&folders, "folder", nil, "the inventory `path` of the cluster's VMs, such as /dc1/vm/k8s/prod; repeat it for several")
	_ = cmd.MarkFlagRequired("folder")
	return cmd
}

// clusterOfFolders returns as much of a cluster as it takes to read the environment's vCenter.
func clusterOfFolders(folders []string) (*bootstrap.Cluster, error) {
	server, err := credentials.VCenterFromEnvironment()
	if err != nil {
		return nil, err
	}
	if server.Server == "" {
		return nil, input.Problems{{Message: "no vCenter is named", Fix: "set VSPHERE_SERVER or GOVC_URL, for example to vc.example.com"}}
	}
	for _, folder := range folders {
		if folder = path.Clean("/" + folder); !slices.Contains(server.Folders, folder) {
			server.Folders = append(server.Folders, folder)
		}
	}
	cluster := &bootstrap.Cluster{VCenters: []bootstrap.VCenter{server}}
	if server.CAFile != "" {
		authorities, err := input.ReadFile(server.CAFile)
		if err != nil {
			return nil, err
		}
		cluster.Source.Files = map[string][]byte{server.CAFile: authorities}
	}
	return cluster, nil
}

func (a *app) readWithAllTags(ctx context.Context, cluster *bootstrap.Cluster) (*bootstrap.Topology, error) {
	source := a.source()
	sessions, err := source.Open(ctx, cluster)
	if _, untrusted := errors.AsType[*vcenter.UntrustedError](err); untrusted {
		return nil, fmt.Errorf("%w\n  config init takes those from VSPHERE_THUMBPRINT and GOVC_TLS_CA_CERTS", err)
	} else if err != nil {
		return nil, err
	}
	defer sessions.Close()
	return source.Read(ctx, sessions, cluster, vcenter.Query{AnyTags: true})
}

// reportDraft keeps standard output for the file, which is usually redirected. No text means a refusal.
func (a *app) reportDraft(text string, findings bootstrap.Findings) (err error) {
	if a.structured() {
		err = report(a, findings, struct {
			Text string `json:"text"`
		}{text}, nil)
	} else if _, err = io.WriteString(a.Out, text); err == nil {
		err = printFindings(a.Err, findings)
	}
	if err == nil && text == "" {
		return errReported
	}
	return err
}
