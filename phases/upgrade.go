package phases

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/reconfigure"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/upgrade"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/packages"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// UpgradeApply takes the first control plane, and the cluster's configuration, to the plan's release.
func UpgradeApply() Workflow[*UpgradeRun] { return upgradeWorkflow(true, "Run kubeadm upgrade apply") }

// UpgradeNode takes any other node there.
func UpgradeNode() Workflow[*UpgradeRun] { return upgradeWorkflow(false, "Run kubeadm upgrade node") }

func upgradeWorkflow(first bool, kubeadm string) Workflow[*UpgradeRun] {
	type job = upgrade.NodeUpgrade
	plan := func(ctx context.Context, r *UpgradeRun) error { return r.plan(ctx, first) }
	return Workflow[*UpgradeRun]{
		{Name: "plan", Summary: "Find what the upgrade would break or lose", Required: true, Run: plan},
		upgradeStep("install-kubeadm", "Install the new kubeadm", (*job).InstallKubeadm),
		upgradeStep("images", "Pull a control plane's images", (*job).PullImages),
		upgradeStep("backup", "Back up the node's files, and a control plane's etcd", (*job).BackUp),
		upgradeStep("repair", "Try changed settings, write the bundle's files and repair flags", (*job).Repair),
		upgradeStep("kubeadm", kubeadm, (*job).RunKubeadm),
		upgradeStep("drain", "Cordon the node and evict its pods", (*job).Drain),
		upgradeStep("install-kubelet", "Install the new kubelet", (*job).InstallKubelet),
		upgradeStep("restart", "Restart the kubelet", (*job).Restart),
		{Name: "verify", Summary: "Check version, Ready, provider ID, address and settings", Run: verifyUpgrade, When: isBehind},
		upgradeStep("uncordon", "Let pods onto the node again, and end its turn", (*job).Finish),
		{Name: "addons", Summary: "Move the addons, after the last control plane", Run: upgradeAddons, When: isControlPlane},
	}.guarded()
}

// UpgradeRun is one run of [UpgradeApply] or [UpgradeNode]. Close it afterwards.
type UpgradeRun struct {
	Options
	// InstallCommand is a shell command that installs $PACKAGE at $VERSION, such as 1.34.3. $MINOR is then 1.34.
	// Empty means install.command of cluster.yaml, or else apt or dnf.
	InstallCommand string
	// DeleteEmptyDirData and Force are those of kubectl drain, and DrainTimeout is its timeout.
	DeleteEmptyDirData, Force bool
	DrainTimeout              time.Duration
	// Omitted names phases whose needs the first one should not insist on. Those that Skip or Only took out count anyway.
	Omitted []string
	// Confirm, if set, is asked before the first change, with the warnings so far. It takes the place of Approve.
	Confirm func(question string, warnings bootstrap.Findings) error

	// Result and Findings grow as the phases run.
	Result   UpgradeResult
	Findings bootstrap.Findings

	frame
	node *upgrade.NodeUpgrade
	// needed is false for a node that is at the target.
	needed bool
}

// UpgradeResult says what a run did to a node.
type UpgradeResult struct {
	Node string `json:"node"`
	From string `json:"from"`
	To   string `json:"to"`
	// Changed is false for a run that found everything done. In a dry run it says whether anything would change.
	Changed bool `json:"changed"`
	// Verified is true once the upgraded Node was seen to be as planned.
	Verified bool `json:"verified"`
	// Backup is the folder on the node.
	Backup string `json:"backup,omitempty"`
}

// Unfinished says what state the node is in after a run that stopped part way, and how to go on or back. Otherwise it is empty.
func (r *UpgradeRun) Unfinished() bootstrap.Findings {
	if r.node == nil {
		return nil
	}
	return r.node.Unfinished()
}

