package phases

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/joinconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// upgradeAddons goes by the roster, which is published last. Once that names the
// target, this node's bundle may be older than what apply has put there since.
func upgradeAddons(ctx context.Context, r *UpgradeRun) error {
	client, cluster := r.node.Client, r.node.Cluster
	behind, err := r.node.ControlPlanesBehind(ctx)
	if err != nil {
		return err
	}
	if len(behind) > 0 {
		r.rc.Progress.Printf("the addons wait for %s", term.List(behind))
		return nil
	}
	release, ours, err := addonsRelease(ctx, client)
	switch {
	case err != nil || release == cluster.KubernetesVersion:
		return err
	case !ours:
		return r.rc.Note(checks.Drift.Finding("addons", "were not installed by this tool, so they stay at their versions",
			"upgrade them the way they were installed, or take them over with `kubeadm-vsphere apply --adopt`"))
	case !r.needed: // the first phase had nothing to ask
		if err := r.rc.Confirm("Move the addons to their versions for " + r.Result.To + "?"); err != nil {
			return err
		}
	}

	r.Result.Changed = true
	if r.DryRun && r.needed {
		// They cannot be compared with an API server that has not moved.
		r.rc.Gate.Announce("move the addons to their versions for " + r.Result.To)
		return nil
	}
	request, err := addonsRequest(ctx, r.rc, nil)
	if err != nil {
		return err
	}
	if cluster.GitOps {
		request.Addons = nil
		r.rc.Progress.Printf("git owns the addons: commit the new bundle now")
	}
	return applyAddons(ctx, r.rc, client, request)
}

// addonsRelease returns the release that the roster names, and whether this tool installed the addons.
// A cluster that was migrated before 1.31 has them, and its list of Nodes, but no roster yet.
func addonsRelease(ctx context.Context, client *kube.Client) (release string, ours bool, _ error) {
	published, err := joinconfig.Fetch(ctx, client)
	if err == nil {
		return published.KubernetesVersion, true, nil
	}
	if errors.Is(err, joinconfig.ErrUnpublished) {
		_, err = client.NodeIDs(ctx)
	}
	if apierrors.IsNotFound(err) {
		return "", false, nil
	}
	return "", err == nil, err
}
