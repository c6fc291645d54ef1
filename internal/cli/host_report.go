package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) hostReportCommand() *cobra.Command {
	run := &phases.HostReportRun{}
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Say how this VM differs from what cluster.yaml makes of it",
		Long: `Says how far kubeadm has come on this VM, what its host lacks, which units and kubelet
settings are pending, and what an upgrade would break or lose here. It changes nothing.
'plan' and 'up' run it on every node.`,
		Example: `  kubeadm-vsphere host report --bundle bundle -o json`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.HostReport(), run)
			return report(a, run.Findings, run.Result, err, printHostReport)
		},
	}
	a.bundleFlag(cmd)
	a.topologyFlag(cmd)
	return cmd
}

func printHostReport(w io.Writer, result *phases.HostReportResult) {
	_, _ = fmt.Fprintf(w, "%s: %s\n", result.Node, result.Stage)
	pending := slices.Clone(result.HostSteps)
	if result.Upgrading {
		pending = append(pending, "finish the upgrade")
	}
	for _, unit := range result.Units {
		pending = append(pending, "enable "+unit)
	}
	for _, unit := range result.SurplusUnits {
		pending = append(pending, "remove "+unit)
	}
	for _, unit := range result.OutdatedUnits {
		pending = append(pending, "restart "+unit+" on this build")
	}
	if result.Backups != "" {
		pending = append(pending, result.Backups)
	}
	for _, file := range result.StaleFiles {
		pending = append(pending, "take "+file+" from the bundle")
	}
	if report := result.ControlPlane; report != nil {
		for _, change := range slices.Concat(report.Changes, report.ClusterChanges) {
			pending = lists.Union(pending, change.Subject+": "+strings.Join(change.Lines, "; "))
		}
	}
	for _, change := range result.Kubelet {
		pending = append(pending, fmt.Sprintf("change the kubelet's %s from %s to %s", change.Name, change.From, change.To))
	}
	for _, step := range pending {
		_, _ = fmt.Fprintln(w, "  pending:", term.Line(step))
	}
}

func (a *app) hostUnitsCommand() *cobra.Command {
	run := &phases.HostUnitsRun{}
	cmd := &cobra.Command{
		Use:   "units",
		Short: "Enable the systemd units that cluster.yaml asks for",
		Long: `Does what the phase 'services' of init and join does, on a node that has joined already:
it enables the kubelet, the agent with dynamicKubeletConfig, and the watcher with recoverWatch.
It also restarts those two if their program has been replaced since they started, and
removes the watcher once recoverWatch is off. It installs, changes or removes the timer of backups.`,
		Example: `  kubeadm-vsphere host units --bundle bundle`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.HostUnits(), run)
			return report(a, run.Findings, ifDone(run.Result, err), err, func(w io.Writer, result *phases.HostUnitsResult) {
				if !run.DryRun {
					_, _ = fmt.Fprintf(w, "%s has its units; %s had to be enabled, and %d restarted.\n",
						result.Node, term.Count(len(result.Units), "unit"), len(result.Restarted))
				}
			})
		},
	}
	a.bundleFlag(cmd)
	a.topologyFlag(cmd)
	return cmd
}
