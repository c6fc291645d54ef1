package rollout

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
)

var errPlanOutdated = diag.WithFix(errors.New("the cluster has changed since the rollout was planned, and nothing was done"),
	"run it again")

// RunLocked is [Rollout.Run] under the cluster's lock. With nothing to do it takes none.
func (r Rollout) RunLocked(ctx context.Context, plan *Plan) error {
	needed, err := r.needsLock(ctx, plan)
	if err != nil {
		return err
	}
	if !needed {
		r.Gate = &change.Gate{DryRun: true} // for its progress messages alone
		return r.Run(ctx, plan)
	}
	return r.withLock(ctx, func(locked context.Context) error {
		plan, err := r.replan(locked, plan)
		if err != nil {
			return err
		}
		return r.Run(locked, plan)
	})
}

// withLock runs work with a context that ends if the lock is lost.
func (r Rollout) withLock(ctx context.Context, work func(locked context.Context) error) error {
	lock, err := clusterlock.Acquire(ctx, r.Client, r.Gate, clusterlock.ForRollout())
	if err != nil {
		return err
	}
	defer func() {
		if err := lock.Release(ctx); err != nil {
			r.Progress.Printf("%s", diag.Describe(err))
		}
	}()
	locked, cancel := lock.Context(ctx)
	defer cancel()
	return work(locked)
}

// needsLock reports whether running the plan would change anything, or a killed rollout may have left the lock.
func (r Rollout) needsLock(ctx context.Context, plan *Plan) (bool, error) {
	if len(plan.Steps) > 0 {
		return true, nil
	}
	r.Gate, r.Progress = &change.Gate{DryRun: true}, nil
	if err := r.Run(ctx, plan); err != nil || r.Gate.Pending() {
		return true, err
	}
	return r.lockLeft(ctx)
}

// lockLeft reports whether a rollout holds the lock. Only taking it tells whether that one was killed.
func (r Rollout) lockLeft(ctx context.Context) (bool, error) {
	holders, err := clusterlock.Holders(ctx, r.Client)
	return slices.ContainsFunc(holders, clusterlock.ForRollout().Succeeds), err
}

// replan plans again once the lock is held. The new plan may do less than the one that was confirmed, but nothing else.
func (r Rollout) replan(ctx context.Context, confirmed *Plan) (*Plan, error) {
	plan, err := r.Plan(ctx, confirmed.loadPlan)
	if err != nil {
		return nil, err
	}
	if err := plan.Findings.Ignore(r.IgnoreChecks).Err(); err != nil {
		return nil, err
	}
	agreed := slices.Concat(confirmed.Steps...)
	differs := func(name string) bool {
		return !slices.Contains(agreed, name) || plan.members[name].revision != confirmed.members[name].revision
	}
	if !maps.Equal(plan.finished, confirmed.finished) || slices.ContainsFunc(slices.Concat(plan.Steps...), differs) {
		return nil, errPlanOutdated
	}
	return plan, nil
}
