package kube

import (
	"cmp"
	"context"
	"errors"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
)

// AwaitFindings repeats a check of the cluster until it finds no error.
// When the time is up it returns the last findings, or why the last check could not run.
func AwaitFindings(ctx context.Context, check func(context.Context) (bootstrap.Findings, error)) (bootstrap.Findings, error) {
	err := wait.For(ctx, func(ctx context.Context) error {
		findings, err := check(ctx)
		return cmp.Or(err, findings.Err())
	})
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil, context.Cause(ctx)
	}
	if refusal, found := errors.AsType[*bootstrap.Refusal](err); found {
		return refusal.Findings, nil
	}
	return nil, err
}
