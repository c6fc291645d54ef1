package phases

import (
	"context"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/podtraffic"
)

func (r *UpRun) awaitReady(ctx context.Context) (converge.Readiness, error) {
	defer r.rc.Progress.Working("Waiting for the Nodes")()
	return converge.AwaitReady(ctx, r.client, r.plan.Cluster, r.outcome.Sound(r.work.Nodes), r.outcome.Changed)
}

func (r *UpRun) awaitSystemPods(ctx context.Context, ready []bootstrap.Node) (bootstrap.Findings, error) {
	defer r.rc.Progress.Working("Waiting for the nodes' system pods")()
	return converge.AwaitSystemPods(ctx, r.client, lists.Filter(ready, func(n bootstrap.Node) bool { return r.outcome.Changed(n.Name) }))
}

func (r *UpRun) hasNodes() bool { return !r.VMsOnly }

func verifyCluster(ctx context.Context, r *UpRun) error {
	if err := r.prove(ctx); err != nil {
		return err
	}
	last := slices.DeleteFunc(r.outcome.Take(), func(f bootstrap.Finding) bool { return slices.Contains(r.Findings, f) })
	r.Result.Verified = r.Result.Verified && last.Err() == nil
	return r.rc.Note(last...)
}

// prove keeps its findings for the end of the run, and sets Verified unless there is a warning among them.
func (r *UpRun) prove(ctx context.Context) error {
	readiness, err := r.awaitReady(ctx)
	if err != nil {
		return err
	}
	if r.Result.Changed && len(readiness.Findings) == 0 {
		r.rc.Progress.Printf("The Nodes are Ready")
	}
	if r.hasInit() || r.replacing != "" {
		r.spreadDNS(ctx, readiness.Ready)
	}
	doubts := readiness.Findings
	if len(readiness.Ready) > 0 {
		traffic, err := checkPodTraffic(ctx, r.rc, r.client, readiness.Ready)
		if err != nil {
			return err
		}
		doubts = append(doubts, traffic...)
	}
	unwell, err := r.awaitSystemPods(ctx, readiness.Ready)
	if err != nil {
		return err
	}
	doubts = append(doubts, unwell...)
	doubts = append(doubts, r.awaitWatcher(ctx)...)
	r.outcome.Add(doubts...)
	r.noteRestartedAddons(ctx)
	r.Result.Verified = doubts.Count(bootstrap.SeverityWarning) == 0
	return nil
}

// spreadDNS is a part of starting a cluster, and of replacing a node. If it fails, the proof that follows says what that leaves untried.
func (r *UpRun) spreadDNS(ctx context.Context, ready []bootstrap.Node) {
	names := lists.Map(ready, func(n bootstrap.Node) string { return n.Name })
	check := podtraffic.Check{Client: r.client, Progress: r.rc.Progress, Nodes: names}
	if err := check.SpreadDNS(ctx, r.rc.Gate); err != nil && ctx.Err() == nil {
		r.rc.Progress.Printf("CoreDNS's pods stay where they are: %v", err)
	}
}
