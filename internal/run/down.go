package run

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/joinconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
)

// Memory says who is asked about a member that is down, so that it keeps its place in the plan.
type Memory struct {
	// Bundle is the folder of an earlier bundle, which need not exist.
	Bundle string
	// Dump stands for the cluster.
	Dump *kube.Snapshot
	// Cluster connects to a cluster that must answer, unless its error is [ErrNoCluster].
	// Without it, the run tries the cluster that it was told to use or that its node has joined, and does without an answer.
	Cluster func(context.Context) (*kube.Client, error)
}

// makePlan sets the plan. It reads no bundle and asks no cluster unless a member is down.
func (c *Context) makePlan(ctx context.Context) (findings bootstrap.Findings, _ error) {
	replan := func(known map[string]bootstrap.KnownNode) {
		c.topology = c.topology.WithKnown(known)
		c.plan, findings = bootstrap.NewPlan(c.config, c.topology)
	}
	c.plan, findings = bootstrap.NewPlan(c.config, c.topology)
	if c.Memory.Bundle != "" && hasUnknownMember(c.plan) {
		replan(bundle.KnownNodes(c.Memory.Bundle))
	}
	if c.Memory.Dump != nil {
		replan(joinconfig.KnownToDump(c.Memory.Dump))
		return findings, nil
	}
	connect := c.Memory.Cluster
	if connect == nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, probeLimit)
		defer cancel()
		connect = c.clusterAtHand()
	}
	if connect == nil || !hasUnknownMember(c.plan) {
		return findings, nil
	}

	known, err := knownToCluster(ctx, connect)
	if err != nil && (c.Memory.Cluster != nil || errors.Is(err, context.Canceled)) {
		c.plan = nil
		return nil, err
	} else if err != nil {
		return append(findings, checks.NotChecked.Finding("cluster",
			"could not be asked whether it knows the VMs that are down: "+err.Error(), "check the kubeconfig, and run this again")), nil
	}
	rendered := c.plan
	replan(known)
	if c.options.Bundle != "" && !sameAddons(rendered, c.plan) {
		findings = append(findings, checks.BundleOutdated.Finding(c.options.Bundle,
			"was rendered without a member that is down and that the cluster knows, so its addons lack that node's address or replica",
			fmt.Sprintf("run `kubeadm-vsphere render --out %s --kubeconfig FILE`", c.options.Bundle)))
	}
	return findings, nil
}

func hasUnknownMember(plan *bootstrap.Plan) bool {
	return slices.ContainsFunc(slices.Concat(plan.Nodes, plan.LeftOut), func(member bootstrap.Node) bool {
		return member.VM.LastKnown == nil && member.VM.Down()
	})
}

// clusterAtHand returns nil where nothing names a cluster. kubectl's current context does not.
func (c *Context) clusterAtHand() func(context.Context) (*kube.Client, error) {
	switch {
	case c.host != nil && c.host.Live() && node.Server(c.host) != "":
		return func(ctx context.Context) (*kube.Client, error) { return c.NodeCluster(ctx, NodeAccess{}) }
	case c.host == nil && c.options.NamesKubeconfig():
		return c.Cluster
	}
	return nil
}

func knownToCluster(ctx context.Context, connect func(context.Context) (*kube.Client, error)) (map[string]bootstrap.KnownNode, error) {
	client, err := connect(ctx)
	if errors.Is(err, ErrNoCluster) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return joinconfig.KnownNodes(ctx, client)
}

// sameAddons compares what the addons take from a plan's nodes.
func sameAddons(a, b *bootstrap.Plan) bool {
	return len(a.ControlPlanes()) == len(b.ControlPlanes()) && slices.Equal(a.Rules.InternalSubnets, b.Rules.InternalSubnets) &&
		slices.Equal(a.Rules.ExcludeInternal, b.Rules.ExcludeInternal)
}
