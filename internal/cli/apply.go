package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) applyCommand() *cobra.Command {
	run := &phases.ApplyRun{}
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Bring addons, Secrets, Node labels and taints up to date",
		Long: `Shows how a running cluster differs from cluster.yaml, asks, and then updates the addons,
their Secrets, the Nodes' labels and taints, and the lists of nodes (vsphere-nodes, and
those that may join by token). With gitOps it leaves the addons alone.

It deletes only what it installed earlier, and never a Namespace, CRD, volume or claim.
It refuses the kubeconfig of another cluster, and addons newer than the control plane.

With --bundle or --topology it calls vCenter only to try a new login, and leaves the
Secrets alone if it is given no account.`,
		Example: `  kubeadm-vsphere apply --dry-run
  kubeadm-vsphere apply --bundle bundle --yes
  kubeadm-vsphere apply --secrets-only
  kubeadm-vsphere apply --adopt`,
		Args: cobra.NoArgs,
	}
	a.topologyFlag(cmd)
	a.bundleFlag(cmd)
	flags := cmd.PersistentFlags()
	flags.StringVar(&run.SecretsFile, "secrets", "", "take the addons' accounts from this `file`, the output of 'secrets'")
	flags.BoolVar(&run.SecretsOnly, "secrets-only", false, "only give the addons a new login and restart them, whatever state the nodes are in")
	flags.BoolVar(&run.Adopt, "adopt", false, "take over a cloud provider or CSI driver that was installed by hand or by Helm")

	return workflowCommand(cmd, phases.Apply(), func(cmd *cobra.Command, _ []string, chosen phases.Workflow[*phases.ApplyRun]) error {
		run.Options = a.options()
		shown := false
		run.Confirm = func(changes []phases.ClusterChange) error {
			shown = true
			printClusterChanges(a.prose(), changes)
			// A warning is of most use before the answer.
			if !a.flags.yes && !a.flags.dryRun {
				if err := printFindings(a.progress, run.Findings); err != nil {
					return err
				}
			}
			cluster, err := a.source().Cluster()
			if err != nil {
				return err
			}
			return a.confirm("Make " + term.Count(len(changes), "change") + " to cluster " + cluster.Name + "?")
		}
		if err := chosen.Run(cmd.Context(), run, a.progress); err != nil {
			return err
		}
		if !slices.Contains(chosen.Names(), "compare") {
			return report(a, run.Findings, struct{}{}, nil)
		}
		return a.reportApply(run, shown)
	})
}

func (a *app) reportApply(run *phases.ApplyRun, shown bool) error {
	fields := struct {
		Changed bool                   `json:"changed"`
		Changes []phases.ClusterChange `json:"changes"`
	}{run.Changed, append([]phases.ClusterChange{}, run.Changes...)}
	return report(a, run.Findings, fields, func(w io.Writer) {
		if !shown {
			printClusterChanges(w, run.Changes)
		}
		switch count := term.Count(len(run.Changes), "change"); {
		case len(run.Changes) == 0:
			_, _ = fmt.Fprintln(w, "The cluster is up to date.")
		case run.Changed:
			_, _ = fmt.Fprintf(w, "Made %s.\n", count)
		default:
			_, _ = fmt.Fprintf(w, "Would make %s. Nothing was changed.\n", count)
		}
	})
}

func printClusterChanges(w io.Writer, changes []phases.ClusterChange) {
	for _, change := range changes {
		_, _ = fmt.Fprintf(w, "%-7s %s\n", change.Action, term.Line(change.Subject))
		for line := range strings.Lines(change.Diff) {
			_, _ = fmt.Fprint(w, "        ", line)
		}
	}
}
