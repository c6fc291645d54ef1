package phases

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/reconfigure"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/upgrade"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// ControlPlaneApply brings cluster.yaml's settings to this control plane and then to the cluster, proving each or undoing it.
func ControlPlaneApply() Workflow[*ControlPlaneRun] {
	hasWork := func(r *ControlPlaneRun) bool { return len(r.Result.Changes) > 0 || r.plan.Unrecorded() && !r.DryRun }
	return Workflow[*ControlPlaneRun]{
		{Name: "plan", Summary: "Compare the static pods, the certificate and kubeadm's objects", Required: true, Run: planControlPlane},
		{Name: "trial", Summary: "Change this node and prove it, or undo it; then tell kubeadm-config", Run: tryControlPlane, When: hasWork},
		{Name: "addons", Summary: "Change kube-proxy and CoreDNS and prove them, or undo it", Run: changeKubeadmAddons,
			When: func(r *ControlPlaneRun) bool { return r.plan.Cluster.HasAddonChanges() }},
	}.guarded()
}

// ControlPlaneRun is one run of [ControlPlaneApply]. Close it afterwards.
type ControlPlaneRun struct {
	Options

	// The run fills in the rest.

	Result   ControlPlaneResult
	Findings bootstrap.Findings

	frame
	node *reconfigure.Node
	plan *reconfigure.Plan
}

// ControlPlaneResult says what a run did, or in a dry run would do.
type ControlPlaneResult struct {
	Node    string               `json:"node"`
	Changes []ControlPlaneChange `json:"changes"`
	// Changed says that changes were made, and proved.
	Changed bool `json:"changed"`
}

// ControlPlaneChange has a Subject, such as kube-apiserver or certSANs, and Lines that each name a setting. It shows no secret.
type ControlPlaneChange = reconfigure.Change

const controlPlaneApplyCommand = "control-plane apply"

func planControlPlane(ctx context.Context, r *ControlPlaneRun) (err error) {
	rc := r.start(r.Options, &r.Findings)
	if r.node, err = openControlPlane(ctx, rc); err != nil {
		return err
	}
	if r.plan, err = r.node.Compare(ctx); err != nil {
		return err
	}
	if r.plan.Cluster.CutOff() && !r.DryRun {
		if err := r.undoAddons(ctx); err != nil {
			return err
		}
	}
	r.Result = ControlPlaneResult{Node: r.node.Name, Changes: append([]ControlPlaneChange{}, r.plan.AllChanges()...)}
	if err := rc.Note(slices.Concat(r.plan.Findings, r.plan.Cluster.Findings)...); err != nil || len(r.Result.Changes) == 0 {
		return err
	}
	if err := rc.Note(r.node.CheckPeers(ctx, r.plan)...); err != nil {
		return err
	}
	rc.Preview(describeControlPlaneChanges(r.Result.Changes))
	if err := rc.Confirm("Change the control plane on " + r.node.Name + "?"); err != nil {
		return err
	}
	return r.lockCluster(ctx)
}

// openControlPlane finds this node in the plan, takes its lock, and refuses one that is no finished control plane.
func openControlPlane(ctx context.Context, rc *run.Context) (*reconfigure.Node, error) {
	setup, err := identifySetup(ctx, rc)
	if err != nil {
		return nil, err
	}
	if err := setup.CheckPlace(); err != nil {
		return nil, err
	}
	switch {
	case !setup.IsControlPlane():
		return nil, rc.Note(checks.NodeMismatch.Finding(setup.Name, "is a worker", "run this on a control plane"))
	case !setup.Finished():
		return nil, node.ErrNotJoined
	case upgrade.UnderWay(setup.Host):
		return nil, rc.Note(checks.UpgradeUnderWay.Finding(setup.Name,
			"has not finished its upgrade, which carries cluster.yaml's settings itself",
			"run that again, or `kubeadm-vsphere upgrade restore`"))
	}
	if _, err := rc.Bundle(ctx); err != nil {
		return nil, err
	}
	if _, err := rc.LockNode(ctx, controlPlaneApplyCommand); err != nil {
		return nil, err
	}
	trial := rc.StaticPods()
	client, err := rc.NodeCluster(ctx, run.NodeAccess{Restarting: trial.HoldsCluster()})
	return &reconfigure.Node{Local: setup.Local, Client: client, Trial: trial}, err
}

func (r *ControlPlaneRun) lockCluster(ctx context.Context) error {
	if err := r.node.Trial.LockCluster(ctx, r.node.Client, controlPlaneApplyCommand); err != nil {
		return err
	}
	r.rc.Defer(func() {
		if err := r.node.Trial.UnlockCluster(ctx, r.node.Client); err != nil {
			r.rc.Progress.Printf("the cluster's lock is still held, and this node's guard goes on trying to free it: %s", diag.Describe(err))
		}
	})
	return nil
}

// undoAddons is for a change whose control plane has not come back to undo it. What is left to do is compared anew.
func (r *ControlPlaneRun) undoAddons(ctx context.Context) (err error) {
	if err := r.lockCluster(ctx); err != nil {
		return err
	}
	if err := r.node.UndoAddons(ctx); err != nil {
		return err
	}
	r.plan, err = r.node.Compare(ctx)
	return err
}

func describeControlPlaneChanges(changes []ControlPlaneChange) string {
	var text strings.Builder
	for _, change := range changes {
		fmt.Fprintf(&text, "%s\n  %s\n", term.Line(change.Subject), strings.Join(change.Lines, "\n  "))
	}
	return text.String()
}

func tryControlPlane(ctx context.Context, r *ControlPlaneRun) error {
	if err := r.node.Try(ctx, r.plan); err != nil {
		return err
	}
	r.Result.Changed = len(r.Result.Changes) > 0 && !r.DryRun
	return r.node.Store(ctx, r.plan)
}

func changeKubeadmAddons(ctx context.Context, r *ControlPlaneRun) error {
	if err := r.node.ChangeAddons(ctx, r.plan); err != nil {
		return err
	}
	r.Result.Changed = !r.DryRun
	return r.rc.Note(r.plan.Unproved...)
}
