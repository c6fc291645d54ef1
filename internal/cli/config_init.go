package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) configInitCommand() *cobra.Command {
	run := &phases.ProposeRun{}
	forMachines := machineFlags(&run.Machines)
	cmd := &cobra.Command{
		Use:   "init --folder PATH",
		Short: "Propose a cluster.yaml from the VMs in a folder, or from a template",
		Long: `Reads a VM folder and prints a commented cluster.yaml with the pools, node subnets and
zone categories that it suggests. What only you can know is left empty and marked NEEDED.

With --template the folder must be empty, and the draft has machines, from which ` + "`up`" + ` makes
the VMs. It takes the template's compute cluster and network, or the only ones, and the shared
datastore with the most room. Where it would have to guess, it lists the choices and stops.
With --kubernetes-version, and --addresses or --endpoint, nothing is left to fill in.

VSPHERE_SERVER or GOVC_URL names the vCenter. Its certificate is verified by
VSPHERE_THUMBPRINT, GOVC_TLS_CA_CERTS or the system's authorities, unless GOVC_INSECURE is
set. The login comes from VSPHERE_USER and VSPHERE_PASSWORD, govc's variables, or a prompt.`,
		Example: `  VSPHERE_SERVER=vc.example.com kubeadm-vsphere config init --folder /dc1/vm/k8s/prod > cluster.yaml
  kubeadm-vsphere config init --folder /dc1/vm/k8s/prod --template /dc1/vm/templates/ubuntu --kubernetes-version v1.34.3 \
    --addresses 192.0.2.21-192.0.2.40/24 --gateway 192.0.2.1 --dns 192.0.2.2 > cluster.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := needTemplate(forMachines, run.Machines.Template); err != nil {
				return err
			}
			run.Options = a.options()
			err := execute(a, cmd, phases.ProposeConfig(), run)
			return reportFile(a, run.Findings, run.Result, err, func(r *phases.ProposeResult) ([]byte, error) { return []byte(r.Text), nil })
		},
	}
	cmd.Flags().StringArrayVar(&run.Folders, "folder", nil,
		"the inventory `path` of the cluster's VMs, such as /dc1/vm/k8s/prod; repeat it for several")
	_ = cmd.MarkFlagRequired("folder")
	cmd.Flags().AddFlagSet(forMachines)
	return cmd
}

func machineFlags(m *phases.ProposeMachines) *pflag.FlagSet {
	flags := pflag.NewFlagSet("machines", pflag.ContinueOnError)
	flags.StringVar(&m.Template, "template", "", "draft machines from the template at this inventory `path`, or library:LIBRARY/ITEM")
	flags.StringVar(&m.KubernetesVersion, "kubernetes-version", "", "with --template: the `release` to install, such as v1.34.3")
	flags.StringVar(&m.Endpoint, "endpoint", "",
		"with --template: a free `address` for kube-vip, or a load balancer's name; by default the last free one of --addresses")
	flags.IntVar(&m.ControlPlanes, "control-planes", 3, "with --template: the `number` of control planes")
	flags.IntVar(&m.Workers, "workers", 2, "with --template: the `number` of workers")
	flags.StringVar(&m.ComputeCluster, "compute-cluster", "", "with --template: the inventory `path` of the compute cluster for the VMs")
	flags.StringVar(&m.Datastore, "datastore", "", "with --template: the `name` or path of the VMs' datastore")
	flags.StringVar(&m.Network, "network", "", "with --template: the `name` or path of the VMs' port group")
	flags.StringVar(&m.Addresses, "addresses", "",
		"with --template: a `range` of static addresses with their prefix length, such as 192.0.2.21-192.0.2.40/24; by default DHCP")
	flags.StringVar(&m.Gateway, "gateway", "", "with --addresses: the default gateway's `address`")
	flags.StringSliceVar(&m.DNS, "dns", nil, "with --template: the name servers' `addresses`, separated by commas")
	return flags
}

// needTemplate refuses the flags that would have no effect.
func needTemplate(forMachines *pflag.FlagSet, template string) error {
	var problems diag.Problems
	forMachines.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && template == "" {
			problems = append(problems, diag.Problem{
				Field: "--" + flag.Name, Message: "needs a template to make VMs from", Fix: "give --template PATH, or leave it out",
			})
		}
	})
	return problems.Err()
}
