package phases

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/upgrade"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// UpgradePlan finds what an upgrade would break or lose. It changes nothing, needs no cluster.yaml, and does not ask vCenter.
func UpgradePlan() Workflow[*UpgradePlanRun] {
	return Workflow[*UpgradePlanRun]{
		{Name: "load", Summary: "Read cluster.yaml, if there is one", Required: true, Run: upgradePlanLoad},
		{Name: "read", Summary: "Read the cluster and the nodes' files", Required: true, Run: upgradePlanRead},
		{Name: "check", Summary: "Check them against the target release", Run: upgradePlanCheck},
	}
}

// UpgradePlanRun is one run of [UpgradePlan]. It has its results also if it is refused.
type UpgradePlanRun struct {
	Options
	// To is the target release, such as v1.34.3.
	To string
	// Objects is the output of kubectl get, and Roots holds copies of nodes' files. With either, nothing that runs is read.
	Objects string
	Roots   []string

	// The run fills in the rest.

	Result   *UpgradePlanResult
	Findings bootstrap.Findings

	frame
	facts upgrade.Facts
}

// UpgradePlanResult lists the nodes in the order of their upgrades, and the addons that change.
type UpgradePlanResult struct {
	// From is empty where nothing tells the cluster's release.
	From   string         `json:"from"`
	To     string         `json:"to"`
	Nodes  []UpgradeStep  `json:"nodes"`
	Addons []UpgradeAddon `json:"addons"`
}

type (
	// UpgradeStep has a node's Name, Role and kubelet Version, the Command to run there, and whether its files were seen (FilesSeen).
	UpgradeStep = upgrade.Step
	// UpgradeAddon has an addon's Name, and the versions that it goes From and To.
	UpgradeAddon = upgrade.Addon
)

// upgradePlanLoad renders cluster.yaml for the target.
func upgradePlanLoad(ctx context.Context, r *UpgradePlanRun) (err error) {
	rc, facts := r.start(r.Options, &r.Findings), upgrade.Facts{}
	if facts.Target, err = upgrade.ParseTarget(r.To); err != nil {
		return err
	}
	if !rc.ReadsVCenter() {
		if facts.Plan, err = rc.Plan(ctx); err != nil {
			return err
		}
	}
	facts.Cluster, err = rc.OptionalConfig()
	switch {
	case err != nil:
	case r.Bundle != "":
		var rendered *bundle.Bundle
		if rendered, err = rc.Bundle(ctx); err == nil {
			facts.Templates = rendered.Templates
		}
	case facts.Cluster != nil && facts.Target.Minor() >= release.OldestRendered:
		upgraded := *facts.Cluster
		upgraded.KubernetesVersion = "v" + facts.Target.String()
		facts.Templates, err = wait.Result(ctx, templates.Build, &upgraded)
	}
	r.facts = facts
	return err
}

func upgradePlanRead(ctx context.Context, r *UpgradePlanRun) (err error) {
	if r.Objects == "" && len(r.Roots) == 0 {
		return r.readRunning(ctx)
	}
	for _, root := range r.Roots {
		if root == "" {
			return diag.Inputf("--root is empty: name a folder, or leave the flag out to read this machine")
		}
		h, err := r.rc.Host(ctx, root)
		if err != nil {
			return err
		}
		files, err := upgrade.ReadFiles(h)
		if err != nil && !diag.IsInput(err) {
			err = diag.Problems{{File: root, Message: err.Error()}}
		}
		if err != nil {
			return err
		}
		r.facts.Files = append(r.facts.Files, files)
	}
	if r.Objects != "" {
		r.facts.Objects, err = r.rc.Snapshot(ctx, r.Objects)
	}
	return err
}

// readRunning reads the API server and, if this machine is a node of that cluster, its files.
func (r *UpgradePlanRun) readRunning(ctx context.Context) error {
	h, err := r.rc.Host(ctx, "")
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
	r.facts.Objects, r.facts.OnlyOwnNode, err = r.rc.NodeSnapshot(ctx, files.Name, upgrade.Kinds()...)
	if err == nil && r.facts.Objects.Node(files.Name) != nil {
		r.facts.Files = append(r.facts.Files, files)
	}
	return err
}

func upgradePlanCheck(ctx context.Context, r *UpgradePlanRun) error {
	if r.facts.Objects != nil {
		if _, err := r.facts.Objects.DropLookalikes(ctx); err != nil {
			return err
		}
	}
	plan, err := upgrade.NewReport(r.facts)
	if err != nil {
		return err
	}
	r.Result = &UpgradePlanResult{From: plan.From, To: plan.To, Nodes: plan.Nodes, Addons: plan.Addons}
	return r.rc.Note(append(plan.Findings, upgrade.DownNodes(r.facts)...)...)
}
