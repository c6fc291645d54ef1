package phases

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/upgrade"
)

// UpgradeApply takes the first control plane, and the cluster's configuration, to the plan's release.
func UpgradeApply() Workflow[*UpgradeRun] { return upgradeWorkflow(true, "Run kubeadm upgrade apply") }

// UpgradeNode takes any other node there.
func UpgradeNode() Workflow[*UpgradeRun] { return upgradeWorkflow(false, "Run kubeadm upgrade node") }

func upgradeWorkflow(first bool, kubeadm string) Workflow[*UpgradeRun] {
	plan := func(ctx context.Context, r *UpgradeRun) error { return r.plan(ctx, first) }
	return Workflow[*UpgradeRun]{
		{Name: "plan", Summary: "Find what the upgrade would break or lose", Required: true, Run: plan},
		{Name: "install-kubeadm", Summary: "Install the new kubeadm", Run: upgradeStep((*upgrade.Turn).InstallKubeadm)},
		{Name: "images", Summary: "Pull a control plane's images", Run: upgradeStep((*upgrade.Turn).PullImages)},
		{Name: "backup", Summary: "Back up the node's files, and a control plane's etcd", Run: upgradeStep((*upgrade.Turn).BackUp)},
		{Name: "repair", Summary: "Write the bundle's files and repair flags", Run: upgradeStep((*upgrade.Turn).Repair)},
		{Name: "kubeadm", Summary: kubeadm, Run: upgradeStep((*upgrade.Turn).RunKubeadm)},
		{Name: "drain", Summary: "Cordon the node and evict its pods", Run: upgradeStep((*upgrade.Turn).Drain)},
		{Name: "install-kubelet", Summary: "Install the new kubelet", Run: upgradeStep((*upgrade.Turn).InstallKubelet)},
		{Name: "restart", Summary: "Restart the kubelet", Run: upgradeStep((*upgrade.Turn).Restart)},
		{Name: "verify", Summary: "Check version, Ready, provider ID, address and settings", Run: verifyUpgrade},
		{Name: "uncordon", Summary: "Let pods onto the node again, and end its turn", Run: upgradeStep((*upgrade.Turn).Finish)},
		{Name: "addons", Summary: "Move the addons, after the last control plane", Run: upgradeAddons},
	}
}

