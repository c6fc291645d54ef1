package cli

import (
	"fmt"
	"io"
	"strconv"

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
		Long: `Joins the Nodes, workloads, VolumeAttachments and the addons' configuration with vCenter,
and names causes rather than symptoms. It changes nothing and reads no pod logs.

It also works on clusters that this tool did not build. Without a cluster.yaml it takes
vCenter, trust and login from the cloud provider's or the CSI driver's configuration.
If no login there works, yours goes only to the host and port in VSPHERE_SERVER or
GOVC_URL, verified as for config init. With neither set, it asks first; --yes answers.
What it may not read is reported as not checked, and the rest goes on. If vCenter gives
no answer and no error is found, the exit status is 3.`,
		Example: `  kubeadm-vsphere doctor
  kubectl get nodes,pods,daemonsets,deployments,pv,volumeattachments,configmaps -A -o yaml > objects.yaml
  kubeadm-vsphere doctor --objects objects.yaml -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.Doctor(), run)
			return report(a, run.Findings, run.Result, err, func(w io.Writer, r *phases.DoctorResult) { printExamined(w, r.Nodes, run.Findings) })
		},
	}
	cmd.Flags().StringVar(&run.Objects, "objects", "", "a `file` from 'kubectl get -o yaml' to read in place of the cluster")
	return cmd
}

func printExamined(w io.Writer, nodes []phases.ExaminedNode, findings bootstrap.Findings) {
	var rows [][]string
	for _, node := range nodes {
		rows = append(rows, []string{node.Name, strconv.FormatBool(node.Ready), node.VM, node.Hostname, string(node.Power)})
	}
	term.Table(w, []string{"NODE", "READY", "VM", "GUEST HOST NAME", "POWER"}, rows)
	errors, warnings := countFindings(findings)
	_, _ = fmt.Fprintf(w, "\nExamined %s: %s, %s.\n", term.Count(len(nodes), "Node"), errors, warnings)
}
