package phases

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/rollout"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// KubeletRollout brings every kubelet to the settings in cluster.yaml, through each node's agent.
func KubeletRollout() Workflow[*RolloutRun] {
	isReal := func(r *RolloutRun) bool { return !r.DryRun }
	return Workflow[*RolloutRun]{
		{Name: "plan", Summary: "Work out each pool's revision, and the order of the nodes", Required: true, Run: planRollout},
		{Name: "roll-out", Summary: "Assign the revisions, step by step", Run: rollOut},
		{Name: "status", Summary: "Read what each node reports", Run: readRolloutStatus, When: isReal},
	}.guarded()
}

// RolloutRun is one run of [KubeletRollout].
type RolloutRun struct {
	Options
	// Pool limits the rollout to one pool.
	Pool string
	// MaxUnavailable is how many workers change at a time, after the canary. It must be 1 or more.
	MaxUnavailable int
	// Drain drains each node first. DeleteEmptyDirData lets that evict pods with an emptyDir volume.
	Drain, DeleteEmptyDirData bool
	// Retry lets nodes try again a revision that failed on them.
	Retry bool
	// NodeTimeout is how long one node's drain and change may take. It must be set.
	NodeTimeout time.Duration

	// The run fills in the rest.

	// Result is nil until the rollout has ended, or stopped at a node.
	Result   *RolloutResult
	Findings bootstrap.Findings

	frame
	rollout rollout.Rollout
	plan    *rollout.Plan
}

// RolloutResult is what a rollout set out to do and, except in a dry run, how far each node is.
type RolloutResult struct {
	Pools []PoolChange `json:"pools"`
	// Steps lists the nodes that change together, in order.
	Steps [][]string `json:"steps"`
	*KubeletStatusResult
}

// PoolChange has a pool's Name, its new Revision, and the Changes since the last one that the whole pool reached.
type PoolChange = rollout.PoolChange

func planRollout(ctx context.Context, r *RolloutRun) error {
	rc := r.start(r.Options, &r.Findings)
	cluster, err := rc.Config()
	if err != nil {
		return err
	}
	r.rollout = rollout.Rollout{Gate: rc.Gate, Progress: rc.Progress}
	r.rollout.Target, err = rollout.NewTarget(cluster, rollout.Options{
		Pool: r.Pool, MaxUnavailable: r.MaxUnavailable, Drain: r.Drain, DeleteEmptyDirData: r.DeleteEmptyDirData,
		Retry: r.Retry, IgnoreChecks: rc.IgnoreChecks(), NodeTimeout: r.NodeTimeout,
	})
	if err != nil {
		return err
	}
	if r.rollout.Client, err = rc.ClusterByVMs(ctx); err != nil {
		return err
	}
	if r.plan, err = r.rollout.Plan(ctx, func() (*bootstrap.Plan, error) { return rc.Plan(ctx) }); err != nil {
		return err
	}
	if err := rc.Note(r.plan.Findings...); err != nil || len(r.plan.Steps) == 0 {
		return err
	}
	rc.Preview(r.plan.Describe())
	return rc.Confirm("Change these kubelets?")
}

func rollOut(ctx context.Context, r *RolloutRun) error {
	err := r.rollout.RunLocked(ctx, r.plan)
	if err != nil && !errors.Is(err, rollout.ErrStopped) {
		return err
	}
	r.Result = &RolloutResult{Pools: r.plan.Pools, Steps: r.plan.Steps}
	if err != nil {
		// The status names the node that failed, and why.
		return cmp.Or(readRolloutStatus(ctx, r), err)
	}
	return nil
}

func readRolloutStatus(ctx context.Context, r *RolloutRun) error {
	status, err := readKubeletStatus(ctx, r.rc, "")
	r.Result = &RolloutResult{Pools: r.plan.Pools, Steps: r.plan.Steps, KubeletStatusResult: status}
	return err
}

// KubeletStatus shows what each node's agent last reported. A revision that has failed, or is partly hidden, is an error.
func KubeletStatus() Workflow[*KubeletStatusRun] {
	read := func(ctx context.Context, r *KubeletStatusRun) (err error) {
		r.Result, err = readKubeletStatus(ctx, r.start(r.Options, &r.Findings), r.Objects)
		return err
	}
	return Workflow[*KubeletStatusRun]{{Name: "status", Summary: "Read what each node reports", Required: true, Run: read}}
}

// KubeletStatusRun is one run of [KubeletStatus]. It has its results also if it is refused.
type KubeletStatusRun struct {
	Options
	// Objects is the output of kubectl get nodes, to read in place of the cluster.
	Objects string

	// The run fills in the rest.

	Result   *KubeletStatusResult
	Findings bootstrap.Findings

	frame
}

// KubeletStatusResult says how far each node is.
type KubeletStatusResult struct {
	Nodes []KubeletNode `json:"nodes"`
}

// KubeletNode has a node's Name, Pool and State, its Assigned, Active and LastGood revisions, ReadBack, and any Error.
type KubeletNode = rollout.NodeStatus

func readKubeletStatus(ctx context.Context, rc *run.Context, dump string) (*KubeletStatusResult, error) {
	objects, err := rc.Snapshot(ctx, dump, kube.Nodes)
	if err != nil {
		return nil, err
	}
	if err := objects.Unread(kube.Nodes); err != nil && dump == "" {
		return nil, err
	}
	status := rollout.StatusOf(objects)
	return &KubeletStatusResult{Nodes: status.Nodes}, rc.Note(status.Findings...)
}
