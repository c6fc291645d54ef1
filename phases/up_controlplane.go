package phases

import (
	"context"
	"maps"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/reconfigure"
)

// askAgainForSettings is for control planes that could not reach the API server, which has answered since.
func (r *UpRun) askAgainForSettings(ctx context.Context) error {
	again, err := r.ask(ctx, lists.Filter(r.plan.Nodes, func(node bootstrap.Node) bool {
		report := r.answers[node.Name].Report
		return report != nil && report.ControlPlane != nil && report.ControlPlane.Unread != ""
	}))
	maps.Copy(r.answers, again)
	return err
}

// compareSettings takes the control planes' own reports where there are any, and otherwise goes by the cluster's objects.
func (r *UpRun) compareSettings(ctx context.Context) error {
	if r.work.TakeSettings() {
		return nil
	}
	if _, unread := r.objects.KubeadmConfig(); unread != nil {
		return nil // the upgrade's checks have said so
	}
	wanted, err := wantedOf(r.bundle.Templates)
	if err != nil {
		return err
	}
	plan, err := reconfigure.CompareRunning(ctx, r.objects, wanted)
	if err != nil {
		return err
	}
	r.work.AddClusterFindings(plan.Findings)
	if r.client == nil {
		r.work.Settings = lists.Map(plan.Changes, converge.SettingsChange)
	} else if !r.work.UpgradesControlPlane() {
		r.work.AddClusterFindings(plan.Pending()) // no control plane could say what it would do about them
	}
	return nil
}

func (r *UpRun) hasSettings() bool { return slices.ContainsFunc(r.work.Nodes, r.work.NeedsSettings) }

func changeSettings(ctx context.Context, r *UpRun) error {
	apply := func(ctx context.Context, node converge.Node) error {
		if err := r.run(ctx, node.Node, "control-plane", "apply"); err != nil {
			return err
		}
		return r.client.AwaitReady(ctx)
	}
	return r.each(ctx, lists.Filter(r.work.Nodes, r.work.NeedsSettings), 1, task{"the change", "has cluster.yaml's settings", apply})
}
