package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) checkCommand() *cobra.Command {
	var list, roles bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Find what would go wrong, before kubeadm runs",
		Long: `Reads cluster.yaml and vCenter, and reports every problem at once: with the VMs'
identity, addresses, placement and storage, and with the files that render would write.`,
		Example: `  kubeadm-vsphere check
  kubeadm-vsphere check --ignore-checks vm-powered-off -o json
  kubeadm-vsphere check --list
  kubeadm-vsphere check --print-roles > roles.sh`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case list:
				return a.listChecks()
			case roles:
				return a.printRoles(cmd)
			}
			return a.check(cmd)
		},
	}
	a.topologyFlag(cmd)
	cmd.Flags().BoolVar(&list, "list", false, "list every check instead")
	cmd.Flags().BoolVar(&roles, "print-roles", false, "print the least vCenter roles as govc commands instead; vCenter is not contacted")
	cmd.MarkFlagsMutuallyExclusive("list", "print-roles")
	return cmd
}

func (a *app) check(cmd *cobra.Command) error {
	run := &phases.CheckRun{Options: a.options()}
	err := execute(a, cmd, phases.Check(), run)
	return report(a, run.Findings, noFields, err, func(w io.Writer, _ *struct{}) {
		if err == nil || refusalOf(err) != nil {
			printChecked(w, run)
		}
	})
}

func printChecked(w io.Writer, run *phases.CheckRun) {
	errors, warnings := countFindings(run.Findings)
	_, _ = fmt.Fprintf(w, "Checked %s: %s, %s.\n", term.Count(len(run.Plan.Nodes)+len(run.Plan.LeftOut), "VM"), errors, warnings)
}

func (a *app) printRoles(cmd *cobra.Command) error {
	run := &phases.PrintRun[phases.RolesResult]{Options: a.options()}
	err := execute(a, cmd, phases.Roles(), run)
	return report(a, run.Findings, run.Result, err, func(w io.Writer, result *phases.RolesResult) { _, _ = io.WriteString(w, result.Script) })
}

type checkList struct {
	Groups []checks.Group `json:"groups"`
}

func (a *app) listChecks() error {
	return report(a, nil, &checkList{checks.Catalogue()}, nil, func(w io.Writer, list *checkList) {
		var rows [][]string
		for _, group := range list.Groups {
			for _, check := range group.Checks {
				rows = append(rows, []string{check.ID, string(check.Severity), group.Name, check.Summary})
			}
		}
		term.Table(w, []string{"CHECK", "SEVERITY", "GROUP", "RAISED WHEN"}, rows)
	})
}
