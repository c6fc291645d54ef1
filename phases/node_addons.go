package phases

import (
	"context"
	"errors"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/joinconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/join"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
)

// findAddonAccounts comes before kubeadm, so that a missing password does not leave half a cluster.
func findAddonAccounts(ctx context.Context, r *NodeRun) (err error) {
	if r.accounts != nil {
		return nil
	}
	if _, working, err := r.addonsInstalled(ctx); err != nil || working {
		return err
	}
	r.accounts, err = addonAccounts(r.rc, r.self.Cluster, r.SecretsFile)
	if problems, ok := errors.AsType[diag.Problems](err); ok && len(problems) == 1 && r.SecretsFile == "" {
		problems[0].Fix += "; or pass --secrets with the output of `kubeadm-vsphere secrets`"
	}
	if err != nil {
		return err
	}
	_, err = addonSecrets(r.rc, r.self.Cluster, r.accounts)
	return err
}

// addonsInstalled goes by the join configuration, which is published last, and by whether the cloud provider has ever worked.
func (r *NodeRun) addonsInstalled(ctx context.Context) (installed, working bool, err error) {
	if !r.self.Host.Live() || !r.self.Finished() {
		return false, false, nil
	}
	if r.cluster, err = r.self.Client(); err != nil {
		return false, false, err
	}
	if err := r.cluster.AwaitReady(ctx); err != nil {
		return false, false, err
	}
	if _, err := joinconfig.Fetch(ctx, r.cluster); errors.Is(err, joinconfig.ErrUnpublished) {
		return false, false, nil
	} else if err != nil {
		return false, false, err
	}
	working, err = join.AnyInitialized(ctx, r.cluster)
	return true, working, err
}

// installAddons leaves a working cluster alone: this node's bundle and password may be older than what apply has put there since.
func installAddons(ctx context.Context, r *NodeRun) error {
	installed, working, err := r.addonsInstalled(ctx)
	if err != nil {
		return err
	}
	if working {
		r.rc.Progress.Printf("the addons are installed; `kubeadm-vsphere apply` updates them")
		return nil
	}
	if err := findAddonAccounts(ctx, r); err != nil {
		return err
	}
	r.Result.Changed = true
	if r.cluster == nil {
		return r.self.Host.Gate.Do("install the addons, their Secrets and the list of nodes", func() error { return node.ErrNotJoined })
	}

	if err := r.recordSettings(ctx); err != nil {
		return err
	}
	request, err := addonsRequest(ctx, r.rc, r.accounts)
	if err != nil {
		return err
	}
	if installed && r.self.Cluster.GitOps {
		request.Addons = nil
	}
	return applyAddons(ctx, r.rc, r.cluster, request)
}

// recordSettings notes in a new cluster which of kubeadm's settings are cluster.yaml's.
func (r *NodeRun) recordSettings(ctx context.Context) error {
	record, err := applied.Read(r.self.Host)
	if err != nil {
		return err
	}
	return applied.EditCluster(ctx, r.cluster, r.rc.Gate, record.ControlPlane, func(*applied.Cluster) {})
}
