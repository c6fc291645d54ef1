package phases

import (
	"context"
	"errors"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/reconfigure"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// ControlPlaneRollback undoes a change to this control plane that was cut off. It waits for one that is under way.
func ControlPlaneRollback() Workflow[*ControlPlaneRollbackRun] {
	locked := func(r *ControlPlaneRollbackRun) bool { return r.Result.Undone && r.rc.StaticPods().HoldsCluster() }
	return Workflow[*ControlPlaneRollbackRun]{
		{Name: "undo", Summary: "Put back the files of a change that was cut off", Required: true, Run: undoInterrupted},
		{Name: "unlock", Summary: "Put kube-proxy and CoreDNS back, and free the cluster's lock", Run: unlockInterrupted, When: locked},
	}.guarded()
}

// ControlPlaneRollbackRun is one run of [ControlPlaneRollback]. Close it afterwards.
type ControlPlaneRollbackRun struct {
	Options

	// The run fills in the rest.

	Result   ControlPlaneRollbackResult
	Findings bootstrap.Findings

	frame
}

// ControlPlaneRollbackResult says whether a change had been cut off.
type ControlPlaneRollbackResult struct {
	Undone bool `json:"undone"`
}

func undoInterrupted(ctx context.Context, r *ControlPlaneRollbackRun) error {
	rc := r.start(r.Options, &r.Findings)
	r.Result = ControlPlaneRollbackResult{}
	if _, err := rc.OpenNode(ctx, ""); err != nil {
		return err
	}
	return r.whileLocked(ctx, func() error { return nil })
}

// whileLocked waits for the node's lock, undoes what is pending, runs more, and gives the lock back.
// It does nothing once no change is under way.
func (r *ControlPlaneRollbackRun) whileLocked(ctx context.Context, more func() error) error {
	trial := r.rc.StaticPods()
	return wait.Until(ctx, 500*time.Millisecond, func(ctx context.Context) error {
		if !staticpod.UnderWay(trial.Host) {
			return nil
		}
		unlock, _, err := r.rc.Trial().Lock(ctx, "control-plane rollback")
		if errors.Is(err, host.ErrLocked) {
			return err
		}
		r.Result.Undone = true
		if err != nil {
			return wait.Permanent(err)
		}
		defer unlock()
		if trial.Host.Live() {
			if _, err := trial.UndoPending(ctx); err != nil {
				return wait.Permanent(err)
			}
		}
		return wait.Permanent(more())
	})
}

// unlockInterrupted waits for the API server without the node's lock, which whatever mends that server needs.
func unlockInterrupted(ctx context.Context, r *ControlPlaneRollbackRun) error {
	client, err := r.rc.NodeCluster(ctx, run.NodeAccess{Restarting: true})
	if err != nil {
		return err
	}
	return r.whileLocked(ctx, func() error { return r.unlockCluster(ctx, client) })
}

func (r *ControlPlaneRollbackRun) unlockCluster(ctx context.Context, client *kube.Client) error {
	trial := r.rc.StaticPods()
	trial.Node = trial.Holder()
	if trial.Node == "" {
		return nil
	}
	self := &reconfigure.Node{Local: &node.Local{Host: trial.Host, Progress: trial.Progress}, Client: client, Trial: trial}
	self.Name = trial.Node
	// A hold that was freed by hand may be another's by now, and so may a change to the addons.
	err := trial.LockCluster(ctx, client, "control-plane rollback")
	if clusterlock.IsRefusal(err) {
		return trial.UnlockCluster(ctx, client)
	} else if err != nil {
		return err
	}
	if err := self.UndoAddons(ctx); err != nil {
		return err
	}
	if err := self.AwaitMirrors(ctx); err != nil {
		return err
	}
	return trial.UnlockCluster(ctx, client)
}
