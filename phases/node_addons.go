package phases

import (
	"context"
	"errors"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/apply"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/roster"
)

// findAddonAccounts comes before kubeadm, so that a missing password does not leave half a cluster.
func findAddonAccounts(ctx context.Context, r *NodeRun) (err error) {
	if r.accounts != nil {
		return nil
	}
	if _, working, err := r.addonsInstalled(ctx); err != nil || working {
		return err
	}
	cluster := r.plan.Cluster
	if r.SecretsFile == "" {
		r.accounts, err = r.survey.Accounts.Addons(cluster)
		if problems, ok := errors.AsType[input.Problems](err); ok && len(problems) == 1 {
			problems[0].Fix += "; or pass --secrets with the output of `kubeadm-vsphere secrets`"
		}
	} else {
		var data []byte
		if data, err = input.ReadFile(r.SecretsFile); err == nil {
			r.accounts, err = addons.ReadAccounts(cluster, r.SecretsFile, data)
		}
	}
	if err != nil {
		return err
	}
	for i, account := range r.accounts {
		r.progress().Printf("the addons will log in to %s as %s", cluster.VCenters[i].Server, account.User)
	}
	_, err = addons.Secrets(cluster, r.accounts)
	return err
}

// addonsInstalled goes by the roster, which is published last, and by whether the cloud provider has ever worked.
func (r *NodeRun) addonsInstalled(ctx context.Context) (installed, working bool, err error) {
	if !r.host.Live() || !r.standing.Finished() {
		return false, false, nil
	}
	if r.cluster, err = r.local.Client(); err != nil {
		return false, false, err
	}
	if err := node.AwaitAPIServer(ctx, r.cluster); err != nil {
		return false, false, err
	}
	if _, err := roster.Fetch(ctx, r.cluster); errors.Is(err, roster.ErrUnpublished) {
		return false, false, nil
	} else if err != nil {
		return false, false, err
	}
	working, err = node.AnyInitialized(ctx, r.cluster)
	return true, working, err
}

// installAddons leaves a working cluster alone: this node's bundle and password may be older than what apply has put there since.
func installAddons(ctx context.Context, r *NodeRun) error {
	installed, working, err := r.addonsInstalled(ctx)
	if err != nil {
		return err
	}
	if working {
		r.progress().Printf("the addons are installed; `kubeadm-vsphere apply` updates them")
		return nil
	}
	if err := findAddonAccounts(ctx, r); err != nil {
		return err
	}
	r.Result.Changed = true
	if r.cluster == nil {
		return r.host.Gate.Do("install the addons, their Secrets and the list of nodes", func() error { return node.ErrNotJoined })
	}

	request := apply.Request{Plan: r.plan, Addons: r.bundle.Addons(), Nodes: true, IgnoreChecks: r.ignored(), Progress: r.progress()}
	if installed && r.plan.Cluster.GitOps {
		request.Addons = nil
	}
	if request.Secrets, err = addons.Secrets(r.plan.Cluster, r.accounts); err != nil {
		return err
	}
	if _, err := apply.Run(ctx, r.cluster, r.host.Gate, request); err != nil {
		return err
	}
	_, err = roster.New(r.plan, r.bundle.Templates.Pools).Publish(ctx, r.cluster, r.host.Gate)
	return err
}
