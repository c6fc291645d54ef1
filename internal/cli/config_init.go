package cli

import (
	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) configInitCommand() *cobra.Command {
	run := &phases.ProposeRun{}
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
			run.Options = a.options()
			err := execute(a, cmd, phases.ProposeConfig(), run)
			return reportFile(a, run.Findings, run.Result, err, func(r *phases.ProposeResult) ([]byte, error) { return []byte(r.Text), nil })
		},
	}
	cmd.Flags().StringArrayVar(&run.Folders, "folder", nil,
		"the inventory `path` of the cluster's VMs, such as /dc1/vm/k8s/prod; repeat it for several")
	_ = cmd.MarkFlagRequired("folder")
	return cmd
}
