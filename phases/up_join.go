package phases

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/jointoken"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

// tokenLife bounds the token of a run that is killed before it can delete it. The cluster's keys stay uploaded for as long.
const tokenLife = 2 * time.Hour

func (r *UpRun) hasInit() bool { return r.work.Init != nil }

func initCluster(ctx context.Context, r *UpRun) (err error) {
	err = together(
		func() error { return r.initFirst(ctx) },
		func() error { return r.prepare(ctx, r.unprepared, r.parallel()) })
	if err == nil {
		r.client, err = r.awaitCluster(ctx, wait.DefaultLimit) // kube-vip may have just restarted
	}
	return err
}

// together lets both end, and returns the error of the first that has one.
func together(first, second func() error) error {
	var background errgroup.Group
	background.Go(second)
	return cmp.Or(first(), background.Wait())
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

func (r *UpRun) hasJoins() bool { return r.initUnverified || len(r.outcome.Sound(r.work.Joins)) > 0 }

func joinNodes(ctx context.Context, r *UpRun) error {
	controlPlanes, workers := lists.Filter(r.work.Joins, converge.Node.IsControlPlane), lists.Filter(r.work.Joins, converge.Node.IsWorker)
	info, err := r.issueToken(ctx, len(controlPlanes) > 0)
	if err != nil {
		return err
	}
	defer r.revoke(ctx, info.Token)

	joining := task{"the join", "has joined", func(ctx context.Context, node converge.Node) error { return r.join(ctx, node, info) }}
	if err := r.each(ctx, controlPlanes, 1, joining); err != nil {
		return err
	}
	err = together(
		func() error { return r.verifyFirst(ctx) },
		func() error { return r.each(ctx, workers, r.parallel(), joining) })
	if err != nil {
		return err
	}
	// The new Nodes lack the labels that a kubelet may not give itself.
	return updateAddons(ctx, r)
}

// issueToken has a control plane make the token where another is to join, since only it can hand over the cluster's keys.
func (r *UpRun) issueToken(ctx context.Context, withKeys bool) (jointoken.Info, error) {
	if !withKeys {
		return jointoken.Create(ctx, r.client, r.rc.Gate, time.Now().Add(tokenLife))
	}
	keeper := r.work.Keeper()
	issued, err := execute[TokenResult](ctx, r, keeper.Node, r.command(keeper.Node, "token", "--control-plane", "--ttl", tokenLife.String()))
	if err != nil {
		return jointoken.Info{}, stopsTheRun(converge.FailureOf(r.commandName(), keeper.Name, "the handover of the cluster's keys", err))
	}
	r.board.Done(keeper.Name, "has handed over the cluster's keys")
	return jointoken.Info{
		Token: bootstrap.Secret(issued.Token), CACertHashes: issued.CACertHashes, CertificateKey: bootstrap.Secret(issued.CertificateKey),
	}, nil
}

// revoke leaves the token of an interrupted run, since joins go on by themselves.
func (r *UpRun) revoke(ctx context.Context, token bootstrap.Secret) {
	if ctx.Err() != nil {
		return
	}
	if err := jointoken.Revoke(ctx, r.client, r.rc.Gate, token); err != nil {
		r.outcome.Add(checks.NotChecked.Finding("bootstrap token", fmt.Sprintf("stays valid for up to %s: %v", tokenLife, err),
			"`kubeadm token list` and `kubeadm token delete` on a control plane end it sooner"))
	}
}

func (r *UpRun) join(ctx context.Context, node converge.Node, info jointoken.Info) error {
	if node.Report.Stage == converge.Bare && node.Object != nil {
		r.board.Set(node.Name, "waiting until the cluster has noticed that its old kubelet is gone")
		if err := r.awaitNotReady(ctx, node.Name); err != nil {
			return err
		}
	}
	args := []string{"join", "--token-file", "token"}
	for _, hash := range info.CACertHashes {
		args = append(args, "--discovery-token-ca-cert-hash", hash)
	}
	if node.IsControlPlane() {
		args = slices.Concat(args, []string{"--certificate-key-file", "certificate-key"})
	}
	command := r.command(node.Node, args...)
	command.Files["token"] = []byte(info.Token.Reveal())
	if node.IsControlPlane() {
		command.Files["certificate-key"] = []byte(info.CertificateKey.Reveal())
	}
	_, err := execute[NodeResult](ctx, r, node.Node, command)
	return err
}

// awaitNotReady is for a VM that takes its own Node back, which kubeadm refuses while that is Ready.
func (r *UpRun) awaitNotReady(ctx context.Context, name string) error {
	return wait.For(ctx, func(ctx context.Context) error {
		object, err := r.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
		if err == nil && kube.Ready(object) {
			return errors.New("its Node is still Ready, so another kubelet may report for it")
		}
		return kube.IgnoreNotFound(err)
	})
}