// UpgradeRun is one run of [UpgradeApply] or [UpgradeNode]. Close it afterwards.
type UpgradeRun struct {
	Options
	// InstallCommand is a shell command that installs $PACKAGE at $VERSION, such as 1.34.3. $MINOR is then 1.34.
	InstallCommand string
	// DeleteEmptyDirData and Force are those of kubectl drain, and DrainTimeout is its timeout.
	DeleteEmptyDirData, Force bool
	DrainTimeout              time.Duration
	// Omitted names the phases that the run leaves out, so that the first one does not insist on what they need.
	Omitted []string
	// Confirm, if set, is asked before the first change, with the warnings so far. Its error stops the run.
	Confirm func(question string, warnings bootstrap.Findings) error

	// Result and Findings grow as the phases run.
	Result   UpgradeResult
	Findings bootstrap.Findings

	unlock func()
	bundle *bundle.Bundle
	turn   *upgrade.Turn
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

// Close releases the node's lock.
func (r *UpgradeRun) Close() {
	if r.unlock != nil {
		r.unlock()
	}
}

// Unfinished says what state the node is in after a run that stopped part way, and how to go on or back. Otherwise it is empty.
func (r *UpgradeRun) Unfinished() bootstrap.Findings {
	if r.turn == nil {
		return nil
	}
	return r.turn.Unfinished()
}

// note keeps findings, and returns the refusal if one is an error that is not ignored.
func (r *UpgradeRun) note(findings bootstrap.Findings, err error) error {
	if r.Findings = append(r.Findings, findings.Ignore(r.ignored())...); err != nil {
		return err
	}
	return r.Findings.Err()
}

func (r *UpgradeRun) plan(ctx context.Context, first bool) error {
	if r.DrainTimeout < 0 {
		return input.Errorf("--drain-timeout %s is negative", r.DrainTimeout)
	}
	if err := r.identify(ctx, first); err != nil {
		return err
	}
	findings, err := r.turn.Look(ctx)
	if errors.Is(err, upgrade.ErrWrongNode) {
		return findings.Err() // without a node to work on, no check can be ignored
	}
	if err == nil {
		err = identity.CheckCluster(ctx, r.turn.Client, r.turn.Identities, r.turn.Local.Name)
	}
	if err := r.note(findings, err); err != nil {
		return err
	}
	r.needed = r.turn.Needed()
	r.Result = UpgradeResult{Node: r.turn.Local.Name, From: r.turn.From(), To: "v" + r.turn.Target().String()}
	if !r.needed {
		return nil
	}
	for _, name := range []upgrade.Package{upgrade.Kubeadm, upgrade.Kubelet} {
		if !slices.Contains(r.Omitted, "install-"+string(name)) {
			if err := r.turn.Installer.Need(ctx, name, r.turn.Target()); err != nil {
				return err
			}
		}
	}
	if !slices.Contains(r.Omitted, "drain") {
		if err := r.note(r.turn.CheckDrain(ctx)); err != nil {
			return err
		}
	}
	if r.Confirm == nil {
		return nil
	}
	return r.Confirm(fmt.Sprintf("Upgrade %s of cluster %s from %s to %s?", r.Result.Node, r.turn.Local.Cluster.Name, r.Result.From, r.Result.To), r.Findings)
}

func (r *UpgradeRun) identify(ctx context.Context, first bool) error {
	plan, err := r.render(ctx)
	if err != nil {
		return err
	}
	h, err := host.Open("", r.gate())
	if err != nil {
		return err
	}
	if err := node.NeedRoot(h); err != nil {
		return err
	}
	local := &node.Local{Host: h, Cluster: plan.Cluster, Progress: r.progress()}
	if local.Node, err = node.Identify(h, plan, ""); err != nil {
		return err
	}
	if local.Files, err = r.bundle.Node(local.Name); err != nil {
		return err
	}
	if r.unlock, err = r.lock(ctx, h, "upgrade"); err != nil {
		return err
	}
	r.turn = &upgrade.Turn{
		Local: local, Identities: plan, Templates: r.bundle.Templates, First: first,
		Installer: upgrade.Installer{Host: h, Command: r.InstallCommand, Output: local.Progress},
		Draining:  kube.DrainOptions{DeleteEmptyDirData: r.DeleteEmptyDirData, Force: r.Force, Timeout: r.DrainTimeout, Progress: local.Progress},
	}
	r.turn.Client, err = upgrade.Connect(h, r.Kubeconfig)
	return err
}

// render opens the bundle, which was judged when it was rendered, or else judges the plan and builds one.
func (r *UpgradeRun) render(ctx context.Context) (plan *bootstrap.Plan, err error) {
	if r.Bundle != "" {
		if r.bundle, err = bundle.Open(r.Bundle); err != nil {
			return nil, err
		}
	}
	plan, findings, err := r.source().Plan(ctx)
	if err != nil || r.bundle != nil {
		return plan, err
	}
	if err := findings.Err(); err != nil {
		return nil, err
	}
	if r.bundle, err = bundle.Build(plan); err != nil {
		return nil, err
	}
	return plan, r.note(r.bundle.Findings, nil)
}

// upgradeStep makes a phase of a step that a node at the target does not need.
func upgradeStep(step func(*upgrade.Turn, context.Context) error) func(context.Context, *UpgradeRun) error {
	return func(ctx context.Context, r *UpgradeRun) error {
		if !r.needed {
			return nil
		}
		err := step(r.turn, ctx)
		if r.Result.Changed = true; !r.DryRun {
			r.Result.Backup = r.turn.BackupDir()
		}
		return err
	}
}

func verifyUpgrade(ctx context.Context, r *UpgradeRun) error {
	if !r.needed {
		return nil
	}
	findings, err := r.turn.Verify(ctx)
	r.Result.Verified = err == nil && findings.Err() == nil && !r.DryRun
	return r.note(findings, err)
}
