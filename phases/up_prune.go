package phases

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
)

func (r *UpRun) hasRemovals() bool { return r.Prune && len(r.work.Removals) > 0 }

// pruneDead comes before the joins, since kubeadm adds no member to an etcd that has a dead one.
func pruneDead(ctx context.Context, r *UpRun) error {
	return r.prune(ctx, lists.Filter(r.work.Removals, func(object *corev1.Node) bool { return !kube.Ready(object) }))
}

// pruneLive comes last, and only once every node of cluster.yaml is Ready to take the pods.
func pruneLive(ctx context.Context, r *UpRun) error {
	live := lists.Filter(r.work.Removals, kube.Ready)
	if len(live) == 0 {
		return nil
	}
	readiness, err := r.awaitReady(ctx)
	if err != nil {
		return err
	}
	if unready := converge.Others(r.plan, readiness.Ready); len(unready) > 0 {
		r.outcome.Add(converge.Kept(live, unready)...)
		return nil
	}
	return r.prune(ctx, live)
}

func (r *UpRun) prune(ctx context.Context, objects []*corev1.Node) error {
	remove := func(ctx context.Context, node converge.Node) error { return r.remove(ctx, node.Name, false) }
	return r.each(ctx, lists.Map(objects, converge.Unplanned), 1, task{"the removal", "is removed", remove})
}

// checkRemovals takes out of the plan the removals that would be refused.
// It cannot tell before an upgrade, which may hold the cluster's lock.
func (r *UpRun) checkRemovals(ctx context.Context) error {
	if !r.Prune || len(r.work.Upgrades) > 0 {
		return nil
	}
	for _, object := range r.work.Removals {
		err := r.remove(ctx, object.Name, true)
		if refusal, refused := errors.AsType[*bootstrap.Refusal](err); refused {
			r.work.Refuse(converge.Unplanned(object), refusal.Findings)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// remove runs [Remove], or only its inspection.
func (r *UpRun) remove(ctx context.Context, name string, inspectOnly bool) error {
	// Nobody is asked for a password a second time.
	accounts := map[string]bootstrap.Account{}
	for _, server := range r.plan.Cluster.VCenters {
		account, err := r.rc.Accounts.Reader(r.plan.Cluster, server)
		if err != nil {
			return err
		}
		accounts[server.HostPort()] = account
	}
	removal := &RemoveRun{DeleteEmptyDirData: r.DeleteEmptyDirData, Force: r.Force}
	removal.Node = name
	removal.Options = Options{
		Cluster: r.plan.Cluster, RESTConfig: r.rc.AdminConfig(), Accounts: accounts, IgnoreChecks: r.IgnoreChecks, DryRun: inspectOnly,
	}
	defer removal.Close()

	var err error
	if inspectOnly {
		err = inspectLeaving(ctx, removal)
	} else {
		removal.Events = func(event Event) {
			if event.Type == PhaseStarted {
				r.board.Set(name, "remove: "+event.Message)
			}
		}
		err = Remove().Run(ctx, removal, nil)
	}
	// A fix may name a flag that only remove has, for what a person must vouch for.
	if refusal, refused := errors.AsType[*bootstrap.Refusal](err); refused {
		for i := range refusal.Findings {
			refusal.Findings[i].Fix = "with `kubeadm-vsphere remove " + name + "`: " + refusal.Findings[i].Fix
		}
	}
	return err
}
