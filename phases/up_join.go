package phases

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/jointoken"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
)

// tokenLife bounds the token of a run that is killed before it can delete it. The cluster's keys stay uploaded for as long.
const tokenLife = 2 * time.Hour

func (r *UpRun) hasJoins() bool { return r.initUnverified || len(r.outcome.Sound(r.work.Joins)) > 0 }

func joinNodes(ctx context.Context, r *UpRun) error {
	controlPlanes, workers := lists.Filter(r.work.Joins, converge.Node.IsControlPlane), lists.Filter(r.work.Joins, converge.Node.IsWorker)
	info, err := r.issueToken(ctx, len(controlPlanes) > 0)
	if err != nil {
		return err
	}
	defer r.revoke(ctx, info.Token)
	if r.hasInit() {
		jointoken.AwaitSignature(ctx, r.client, info.Token)
	}

	joining := task{"the join", "has joined", func(ctx context.Context, node converge.Node) error { return r.join(ctx, node, info) }}
	if err := r.each(ctx, controlPlanes, 1, joining); err != nil {
		return err
	}
	err = r.together(ctx, r.verifyFirst, func(ctx context.Context) error { return r.each(ctx, workers, r.parallel(), joining) })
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
	nodes := r.client.CoreV1().Nodes()
	return kube.Await(ctx, func(ctx context.Context) error {
		object, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err == nil && kube.Ready(object) {
			return errors.New("its Node is still Ready, so another kubelet may report for it")
		}
		return kube.IgnoreNotFound(err)
	}, kube.Named(nodes, name))
}
