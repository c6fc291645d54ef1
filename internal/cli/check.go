package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
)

func (a *app) checkCommand() *cobra.Command {
	var list bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Find what would go wrong, before kubeadm runs",
		Long: `Reads cluster.yaml and vCenter, and reports every problem at once: with the VMs'
identity, addresses, placement and storage, and with the files that render would write.`,
		Example: `  kubeadm-vsphere check
  kubeadm-vsphere check --ignore-checks vm-powered-off -o json
  kubeadm-vsphere check --list`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if list {
				return a.listChecks()
			}
			plan, findings, err := a.source().Plan(cmd.Context())
			if err != nil {
				return err
			}
			if findings.Err() == nil {
				more, err := bundle.Rehearse(plan)
				if err != nil {
					return err
				}
				findings = append(findings, more...)
			}
			return report(a, findings, struct{}{}, func(w io.Writer) {
				_, _ = fmt.Fprintf(w, "Checked %s: %s, %s.\n", term.Count(len(plan.Nodes)+len(plan.LeftOut), "VM"),
					term.Count(findings.Count(bootstrap.SeverityError), "error"), term.Count(findings.Count(bootstrap.SeverityWarning), "warning"))
			})
		},
	}
	a.topologyFlag(cmd)
	cmd.Flags().BoolVar(&list, "list", false, "list every check instead")
	return cmd
}

func (a *app) listChecks() error {
	fields := struct {
		Groups []checks.Group `json:"groups"`
	}{checks.Catalogue()}
	return report(a, nil, fields, func(w io.Writer) {
		var rows [][]string
		for _, group := range fields.Groups {
			for _, check := range group.Checks {
				rows = append(rows, []string{check.ID, string(check.Severity), group.Name, check.Summary})
			}
		}
		term.Table(w, []string{"CHECK", "SEVERITY", "GROUP", "RAISED WHEN"}, rows)
	})
}
