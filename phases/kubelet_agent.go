package phases

import (
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/rollout"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// KubeletAgent applies the revisions that a rollout assigns to this node, until the context ends.
func KubeletAgent() Workflow[*AgentRun] {
	return Workflow[*AgentRun]{{Name: "serve", Summary: "Apply this node's revisions", Required: true, Run: serveAgent}}
}

// InstallKubeletAgent makes systemd run [KubeletAgent] on this node.
func InstallKubeletAgent() Workflow[*AgentRun] {
	return Workflow[*AgentRun]{{Name: "install", Summary: "Install and start the agent's unit", Run: installAgent}}
}

// AgentRun is one run of [KubeletAgent] or [InstallKubeletAgent].
type AgentRun struct {
	Options
	Findings bootstrap.Findings

	frame
}

func serveAgent(ctx context.Context, r *AgentRun) error {
	rc := r.start(r.Options, &r.Findings)
	if r.DryRun {
		return diag.Inputf("the agent has no dry run; `kubelet rollout --dry-run` shows what it would be given")
	}
	if _, err := rc.OpenNode(ctx, ""); err != nil {
		return err
	}
	connect := func() (*kube.Client, error) { return rc.NodeClusterAs(ctx, host.KubeletKubeconfig) }
	rollout.Agent{Trial: rc.Trial(), Connect: connect}.Run(ctx)
	return nil
}

func installAgent(ctx context.Context, r *AgentRun) error {
	h, err := r.start(r.Options, &r.Findings).OpenNode(ctx, "")
	if err != nil {
		return err
	}
	return kubelet.InstallAgent(ctx, h)
}
