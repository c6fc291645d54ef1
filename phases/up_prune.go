package phases

import (
	"context"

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

// pruneLive comes after the joins, so that its pods have somewhere to go.
func pruneLive(ctx context.Context, r *UpRun) error {
	return r.prune(ctx, lists.Filter(r.work.Removals, kube.Ready))
}

func (r *UpRun) prune(ctx context.Context, objects []*corev1.Node) error {
	// Nobody is asked for a password a second time.
	accounts := map[string]bootstrap.Account{}
	for _, server := range r.plan.Cluster.VCenters {
		account, err := r.rc.Accounts.Reader(r.plan.Cluster, server)
		if err != nil {
			return err
		}
		accounts[server.HostPort()] = account
	}
	remove := func(ctx context.Context, node converge.Node) error {
		removal := &RemoveRun{DeleteEmptyDirData: r.DeleteEmptyDirData, Force: r.Force}
		removal.Node = node.Name
		removal.Options = Options{
			Cluster: r.plan.Cluster, RESTConfig: r.rc.AdminConfig(), Accounts: accounts, IgnoreChecks: r.IgnoreChecks,
			Events: func(event Event) {
				if event.Type == PhaseStarted {
					r.board.Set(node.Name, "remove: "+event.Message)
				}
			},
		}
		defer removal.Close()
		return Remove().Run(ctx, removal, nil)
	}
	return r.each(ctx, lists.Map(objects, converge.Unplanned), 1, task{"the removal", "is removed", remove})
}
