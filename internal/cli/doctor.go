package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) doctorCommand() *cobra.Command {
	run := &phases.DoctorRun{}
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say what is wrong with a running cluster",
		Long: `Joins the Nodes, the control plane, workloads, storage and the addons' configuration with
vCenter, and names causes rather than symptoms. It changes nothing and reads no pod logs.
It runs etcdctl in one of etcd's pods, to learn the members' health. It reads the nodes'
certificates over SSH if it has a cluster.yaml and neither --kubeconfig nor --context is given,
and otherwise those that the API servers serve.

It also works on clusters that this tool did not build. Without a cluster.yaml it takes
vCenter, trust and login from the cloud provider's or the CSI driver's configuration.
If no login there works, yours goes only to the host and port in VSPHERE_SERVER or
GOVC_URL, verified as for config init. With neither set, it asks first; --yes answers.
What it may not read is reported as not checked, and the rest goes on. With the API server
down, it reports what vCenter shows of cluster.yaml's VMs. If either gives no answer and no
error is found, the exit status is 3.

--report also writes the versions, the findings and the topology to a file that you can send
to the maintainers, with no secret and with names and addresses replaced. Read it first. It is
written also if the command fails. Where no kubeconfig names a cluster, it has what vCenter
shows of cluster.yaml's VMs, and the exit status is 2 unless a finding is an error.`,
		Example: `  kubeadm-vsphere doctor
  kubectl get nodes,pods,ds,deploy,pv,sc,volumeattachments,csinodes,leases,cm -A -o json > objects.json
  kubeadm-vsphere doctor --objects objects.json -o json
  kubeadm-vsphere doctor --report report.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.Doctor(), run)
			return report(a, run.Findings, run.Result, err, func(w io.Writer, r *phases.DoctorResult) { printExamined(w, r, run.Findings) })
		},
	}
	cmd.Flags().StringVar(&run.Objects, "objects", "", "a `file` from 'kubectl get -o json' to read in place of the cluster")
	cmd.Flags().StringVar(&run.ReportFile, "report", "", "also write a report, with names replaced, to this `file`")
	return cmd
}

func printExamined(w io.Writer, result *phases.DoctorResult, findings bootstrap.Findings) {
	var rows [][]string
	if len(result.VMs) > 0 {
		for _, vm := range result.VMs {
			rows = append(rows, []string{vm.VM, string(vm.Role), vm.Hostname, string(vm.Power), strings.Join(vm.IPs, ",")})
		}
		term.Table(w, []string{"VM", "ROLE", "GUEST HOST NAME", "POWER", "ADDRESSES"}, rows)
		_, _ = fmt.Fprintln(w, "\nThe API server could not be used, so this is only what vCenter shows.")
		return
	}
	for _, node := range result.Nodes {
		rows = append(rows, []string{node.Name, strconv.FormatBool(node.Ready), node.VM, node.Hostname, string(node.Power)})
	}
	term.Table(w, []string{"NODE", "READY", "VM", "GUEST HOST NAME", "POWER"}, rows)
	errors, warnings := countFindings(findings)
	_, _ = fmt.Fprintf(w, "\nExamined %s: %s, %s.\n", term.Count(len(result.Nodes), "Node"), errors, warnings)
}
