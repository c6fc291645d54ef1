package upgrade

import (
	"context"
	"errors"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
)

func (t *Turn) holder() clusterlock.Holder {
	return clusterlock.ForUpgrade(t.Local.Name, !t.Local.IsControlPlane())
}

// takeLock comes before each step that can disturb the node, since any of them may be run alone.
func (t *Turn) takeLock(ctx context.Context) error {
	if t.locked {
		return t.checkStillLocked(ctx)
	}
	// The journal comes first, so that a rerun or a restore ends a hold that a killed run has left.
	if err := t.record(func(j *journal) { j.Leased = t.Local.IsControlPlane() }); err != nil {
		return err
	}
	err := clusterlock.BeginUpgrade(ctx, t.Client, t.host.Gate, t.holder())
	t.locked = err == nil
	return err
}

// checkStillLocked refuses if the lock was freed by hand and is another's by now. An API server that is away is no loss.
func (t *Turn) checkStillLocked(ctx context.Context) error {
	if t.host.Gate.DryRun {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	err := clusterlock.BeginUpgrade(ctx, t.Client, t.host.Gate, t.holder())
	if _, refused := errors.AsType[*bootstrap.Refusal](err); refused {
		return err
	}
	return nil
}