func (r *UpgradeRun) plan(ctx context.Context, first bool) error {
	rc := r.startConfirming(r.Options, &r.Findings, r.Confirm)
	if r.DrainTimeout < 0 {
		return diag.Inputf("--drain-timeout %s is negative", r.DrainTimeout)
	}
	if err := r.identify(ctx, first); err != nil {
		return err
	}
	findings, err := r.node.Preflight(ctx)
	if errors.Is(err, upgrade.ErrWrongNode) {
		return findings.Err() // without a node to work on, no check can be ignored
	}
	if err := rc.Judge(findings, err); err != nil {
		return err
	}
	r.needed = r.node.Needed()
	r.Result = UpgradeResult{Node: r.node.Name, From: r.node.From(), To: "v" + r.node.Target.String()}
	if !r.needed {
		return nil
	}
	if err := r.checkLaterPhases(ctx); err != nil {
		return err
	}
	return rc.Confirm(fmt.Sprintf("Upgrade %s from %s to %s?", r.Result.Node, r.Result.From, r.Result.To))
}

// checkLaterPhases stops the run before its first change if a package could not be installed, or the node not be drained.
func (r *UpgradeRun) checkLaterPhases(ctx context.Context) error {
	willRun := func(phase string) bool { return !isOmitted(ctx, phase) && !slices.Contains(r.Omitted, phase) }
	for _, name := range []packages.Package{packages.Kubeadm, packages.Kubelet} {
		if !willRun("install-" + string(name)) {
			continue
		}
		if err := r.node.Installer.Require(ctx, name, r.node.Target); err != nil {
			return err
		}
	}
	if !willRun("drain") {
		return nil
	}
	return r.rc.Judge(r.node.CheckDrain(ctx))
}

func (r *UpgradeRun) identify(ctx context.Context, first bool) error {
	rc := r.rc
	h, err := rc.OpenPlannedNode(ctx, "")
	if err != nil {
		return err
	}
	connect := func(ctx context.Context) (*kube.Client, error) {
		return rc.NodeCluster(ctx, run.NodeAccess{Restarting: upgrade.UnderWay(h)})
	}
	rc.Memory.Cluster = connect
	rendered, err := rc.Bundle(ctx)
	if err != nil {
		return err
	}
	local, err := rc.Identify(ctx, "")
	if err != nil {
		return err
	}
	if _, err := rc.LockNode(ctx, "upgrade"); err != nil {
		return err
	}
	r.node = &upgrade.NodeUpgrade{
		Local: local, Templates: rendered.Templates, First: first, Kubelet: rc.Trial().Service,
		Installer: newInstaller(rc, h, local.Cluster, r.InstallCommand),
		Draining:  kube.DrainOptions{DeleteEmptyDirData: r.DeleteEmptyDirData, Force: r.Force, Timeout: r.DrainTimeout, Progress: rc.Progress},
	}
	if r.node.Plan, err = rc.Plan(ctx); err != nil {
		return err
	}
	r.node.Client, err = connect(ctx)
	r.node.TrySettings = (&reconfigure.Node{Local: local, Client: r.node.Client, Trial: rc.StaticPods()}).TryUpgrade
	return err
}

func isBehind(r *UpgradeRun) bool { return r.needed }

func isControlPlane(r *UpgradeRun) bool { return r.node.IsControlPlane() }

// upgradeStep makes a phase of a change that a node at the target does not need.
func upgradeStep(name, summary string, step func(*upgrade.NodeUpgrade, context.Context) error) Phase[*UpgradeRun] {
	return Phase[*UpgradeRun]{Name: name, Summary: summary, When: isBehind, Run: func(ctx context.Context, r *UpgradeRun) error {
		err := step(r.node, ctx)
		r.Result.Changed = true
		if !r.DryRun {
			r.Result.Backup = r.node.BackupDir()
		}
		return err
	}}
}

func verifyUpgrade(ctx context.Context, r *UpgradeRun) error {
	findings, err := r.node.Verify(ctx)
	r.Result.Verified = err == nil && findings.Err() == nil && !r.DryRun
	return r.rc.Judge(findings, err)
}
