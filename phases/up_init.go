package phases

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

func (r *UpRun) hasInit() bool { return r.work.Init != nil }

func initCluster(ctx context.Context, r *UpRun) (err error) {
	var ended atomic.Bool
	first := func(ctx context.Context) error {
		defer ended.Store(true)
		return r.initFirst(ctx)
	}
	others := func(ctx context.Context) error {
		if err := r.prepare(ctx, r.unprepared, r.parallel()); err != nil || isOmitted(ctx, "join") {
			return err
		}
		return r.pullUntil(ctx, ended.Load)
	}
	err = r.together(ctx, first, others)
	if err == nil {
		r.client, err = r.awaitCluster(ctx, wait.DefaultLimit) // kube-vip may have just restarted
	}
	return err
}

// pullUntil gets the joining nodes their images, and begins on no more of them once the joins could.
// A failure is left to the join: the kubelet may have a login to the registry that the runtime lacks.
func (r *UpRun) pullUntil(ctx context.Context, ended func() bool) error {
	return sideBySide(ctx, r.outcome.Sound(r.work.Joins), r.parallel(), func(ctx context.Context, node converge.Node) error {
		if ended() {
			return nil
		}
		if err := r.run(ctx, node.Node, "host", "pull"); err != nil {
			r.board.Done(node.Name, "leaves its images to the join")
		} else {
			r.board.Done(node.Name, "is ready to join")
		}
		return nil
	})
}

// together works on the first control plane and on other nodes at once. If the first fails, no further node is begun.
func (r *UpRun) together(ctx context.Context, first, others func(context.Context) error) error {
	defer r.halted.Store(false)
	var background errgroup.Group
	background.Go(func() error { return others(ctx) })
	err := first(ctx)
	r.halted.Store(err != nil)
	return cmp.Or(err, background.Wait())
}

func (r *UpRun) initFirst(ctx context.Context) error {
	secrets, err := addons.Secrets(r.plan.Cluster, r.accounts)
	if err != nil {
		return err
	}
	const file = "secrets.yaml"
	args := []string{"init", "--secrets", file}
	// The cloud provider and the workers' joins both wait for the controller manager's start. A second etcd member waits for the proof.
	r.initUnverified = r.hasJoins() && !isOmitted(ctx, "join") && !slices.ContainsFunc(r.work.Joins, converge.Node.IsControlPlane)
	if r.initUnverified {
		args = append(args, "--skip-phases", "verify")
	}
	command := r.command(r.work.Init.Node, args...)
	if command.Files[file], err = manifest.EncodeTyped(secrets...); err != nil {
		return err
	}
	start := func(ctx context.Context, node converge.Node) error {
		_, err := execute[NodeResult](ctx, r, node.Node, command)
		return err
	}
	return r.each(ctx, []converge.Node{*r.work.Init}, 1, task{"the start of the cluster", "has started the cluster", start})
}

func (r *UpRun) verifyFirst(ctx context.Context) error {
	if !r.initUnverified {
		return nil
	}
	verify := func(ctx context.Context, node converge.Node) error {
		return r.run(ctx, node.Node, "init", "phase", "verify")
	}
	return r.each(ctx, []converge.Node{*r.work.Init}, 1, task{"the start of the cluster", "has its provider ID", verify})
}
