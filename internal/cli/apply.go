package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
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
	flags.BoolVar(&run.SecretsOnly, "secrets-only", false,
		"only give the addons a new login and restart them, whatever state the nodes are in")
	flags.BoolVar(&run.Adopt, "adopt", false, "take over a cloud provider or CSI driver that was installed by hand or by Helm")

	return workflowCommand(cmd, phases.Apply(), func(cmd *cobra.Command, _ []string, chosen phases.Workflow[*phases.ApplyRun]) error {
		run.Options = a.options()
		err := execute(a, cmd, chosen, run)
		result := run.Result()
		if err != nil {
			result = nil
		}
		return report(a, run.Findings, result, err, func(w io.Writer, result *phases.ApplyResult) { printApplied(w, result, run.Findings) })
	})
}

func printApplied(w io.Writer, result *phases.ApplyResult, findings bootstrap.Findings) {
	differs := func(f bootstrap.Finding) bool {
		return f.Check == checks.ChangePending.ID || f.Check == checks.Drift.ID
	}
	switch count := term.Count(len(result.Changes), "change"); {
	case len(result.Changes) == 0 && slices.ContainsFunc(findings, differs):
		_, _ = fmt.Fprintln(w, "The addons, labels and taints are up to date. What else differs from cluster.yaml is not for apply to change.")
	case len(result.Changes) == 0:
		_, _ = fmt.Fprintln(w, "The cluster is up to date.")
	case result.Changed:
		_, _ = fmt.Fprintf(w, "Made %s.\n", count)
	default:
		_, _ = fmt.Fprintf(w, "Would make %s. Nothing was changed.\n", count)
	}
}
