package phases

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/roster"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/ticket"
)

func identifyToInit(ctx context.Context, r *NodeRun) error { return r.identifyFor(ctx, node.Init) }

func identifyToJoin(ctx context.Context, r *NodeRun) error { return r.identifyFor(ctx, node.Join) }

func (r *NodeRun) identifyFor(ctx context.Context, action node.Action) error {
	if r.Root != "" && !r.DryRun {
		return input.Errorf("kubeadm cannot run on a copy of a node's files: add --dry-run to --root, or use prepare")
	}
	if err := r.openNode(); err != nil {
		return err
	}
	if action == node.Join && !r.standing.Member() {
		if err := r.ticket.NeedToken(); err != nil {
			return err
		}
	}
	if err := r.identify(ctx); err != nil {
		return err
	}
	return r.begin(ctx, action)
}

// identifyToPrepare takes a control plane that is given no token for the cluster's first.
func identifyToPrepare(ctx context.Context, r *NodeRun) error {
	if err := r.openNode(); err != nil {
		return err
	}
	if err := r.identify(ctx); err != nil {
		return err
	}
	if r.local.IsControlPlane() && r.Token == "" {
		return r.begin(ctx, node.Init)
	}
	return r.begin(ctx, node.Join)
}

func (r *NodeRun) openNode() (err error) {
	r.ticket, err = ticket.Ticket{Endpoint: r.Endpoint, Token: r.Token, CACertHashes: r.CACertHashes, CertificateKey: r.CertificateKey}.Normal()
	if err != nil {
		return err
	}
	if r.host == nil {
		if r.host, err = host.Open(r.Root, r.gate()); err != nil {
			return err
		}
	}
	if err := node.NeedRoot(r.host); err != nil {
		return err
	}
	r.standing, err = node.Inspect(r.host)
	return err
}

func (r *NodeRun) identify(ctx context.Context) error {
	r.local = &node.Local{Host: r.host, Progress: r.progress()}
	if r.Endpoint != "" && r.Config+r.Topology+r.Bundle == "" {
		return r.identifyFromRoster(ctx)
	}
	return r.identifyFromPlan(ctx)
}

func (r *NodeRun) identifyFromPlan(ctx context.Context) (err error) {
	r.survey = r.source()
	if r.Bundle != "" {
		err = r.openBundle(ctx)
	} else {
		err = r.buildBundle(ctx)
	}
	if err != nil {
		return err
	}
	r.local.Cluster = r.plan.Cluster
	if r.local.Node, err = node.Identify(r.host, r.plan, r.Node); err != nil {
		return err
	}
	r.local.Files, err = r.bundle.Node(r.local.Name)
	return err
}

// openBundle does not judge the plan again: render has, with whatever checks its user chose to ignore.
func (r *NodeRun) openBundle(ctx context.Context) (err error) {
	if r.bundle, err = bundle.Open(r.Bundle); err != nil {
		return err
	}
	r.plan, _, err = r.survey.Plan(ctx)
	return err
}

func (r *NodeRun) buildBundle(ctx context.Context) (err error) {
	var findings bootstrap.Findings
	if r.plan, findings, err = r.survey.Plan(ctx); err != nil {
		return err
	}
	// What is worth knowing about other VMs is for check to say, not for each of a thousand nodes.
	if err := r.note(slices.DeleteFunc(findings, func(f bootstrap.Finding) bool { return f.Severity == bootstrap.SeverityInfo })...); err != nil {
		return err
	}
	if r.bundle, err = bundle.Build(r.plan); err != nil {
		return err
	}
	return r.note(r.bundle.Findings...)
}

func (r *NodeRun) identifyFromRoster(ctx context.Context) error {
	if !r.host.Live() {
		return input.Errorf("with --root no cluster is asked for the plan: add --bundle or --config")
	}
	if err := r.enter(ctx); err != nil {
		return err
	}
	published, err := roster.Fetch(ctx, r.cluster)
	if err != nil {
		return err
	}
	plan, err := published.Plan()
	if err != nil {
		return err
	}
	r.local.Cluster = plan.Cluster
	r.local.Node, err = node.Identify(r.host, plan, r.Node)
	if errors.Is(err, node.ErrUnlisted) && plan.Cluster.OpenJoin {
		r.local.Node, err = node.Volunteer(r.host, plan, r.Pool, r.Node)
	}
	if err != nil {
		return err
	}
	// Plain kubeadm may have upgraded the cluster since the roster was published.
	if plan.Cluster.KubernetesVersion, err = node.ServerVersion(ctx, r.cluster); err != nil {
		return err
	}
	r.local.Files, err = published.Files(r.local.Node)
	return err
}

// enter connects to the cluster that the node joins.
func (r *NodeRun) enter(ctx context.Context) (err error) {
	if r.cluster == nil {
		r.cluster, err = node.Enter(ctx, r.host, r.standing, r.ticket, r.progress())
	}
	return err
}

// begin holds the command against the plan, locks the node, and holds both against what kubeadm has done on it.
func (r *NodeRun) begin(ctx context.Context, action node.Action) (err error) {
	self := r.local.Node
	r.action = action
	r.Result = NodeResult{Node: self.Name, Role: self.Pool.Role, Pool: self.Pool.Name, ProviderID: self.ProviderID, IPs: self.IPs}
	r.progress().Printf("this VM is %s: %s in pool %s, %s, %s", self.Name, self.Pool.Role, self.Pool.Name, self.NodeIP(), self.ProviderID)

	if r.args, err = node.ParseArguments(action, r.KubeadmArgs); err != nil {
		return err
	}
	if err := r.agreeWithPlan(); err != nil {
		return err
	}
	if r.unlock, err = r.lock(ctx, r.host, string(action)); err != nil {
		return err
	}
	if r.standing, err = node.Inspect(r.host); err != nil {
		return err
	}
	r.Result.Joined = r.standing.Finished()
	return r.local.Obstacle(r.standing, action)
}

func (r *NodeRun) agreeWithPlan() error {
	self, planned := r.local.Node, r.local.Cluster.ControlPlane.Endpoint
	mismatch := func(message, fix string) error { return r.note(checks.NodeMismatch.Finding(self.Name, message, fix)) }
	switch {
	case r.action == node.Init && !self.IsControlPlane():
		return mismatch(fmt.Sprintf("is a worker of pool %s, and init needs a control plane", self.Pool.Name), "run init on a control plane, and join here")
	case r.ControlPlane && !self.IsControlPlane():
		return mismatch(fmt.Sprintf("is a worker of pool %s, but --control-plane was given", self.Pool.Name), "leave out --control-plane, or correct the pools in cluster.yaml")
	case r.Pool != "" && r.Pool != self.Pool.Name:
		return mismatch(fmt.Sprintf("is planned in pool %s, but --pool says %s", self.Pool.Name, r.Pool), "leave out --pool, or correct the pools in cluster.yaml")
	case r.plan != nil && r.ticket.Endpoint != "" && r.ticket.Endpoint != planned:
		return input.Problems{{Field: "ENDPOINT", Message: fmt.Sprintf("is %s, but the plan is for the cluster at %s", r.ticket.Endpoint, planned),
			Fix: "use the bundle or cluster.yaml of the cluster that the token is from"}}
	}
	r.ticket.Endpoint = planned
	return nil
}
