package cli

import (
	"cmp"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) upgradePlanCommand() *cobra.Command {
	run := &phases.UpgradePlanRun{}
	cmd := &cobra.Command{
		Use:   "plan --to VERSION",
		Short: "Find what an upgrade would break or lose",
		Long: `Checks the cluster's objects and, on a node, that node's files against the target release.
It lists the nodes in order, the addons that change, and each edit made by hand that
would be lost, with the lines of cluster.yaml that keep it. It changes nothing, and does
not ask vCenter.

It needs no cluster.yaml. With one, what that file keeps is not reported; with --bundle
or --topology, each Node is also compared with its VM. With --root or --objects it
touches neither this machine nor an API server.`,
		Example: `  kubeadm-vsphere upgrade plan --to v1.34.3

  # From copies
  kubectl get nodes,pods,daemonsets,deployments,configmaps,pv,storageclasses,csidrivers,csinodes -A -o json > objects.json
  kubeadm-vsphere upgrade plan --to v1.34.3 --objects objects.json --root cp-1 --root w-1`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if run.Objects == "" && cmd.Flags().Changed("objects") {
				return diag.Inputf("--objects is empty: name a file, or leave the flag out to read the running cluster")
			}
			run.Options = a.options()
			err := execute(a, cmd, phases.UpgradePlan(), run)
			return report(a, run.Findings, run.Result, err, func(w io.Writer, r *phases.UpgradePlanResult) { printUpgradePlan(w, r, run.Findings) })
		},
	}
	a.bundleFlag(cmd)
	a.topologyFlag(cmd)
	cmd.Flags().StringVar(&run.To, "to", "", "the target `release`, such as v1.34.3")
	cmd.Flags().StringArrayVar(&run.Roots, "root", nil, "a `folder` with a copy of a node's files; repeat it for each node")
	cmd.Flags().StringVar(&run.Objects, "objects", "",
		"a `file` with the output of 'kubectl get -o json', to read in place of the API server")
	_ = cmd.MarkFlagRequired("to")
	_ = cmd.MarkFlagDirname("root")
	return cmd
}

func printUpgradePlan(w io.Writer, plan *phases.UpgradePlanResult, findings bootstrap.Findings) {
	errors, warnings := countFindings(findings)
	_, _ = fmt.Fprintf(w, "From %s to %s: %s and %s.\n", cmp.Or(plan.From, "an unknown release"), plan.To, errors, warnings)
	var nodes, addons [][]string
	for i, step := range plan.Nodes {
		seen := "not seen"
		if step.FilesSeen {
			seen = "seen"
		}
		nodes = append(nodes, []string{strconv.Itoa(i + 1), step.Name, string(step.Role), step.Version, step.Command, seen})
	}
	for _, addon := range plan.Addons {
		addons = append(addons, []string{addon.Name, addon.From, addon.To})
	}
	if len(nodes) > 0 {
		_, _ = fmt.Fprintln(w)
		term.Table(w, []string{"ORDER", "NODE", "ROLE", "KUBELET", "RUN", "FILES"}, nodes)
	}
	if len(addons) > 0 {
		_, _ = fmt.Fprintln(w)
		term.Table(w, []string{"ADDON", "FROM", "TO"}, addons)
	}
}
