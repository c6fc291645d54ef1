package phases

import (
	"context"
	"errors"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/apply"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/roster"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
)

// upgradeAddons goes by the roster, which is published last. Once that names the
// target, this node's bundle may be older than what apply has put there since.
func upgradeAddons(ctx context.Context, r *UpgradeRun) error {
	local, client, plan := r.turn.Local, r.turn.Client, r.turn.Identities
	if !local.IsControlPlane() {
		return nil
	}
	behind, err := r.turn.ControlPlanesBehind(ctx)
	if err != nil {
		return err
	}
	if len(behind) > 0 {
		r.progress().Printf("the addons wait for %s", term.List(behind))
		return nil
	}
	published, err := roster.Fetch(ctx, client)
	switch {
	case errors.Is(err, roster.ErrUnpublished):
		return r.note(bootstrap.Findings{checks.Drift.Finding("addons", "were not installed by this tool, so they stay at their versions",
			"upgrade them the way they were installed, or take them over with `kubeadm-vsphere apply --adopt`")}, nil)
	case err != nil || published.KubernetesVersion == plan.Cluster.KubernetesVersion:
		return err
	}

	r.Result.Changed = true
	if r.DryRun && r.needed {
		// They cannot be compared with an API server that has not moved.
		return local.Host.Gate.Do("move the addons to their versions for "+r.Result.To, nil)
	}
	request := apply.Request{
		Plan: plan, Addons: r.bundle.Addons(), Nodes: true, Roster: roster.New(plan, r.bundle.Templates.Pools),
		IgnoreChecks: r.IgnoreChecks, Progress: r.progress(),
	}
	if plan.Cluster.GitOps {
		request.Addons = nil
		r.progress().Printf("git owns the addons: commit the new bundle now")
	}
	_, err = apply.Run(ctx, client, local.Host.Gate, request)
	return err
}
