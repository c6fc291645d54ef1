package recovery

import (
	"context"
	"errors"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
)

// checkLock refuses while another command holds the cluster's lock, unless there is nothing to do.
func (r *Removal) checkLock(ctx context.Context, e *Evidence) error {
	if r.Dump != nil {
		return nil
	}
	holders, err := clusterlock.Holders(ctx, r.Client)
	if err != nil {
		return err
	}
	v, own := r.Verdict, r.holder(e, r.Verdict)
	// A removal that was killed after its last change has left only the lock.
	leftBehind := slices.ContainsFunc(holders, func(other clusterlock.Holder) bool {
		return own.Succeeds(other) && (other.Node != "" || e.node() == nil)
	})
	if leftBehind {
		v.add("free-lock", r.Name)
	}
	if e.node() == nil && len(v.Actions) == 0 {
		return nil
	}
	refusals := own.Refusals(holders)
	if len(refusals) > 0 {
		v.Actions = []Action{}
	}
	return refusals.Err()
}

// holder takes the node for dead if its Node is gone, or the verdict has proved its VM stopped.
func (r *Removal) holder(e *Evidence, v *Verdict) clusterlock.Holder {
	return clusterlock.ForRemoval(r.Name, e.node() == nil || v.VM == PoweredOff || v.VM == Deleted)
}

// Lock takes the cluster's lock once the removal is confirmed, and inspects again under it. Call [Removal.Unlock] after any outcome.
func (r *Removal) Lock(ctx context.Context) error {
	if r.Dump != nil {
		return nil
	}
	if len(r.Verdict.Actions) == 0 {
		r.Gate.Before = func(string) error {
			return errors.New("there was nothing to do when the node was inspected: run the command again")
		}
		return nil
	}
	// A node that was dead before the question may be upgrading again by now.
	e, v, err := r.assess(ctx)
	if err != nil {
		return err
	}
	if r.lock, err = clusterlock.Acquire(ctx, r.Client, r.Gate, r.holder(e, v)); err != nil || r.Gate.DryRun {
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
