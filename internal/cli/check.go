package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vcenter"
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
				return a.printRoles()
			}
			return a.check(cmd.Context())
		},
	}
	a.topologyFlag(cmd)
	cmd.Flags().BoolVar(&list, "list", false, "list every check instead")
	cmd.Flags().BoolVar(&roles, "print-roles", false, "print the least vCenter roles as govc commands instead; vCenter is not contacted")
	cmd.MarkFlagsMutuallyExclusive("list", "print-roles")
	return cmd
}

func (a *app) check(ctx context.Context) error {
	source := a.source()
	cluster, err := source.Cluster()
	if err != nil {
		return err
	}
	if err := bundle.Validate(cluster); err != nil {
		return err
	}
	topology, err := source.Discover(ctx, cluster)
	if err != nil {
		return err
	}
	plan, findings := source.Check(cluster, topology)
	if findings.Err() == nil {
		more, err := bundle.DryRun(plan)
		if err != nil {
			return err
		}
		findings = append(findings, more...).Ignore(source.IgnoreChecks)
	}
	return report(a, findings, struct{}{}, func(w io.Writer) {
		_, _ = fmt.Fprintf(w, "Checked %s: %s, %s.\n", term.Count(len(plan.Nodes)+len(plan.LeftOut), "VM"),
			term.Count(findings.Count(bootstrap.SeverityError), "error"), term.Count(findings.Count(bootstrap.SeverityWarning), "warning"))
	})
}

func (a *app) printRoles() error {
	cluster, err := a.source().Cluster()
	if err != nil {
		return err
	}
	fields := struct {
		Script string `json:"script"`
	}{vcenter.RoleCommands(cluster)}
	return report(a, nil, fields, func(w io.Writer) { _, _ = io.WriteString(w, fields.Script) })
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
