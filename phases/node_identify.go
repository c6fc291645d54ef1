package phases

import (
	"context"
	"errors"
	"fmt"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/joinconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/jointoken"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/join"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
)

func identifyToInit(ctx context.Context, r *NodeRun) error { return r.identifyFor(ctx, join.Init) }

func identifyToJoin(ctx context.Context, r *NodeRun) error { return r.identifyFor(ctx, join.Join) }

func (r *NodeRun) identifyFor(ctx context.Context, action join.Action) error {
	if r.Root != "" && !r.DryRun {
		return diag.Inputf("kubeadm cannot run on a copy of a node's files: add --dry-run to --root, or use prepare")
	}
	if err := r.openNode(ctx); err != nil {
		return err
	}
	if action == join.Join && !r.self.Member() {
		if err := r.self.Info.NeedToken(); err != nil {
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
	if r.self.IsControlPlane() && r.Token == "" {
		return r.begin(ctx, join.Init)
	}
	return r.begin(ctx, join.Join)
}

func (r *NodeRun) openNode(ctx context.Context) error {
	rc := r.start(r.Options, &r.Findings)
	given := jointoken.Info{Endpoint: r.Endpoint, Token: r.Token, CACertHashes: r.CACertHashes, CertificateKey: r.CertificateKey}
	info, err := given.Normalize()
	if err != nil {
		return err
	}
	h, err := rc.OpenPlannedNode(ctx, r.Root)
	if err != nil {
		return err
	}
	r.self = &join.NodeSetup{Local: &node.Local{Host: h, Progress: rc.Progress}, Info: info}
	return r.self.ReadState()
}

func (r *NodeRun) identify(ctx context.Context) (err error) {
	r.planFromCluster = r.Endpoint != "" && !r.rc.PlanNamed()
	if r.planFromCluster {
		return r.identifyFromCluster(ctx)
	}
	if r.Bundle == "" && r.Endpoint != "" && r.Token != "" && r.self.Host.Live() {
		r.rc.Memory.Cluster = r.self.Connect
	}
	if _, err := r.rc.Bundle(ctx); err != nil {
		return err
	}
	r.self.Local, err = r.rc.Identify(ctx, r.Node)
	return err
}

func (r *NodeRun) identifyFromCluster(ctx context.Context) error {
	if !r.self.Host.Live() {
		return diag.Inputf("with --root no cluster is asked for the plan: add --bundle or --config")
	}
	if err := r.connect(ctx); err != nil {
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
	r.self.Cluster = plan.Cluster
	r.rc.UsePublished(plan.Cluster)
	r.self.Node, err = node.Identify(r.self.Host, plan, r.Node)
	if errors.Is(err, node.ErrUnlisted) && plan.Cluster.OpenJoin {
		r.self.Node, err = join.PlanUnlistedVM(r.self.Host, plan, r.Pool, r.Node)
	}
	if err != nil {
		return err
	}
	// Plain kubeadm may have upgraded the cluster since the join configuration was published.
	if plan.Cluster.KubernetesVersion, err = join.ServerVersion(ctx, r.cluster); err != nil {
		return err
	}
	r.self.Files, err = published.Files(r.self.Node)
	return err
}

// connect connects to the cluster that the node joins.
func (r *NodeRun) connect(ctx context.Context) (err error) {
	if r.cluster == nil {
		r.cluster, err = r.self.Connect(ctx)
	}
	return err
}

// begin holds the command against the plan, locks the node, and holds both against what kubeadm has done on it.
func (r *NodeRun) begin(ctx context.Context, action join.Action) (err error) {
	self := r.self.Node
	r.self.Action = action
	r.Result = NodeResult{Node: self.Name, Role: self.Pool.Role, Pool: self.Pool.Name, ProviderID: self.ProviderID, IPs: self.IPs}
	announceNode(r.self.Local)

	if r.self.Args, err = join.ParseArguments(action, r.KubeadmArgs); err != nil {
		return err
	}
	if err := r.agreeWithPlan(); err != nil {
		return err
	}
	if _, err := r.rc.LockNode(ctx, string(action)); err != nil {
		return err
	}
	if err := r.self.ReadState(); err != nil {
		return err
	}
	r.Result.Joined = r.self.Finished()
	return r.self.CheckState()
}

func announceNode(l *node.Local) {
	l.Progress.Printf("this VM is %s: %s in pool %s, %s, %s", l.Name, l.Pool.Role, l.Pool.Name, l.NodeIP(), l.ProviderID)
}

func (r *NodeRun) agreeWithPlan() error {
	self, planned := r.self.Node, r.self.Cluster.ControlPlane.Endpoint
	mismatch := func(message, fix string) error {
		return r.rc.Note(checks.NodeMismatch.Finding(self.Name, message, fix))
	}
	isWorker := "is a worker of pool " + self.Pool.Name
	switch {
	case r.self.Action == join.Init && !self.IsControlPlane():
		return mismatch(isWorker+", and init needs a control plane", "run init on a control plane, and join here")
	case r.ControlPlane && !self.IsControlPlane():
		return mismatch(isWorker+", but --control-plane was given", "leave out --control-plane, or correct the pools in cluster.yaml")
	case r.Pool != "" && r.Pool != self.Pool.Name:
		return mismatch(fmt.Sprintf("is planned in pool %s, but --pool says %s", self.Pool.Name, r.Pool),
			"leave out --pool, or correct the pools in cluster.yaml")
	case !r.planFromCluster && r.self.Info.Endpoint != "" && r.self.Info.Endpoint != planned:
		return diag.Problems{{
			Field:   "ENDPOINT",
			Message: fmt.Sprintf("is %s, but the plan is for the cluster at %s", r.self.Info.Endpoint, planned),
			Fix:     "use the bundle or cluster.yaml of the cluster that the token is from",
		}}
	}
	r.self.Info.Endpoint = planned
	return nil
}
