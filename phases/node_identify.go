package phases

import (
	"context"
	"errors"
	"fmt"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/joinconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/jointoken"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
)

func identifyToInit(ctx context.Context, r *NodeRun) error { return r.identifyFor(ctx, node.Init) }

func identifyToJoin(ctx context.Context, r *NodeRun) error { return r.identifyFor(ctx, node.Join) }

func (r *NodeRun) identifyFor(ctx context.Context, action node.Action) error {
	if r.Root != "" && !r.DryRun {
		return diag.Inputf("kubeadm cannot run on a copy of a node's files: add --dry-run to --root, or use prepare")
	}
	if err := r.openNode(ctx); err != nil {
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
	if err := r.openNode(ctx); err != nil {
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

func (r *NodeRun) openNode(ctx context.Context) (err error) {
	rc := r.start(r.Options, &r.Findings)
	given := jointoken.Info{Endpoint: r.Endpoint, Token: r.Token, CACertHashes: r.CACertHashes, CertificateKey: r.CertificateKey}
	if r.ticket, err = given.Normalize(); err != nil {
		return err
	}
	if r.host, err = rc.OpenPlannedNode(ctx, r.Root); err != nil {
		return err
	}
	r.standing, err = node.Inspect(r.host)
	return err
}

func (r *NodeRun) identify(ctx context.Context) (err error) {
	r.fromRoster = r.Endpoint != "" && !r.rc.PlanNamed()
	if r.fromRoster {
		return r.identifyFromRoster(ctx)
	}
	if _, err := r.rc.Bundle(ctx); err != nil {
		return err
	}
	r.local, err = r.rc.Identify(ctx, r.Node)
	return err
}

func (r *NodeRun) identifyFromRoster(ctx context.Context) error {
	if !r.host.Live() {
		return diag.Inputf("with --root no cluster is asked for the plan: add --bundle or --config")
	}
	if err := r.enter(ctx); err != nil {
		return err
	}
	published, err := joinconfig.Fetch(ctx, r.cluster)
	if err != nil {
		return err
	}
	plan, err := published.Plan()
	if err != nil {
		return err
	}
	r.local = &node.Local{Host: r.host, Cluster: plan.Cluster, Progress: r.rc.Progress}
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
		r.cluster, err = node.Enter(ctx, r.host, r.standing, r.ticket, r.rc.Progress)
	}
	return err
}

// begin holds the command against the plan, locks the node, and holds both against what kubeadm has done on it.
func (r *NodeRun) begin(ctx context.Context, action node.Action) (err error) {
	self := r.local.Node
	r.action = action
	r.Result = NodeResult{Node: self.Name, Role: self.Pool.Role, Pool: self.Pool.Name, ProviderID: self.ProviderID, IPs: self.IPs}
	announceNode(r.local)

	if r.args, err = node.ParseArguments(action, r.KubeadmArgs); err != nil {
		return err
	}
	if err := r.agreeWithPlan(); err != nil {
		return err
	}
	if _, err := r.rc.LockNode(ctx, string(action)); err != nil {
		return err
	}
	if r.standing, err = node.Inspect(r.host); err != nil {
		return err
	}
	r.Result.Joined = r.standing.Finished()
	return r.local.Obstacle(r.standing, action)
}

func announceNode(l *node.Local) {
	l.Progress.Printf("this VM is %s: %s in pool %s, %s, %s", l.Name, l.Pool.Role, l.Pool.Name, l.NodeIP(), l.ProviderID)
}

func (r *NodeRun) agreeWithPlan() error {
	self, planned := r.local.Node, r.local.Cluster.ControlPlane.Endpoint
	mismatch := func(message, fix string) error {
		return r.rc.Note(checks.NodeMismatch.Finding(self.Name, message, fix))
	}
	isWorker := "is a worker of pool " + self.Pool.Name
	switch {
	case r.action == node.Init && !self.IsControlPlane():
		return mismatch(isWorker+", and init needs a control plane", "run init on a control plane, and join here")
	case r.ControlPlane && !self.IsControlPlane():
		return mismatch(isWorker+", but --control-plane was given", "leave out --control-plane, or correct the pools in cluster.yaml")
	case r.Pool != "" && r.Pool != self.Pool.Name:
		return mismatch(fmt.Sprintf("is planned in pool %s, but --pool says %s", self.Pool.Name, r.Pool),
			"leave out --pool, or correct the pools in cluster.yaml")
	case !r.fromRoster && r.ticket.Endpoint != "" && r.ticket.Endpoint != planned:
		return diag.Problems{{
			Field:   "ENDPOINT",
			Message: fmt.Sprintf("is %s, but the plan is for the cluster at %s", r.ticket.Endpoint, planned),
			Fix:     "use the bundle or cluster.yaml of the cluster that the token is from",
		}}
	}
	r.ticket.Endpoint = planned
	return nil
}
