package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/upgrade"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

func (a *app) upgradePlanCommand() *cobra.Command {
	var to, objects string
	var roots []string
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
  kubectl get nodes,pods,daemonsets,deployments,configmaps,pv,storageclasses,csidrivers,csinodes -A -o yaml > objects.yaml
  kubeadm-vsphere upgrade plan --to v1.34.3 --objects objects.yaml --root cp-1 --root w-1`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			var facts upgrade.Facts
			if facts.Target, err = upgrade.ParseTarget(to); err != nil {
				return err
			}
			if err := a.readUpgradeWishes(cmd.Context(), &facts); err != nil {
				return err
			}
			switch {
			case objects == "" && cmd.Flags().Changed("objects"):
				err = input.Errorf("--objects is empty: name a file, or leave the flag out to read the running cluster")
			case objects != "" || len(roots) > 0:
				err = a.readCopies(&facts, roots, objects)
			default:
				err = a.readRunning(cmd.Context(), &facts)
			}
			if err != nil {
				return err
			}
			plan, err := upgrade.NewPlan(facts)
			if err != nil {
				return err
			}
			plan.Findings = plan.Findings.Ignore(a.flags.ignoreChecks)
			return report(a, plan.Findings, plan, func(w io.Writer) { printUpgradePlan(w, plan) })
		},
	}
	a.bundleFlag(cmd)
	a.topologyFlag(cmd)
	cmd.Flags().StringVar(&to, "to", "", "the target `release`, such as v1.34.3")
	cmd.Flags().StringArrayVar(&roots, "root", nil, "a `folder` with a copy of a node's files; repeat it for each node")
	cmd.Flags().StringVar(&objects, "objects", "", "a `file` with the output of 'kubectl get -o yaml', to read in place of the API server")
	_ = cmd.MarkFlagRequired("to")
	_ = cmd.MarkFlagDirname("root")
	return cmd
}

// readUpgradeWishes reads cluster.yaml, if there is one, and renders it for the target.
func (a *app) readUpgradeWishes(ctx context.Context, facts *upgrade.Facts) (err error) {
	source := a.source()
	if source.Bundle != "" {
		opened, err := bundle.Open(source.Bundle)
		if err != nil {
			return err
		}
		facts.Templates = opened.Templates
	}
	if source.Bundle != "" || source.Topology != "" {
		if facts.Identities, _, err = source.Plan(ctx); err != nil {
			return err
		}
		facts.Cluster = facts.Identities.Cluster
	} else if facts.Cluster, err = source.OptionalCluster(); err != nil {
		return err
	}
	if facts.Cluster != nil && facts.Templates == nil && facts.Target.Minor() >= release.OldestRendered {
		upgraded := *facts.Cluster
		upgraded.KubernetesVersion = "v" + facts.Target.String()
		facts.Templates, err = templates.Build(&upgraded)
	}
	return err
}

func (a *app) readCopies(facts *upgrade.Facts, roots []string, objects string) (err error) {
	for _, root := range roots {
		if root == "" {
			return input.Errorf("--root is empty: name a folder, or leave the flag out to read this machine")
		}
		h, err := host.Open(root, a.gate())
		if err != nil {
			return err
		}
		files, err := upgrade.ReadFiles(h)
		if err != nil && !input.IsWrong(err) {
			err = input.Problems{{File: root, Message: err.Error()}}
		}
		if err != nil {
			return err
		}
		facts.Files = append(facts.Files, files)
	}
	if objects != "" {
		facts.Objects, err = kube.ReadDump(objects)
	}
	return err
}

// readRunning reads the API server and, if this machine is a node of that cluster, its files.
func (a *app) readRunning(ctx context.Context, facts *upgrade.Facts) error {
	h, err := host.Open("", a.gate())
	if err != nil {
		return err
	}
	files := &upgrade.Files{}
	if h.Exists(host.KubeletKubeconfig) {
		if files, err = upgrade.ReadFiles(h); errors.Is(err, fs.ErrPermission) {
			return fmt.Errorf("%w: on a node, run this as root", err)
		} else if err != nil {
			return err
		}
	}
	client, err := kube.Connect(a.flags.kubeconfig)
	if err != nil && a.flags.kubeconfig == "" && files.Name != "" {
		client, err = upgrade.Connect(h, "")
	}
	if err != nil {
		return err
	}
	if facts.Objects, facts.OnlyOwnNode, err = upgrade.Read(ctx, client, files.Name); err == nil && facts.Objects.Node(files.Name) != nil {
		facts.Files = append(facts.Files, files)
	}
	return err
}

func printUpgradePlan(w io.Writer, plan *upgrade.Plan) {
	_, _ = fmt.Fprintf(w, "From %s to %s: %s and %s.\n", cmp.Or(plan.From, "an unknown release"), plan.To,
		term.Count(plan.Findings.Count(bootstrap.SeverityError), "error"), term.Count(plan.Findings.Count(bootstrap.SeverityWarning), "warning"))
	var nodes, addons [][]string
	for i, step := range plan.Nodes {
		seen := map[bool]string{true: "seen", false: "not seen"}[step.FilesSeen]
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
