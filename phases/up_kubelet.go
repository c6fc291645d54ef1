package phases

import (
	"context"
	"slices"
	"strconv"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/rollout"
)

// planKubelets changes nothing. pending holds, for each joined node that has reported, the
// changes that a dry run of [KubeletApply] with the bundle found there. Other nodes are left out.
func (r *UpRun) planKubelets(ctx context.Context, pending map[string][]SettingChange) (err error) {
	if r.kubelets, err = rollout.PlanUpdate(ctx, r.client, r.plan, pending); err != nil {
		return err
	}
	r.outcome.Add(r.kubelets.Findings()...)
	return nil
}

func (r *UpRun) kubeletChanges() []Change {
	if r.kubelets == nil {
		return nil
	}
	return lists.Map(r.kubelets.Diffs(), func(pool rollout.PoolDiff) Change { return converge.KubeletChange(pool.Pool, pool.Diff+"\n") })
}

// withoutKubeletAdvice drops from a node's findings what is meant for a person who runs `kubelet apply`. `up` does those things itself.
func withoutKubeletAdvice(findings bootstrap.Findings) bootstrap.Findings {
	return lists.Filter(findings, func(f bootstrap.Finding) bool {
		return f.Check != checks.KubeletDrainAdvised.ID && f.Check != checks.Drift.ID
	})
}

func (r *UpRun) hasKubeletFlags() bool { return r.kubelets != nil && len(r.work.KubeletFlagWork()) > 0 }

func changeKubeletFlags(ctx context.Context, r *UpRun) error {
	nodes, pending := r.outcome.Sound(r.work.KubeletFlagWork()), map[string][]FlagChange{}
	for _, node := range lists.Filter(nodes, converge.Node.ChangesFlags) {
		pending[node.Name] = node.Report.KubeletFlags
	}
	if len(pending) > 0 {
		leftOut, err := r.kubelets.RunFlags(ctx, pending, r.updateOptions())
		r.outcome.Add(leftOut...)
		if err != nil {
			return err
		}
	}
	// The others have their flags already. Without the record, a later removal from cluster.yaml would not reach them.
	record := func(ctx context.Context, node converge.Node) error { return r.run(ctx, node.Node, "kubelet", "flags") }
	return r.each(ctx, slices.DeleteFunc(nodes, converge.Node.ChangesFlags), r.parallel(),
		task{"recording its kubelet's flags", "has its kubelet's flags on record", record})
}

func (r *UpRun) hasKubelets() bool { return len(r.kubeletChanges()) > 0 }

// changeKubelets plans anew if the work so far has added or changed nodes.
func changeKubelets(ctx context.Context, r *UpRun) error {
	sound := r.outcome.Sound(r.work.Nodes)
	changed := lists.Filter(sound, func(n converge.Node) bool { return r.outcome.Changed(n.Name) })
	answers, err := r.ask(ctx, lists.Map(changed, converge.Node.Planned))
	if err != nil {
		return err
	}
	pending := map[string][]SettingChange{}
	for _, node := range sound {
		answer, asked := answers[node.Name]
		switch {
		case !asked:
			pending[node.Name] = node.Report.Kubelet
		case answer.Report != nil && answer.Findings.Err() == nil:
			pending[node.Name] = answer.Report.Kubelet
		case node.IsControlPlane():
			return answer.Findings.Err()
		default:
			r.outcome.Fail(node.Name, answer.Findings)
		}
	}
	if err := r.planKubelets(ctx, pending); err != nil {
		return err
	}
	return r.kubelets.Run(ctx, r.updateOptions())
}

func (r *UpRun) updateOptions() rollout.UpdateOptions {
	onNode := func(ctx context.Context, name string, args ...string) error {
		node, _ := r.plan.Node(name)
		r.outcome.Begin(name)
		if err := r.run(ctx, node, args...); err != nil {
			return stopsTheRun(converge.Failure(name, "the change of its kubelet", err))
		}
		return nil
	}
	return rollout.UpdateOptions{
		Gate: r.rc.Gate, Progress: r.rc.Progress, Board: r.board, MaxUnavailable: r.maxUnavailable(),
		ApplyBundle: func(ctx context.Context, node string, drained bool) error {
			return onNode(ctx, node, "kubelet", "apply", "--drained="+strconv.FormatBool(drained))
		},
		ApplyFlags: func(ctx context.Context, node string) error { return onNode(ctx, node, "kubelet", "flags") },
	}
}
