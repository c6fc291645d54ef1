package remove

import (
	"context"
	"errors"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/fencing"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
)

// checkLock refuses while another command holds the cluster's lock, unless there is nothing to do.
func (r *Removal) checkLock(ctx context.Context, v *fencing.Verdict) error {
	if r.Dump != nil {
		return nil
	}
	holders, err := clusterlock.Holders(ctx, r.Client)
	if err != nil {
		return err
	}
	own := holder(v)
	// A removal that was killed after its last change has left only the lock.
	leftBehind := slices.ContainsFunc(holders, func(other clusterlock.Holder) bool {
		return own.Succeeds(other) && (other.Node != "" || v.Node() == nil)
	})
	if leftBehind {
		v.Add("free-lock", r.Name)
	}
	if v.Node() == nil && len(v.Actions) == 0 {
		return nil
	}
	return own.Refusals(holders).Err()
}

// holder takes the node for dead if its Node is gone, or the verdict has proved its VM stopped.
func holder(v *fencing.Verdict) clusterlock.Holder {
	return clusterlock.ForRemoval(v.Name, v.Node() == nil || v.VM == fencing.PoweredOff || v.VM == fencing.Deleted)
}

// Lock takes the cluster's lock once the removal is confirmed, and inspects again under it. Call [Removal.Unlock] after any outcome.
func (r *Removal) Lock(ctx context.Context) error {
	if r.Dump != nil {
		return nil
	}
	if len(r.Verdict.Actions) == 0 {
		r.Gate.Before = func(string) error {
			return diag.WithFix(errors.New("there was nothing to do when the node was inspected"), "run the command again")
		}
		return nil
	}
	if slices.Contains(r.Verdict.Actions, fencing.Action{Action: "free-lock", Subject: r.Name}) {
		r.Gate.Expect("free the cluster's lock, which an earlier run has left")
	}
	// A node that was dead before the question may be upgrading again by now.
	v, err := r.Judge(ctx, fencing.JudgeRemoval)
	if err != nil {
		return err
	}
	if r.lock, err = clusterlock.Acquire(ctx, r.Client, r.Gate, holder(v)); err != nil || r.Gate.DryRun {
		return err
	}
	confirmed := r.Verdict
	if err := r.Inspect(ctx); err != nil {
		return err
	}
	r.Verdict = confirmed
	return nil
}

// Unlock gives the cluster's lock back, or says that it could not.
func (r *Removal) Unlock() {
	if err := r.lock.Release(context.Background()); err != nil {
		r.Progress.Printf("%v", err)
	}
	r.lock = nil
}
