package upgrade

import (
	"context"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
)

func (u *NodeUpgrade) holder() clusterlock.Holder {
	return clusterlock.ForUpgrade(u.Name, !u.IsControlPlane())
}

// takeLock comes before each step that can disturb the node, since any of them may be run alone.
func (u *NodeUpgrade) takeLock(ctx context.Context) error {
	if u.locked {
		return u.checkStillLocked(ctx)
	}
	// The journal comes first, so that a rerun or a restore ends a hold that a killed run has left.
	if err := u.record(func(j *journal) { j.Leased = u.IsControlPlane() }); err != nil {
		return err
	}
	err := clusterlock.BeginUpgrade(ctx, u.Client, u.Host.Gate, u.holder())
	u.locked = err == nil
	return err
}

// lockAndRecord begins a step that the journal must know of even if the run is killed in it.
func (u *NodeUpgrade) lockAndRecord(ctx context.Context, edit func(*journal)) error {
	if err := u.takeLock(ctx); err != nil {
		return err
	}
	return u.record(edit)
}

// checkStillLocked refuses if the lock was freed by hand and is another's or unreadable by now. An API server that is away is no loss.
func (u *NodeUpgrade) checkStillLocked(ctx context.Context) error {
	if u.Host.Gate.DryRun {
		return nil
	}
	call, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	err := clusterlock.BeginUpgrade(call, u.Client, u.Host.Gate, u.holder())
	if clusterlock.IsRefusal(err) {
		return err
	}
	return context.Cause(ctx)
}
