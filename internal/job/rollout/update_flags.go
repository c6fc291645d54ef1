package rollout

import (
	"context"
	"errors"
	"fmt"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
)

// RunFlags changes the flags of the nodes in pending, as [Update.Run] does their settings: under the cluster's
// lock, a canary first, and no further than a node that fails. leftOut reports the nodes that were not Ready.
func (u *Update) RunFlags(
	ctx context.Context, pending map[string][]reconfig.FlagChange, options UpdateOptions,
) (leftOut bootstrap.Findings, _ error) {
	r := updateRun{u.rollout, options}
	r.Gate, r.Progress = options.Gate, options.Progress
	err := r.withLock(ctx, func(locked context.Context) error {
		work, err := u.read(locked)
		if err != nil {
			return err
		}
		turns, notReady := u.flagTurns(work, pending)
		if len(notReady) > 0 {
			leftOut = bootstrap.Findings{notReadyFinding(notReady)}
		}
		for _, step := range arrange(turns, map[string]bool{}, max(options.MaxUnavailable, 1)) {
			if err := r.sideBySide(step, func(name string) error { return r.changeFlags(locked, work.members[name]) }); err != nil {
				return err
			}
		}
		return nil
	})
	return leftOut, err
}

// flagTurns also has the nodes whose flags an earlier run has changed and not proved. They go first, and must be Ready before any other.
func (u *Update) flagTurns(work updateWork, pending map[string][]reconfig.FlagChange) (turns []turn, notReady []string) {
	for _, m := range work.sorted() {
		_, reported := u.pending[m.Name]
		switch begun := reported && m.assigned.Unproved == byFlags; {
		case !begun && len(pending[m.Name]) == 0:
		case !begun && !kube.Ready(m.node):
			notReady = append(notReady, m.Name)
		default:
			turns = append(turns, turn{
				name: m.Name, change: fmt.Sprint(m.Pool, pending[m.Name]), controlPlane: kube.IsControlPlane(m.node), begun: begun, touched: begun,
			})
		}
	}
	return turns, notReady
}

func (r updateRun) changeFlags(ctx context.Context, m member) error {
	r.options.Board.Set(m.Name, "changing its kubelet's flags")
	// The mark of an unfinished change of settings stays, for the step that finishes it.
	marked, after := m.assigned, m.assigned
	marked.Version, after.Version = formatVersion, formatVersion
	if marked.Unproved == "" || marked.Unproved == byFlags {
		marked.Unproved, after.Unproved = byFlags, ""
	}
	limited, cancel := context.WithTimeoutCause(ctx, r.NodeTimeout, wait.TimeoutError(r.NodeTimeout.String()+" have passed"))
	defer cancel()
	if err := r.assign(limited, m, "note on Node "+m.Name+" that its kubelet's flags are being changed", marked); err != nil {
		return err
	}
	err := r.options.ApplyFlags(limited, m.Name)
	if err == nil {
		err = r.awaitReady(limited, m.Name)
	}
	if err == nil || r.isReady(ctx, m.Name) == nil {
		err = errors.Join(err, r.assign(ctx, m, "note on Node "+m.Name+" that its kubelet's change is over", after))
	}
	if err != nil {
		r.options.Board.Done(m.Name, "kubelet flags failed")
	} else {
		r.options.Board.Done(m.Name, "kubelet flags changed")
	}
	return err
}
