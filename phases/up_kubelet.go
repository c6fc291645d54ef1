package phases

import (
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/rollout"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// kubeletWork is what `up` has to do to the kubelets' settings. A nil one has nothing to do.
type kubeletWork struct {
	rc     *run.Context
	update *rollout.Update
}

// kubeletPoolChange has a line for each setting of a pool that changes.
type kubeletPoolChange struct{ Pool, Diff string }

// planKubelets changes nothing. pending holds, for each joined node that has reported, the
// changes that a dry run of [KubeletApply] with the bundle found there. Other nodes are left out.
func planKubelets(ctx context.Context, rc *run.Context, client *kube.Client, pending map[string][]SettingChange) (*kubeletWork, error) {
	plan, err := rc.Plan(ctx)
	if err != nil {
		return nil, err
	}
	update, err := rollout.PlanUpdate(ctx, client, plan, pending)
	if err != nil {
		return nil, err
	}
	return &kubeletWork{rc, update}, nil
}

func (w *kubeletWork) changes() []kubeletPoolChange {
	if w == nil {
		return nil
	}
	return lists.Map(w.update.Diffs(), func(diff rollout.PoolDiff) kubeletPoolChange {
		return kubeletPoolChange{diff.Pool, diff.Diff + "\n"}
	})
}

// withoutKubeletAdvice drops from a node's findings what is meant for a person who runs `kubelet apply`. `up` does those things itself.
func withoutKubeletAdvice(findings bootstrap.Findings) bootstrap.Findings {
	return lists.Filter(findings, func(f bootstrap.Finding) bool {
		return f.Check != checks.KubeletDrainAdvised.ID && f.Check != checks.Drift.ID
	})
}

// findings holds warnings only.
func (w *kubeletWork) findings() bootstrap.Findings {
	if w == nil {
		return nil
	}
	return w.update.Findings()
}

// run makes the changes. onNode runs this program on a node, with the node's part of the bundle in the folder "bundle".
func (w *kubeletWork) run(
	ctx context.Context, maxUnavailable int, board *term.Board, onNode func(ctx context.Context, node string, args ...string) error,
) error {
	if w == nil || w.rc.Gate.DryRun {
		return nil
	}
	return w.update.Run(ctx, rollout.UpdateOptions{
		Gate: w.rc.Gate, Progress: w.rc.Progress, Board: board, MaxUnavailable: maxUnavailable,
		ApplyBundle: func(ctx context.Context, node string, drained bool) error {
			args := []string{"kubelet", "apply", "--bundle", "bundle"}
			if drained {
				args = append(args, "--drained")
			}
			return onNode(ctx, node, args...)
		},
	})
}
