package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// UpdateOptions is what an Update needs to make its changes.
type UpdateOptions struct {
	// Gate must not be that of a dry run.
	Gate     *change.Gate
	Progress *term.Progress
	Board    *term.Board
	// MaxUnavailable is how many workers change at a time, after the canaries.
	MaxUnavailable int
	// ApplyBundle runs `kubelet apply --bundle` on a node. It is called for several nodes at once.
	ApplyBundle func(ctx context.Context, node string, drained bool) error
	// ApplyFlags runs `kubelet flags --bundle` on a node, likewise.
	ApplyFlags func(ctx context.Context, node string) error
}

// updateRun is an Update that is under way.
type updateRun struct {
	Rollout
	options UpdateOptions
}

// Run makes the changes under the cluster's lock, and stops after the first step in which a node fails.
// All that it has done is in the cluster or on the nodes, so a new plan goes on where it stopped.
func (u *Update) Run(ctx context.Context, options UpdateOptions) error {
	if len(u.Diffs()) == 0 {
		return nil
	}
	r := updateRun{u.rollout, options}
	r.Gate, r.Progress = options.Gate, options.Progress
	return r.withLock(ctx, func(locked context.Context) error {
		// Other work of the same command may have passed since the plan, so each Node is looked at again.
		work, err := u.read(locked)
		if err != nil {
			return err
		}
		return r.run(locked, work)
	})
}

func (r updateRun) run(ctx context.Context, work updateWork) error {
	if work.usesRevisions {
		for _, pool := range r.pools() {
			if err := r.publish(ctx, r.revisions[pool]); err != nil {
				return err
			}
		}
	}
	tasks := map[string]task{}
	for _, t := range work.tasks {
		tasks[t.Name] = t
	}
	work.Steps = work.steps(r.options.MaxUnavailable)
	for _, step := range work.Steps {
		if err := r.sideBySide(step, func(name string) error { return r.runTask(ctx, tasks[name]) }); err != nil {
			return err
		}
	}
	var leftOut error
	if names := work.notReady(); len(names) > 0 {
		leftOut = bootstrap.Findings{notReadyFinding(names)}.Err()
	}
	if leftOut != nil && len(work.Steps) == 0 {
		return leftOut // no node has proved the settings, so none is to join or upgrade with them
	}
	return cmp.Or(r.record(ctx, work), leftOut)
}

// record makes the settings those of nodes that join or upgrade later.
func (r updateRun) record(ctx context.Context, work updateWork) error {
	if err := r.recordForKubeadm(ctx, everyField); err != nil || !work.usesRevisions {
		return err
	}
	current, err := r.recordCurrent(ctx)
	if err != nil {
		return err
	}
	return r.prune(ctx, work.revisionsInUse(current))
}

func (r updateRun) runTask(ctx context.Context, t task) error {
	assigned := t.assigned
	assigned.Version = formatVersion
	limited, cancel := context.WithTimeoutCause(ctx, r.NodeTimeout, wait.TimeoutError(r.NodeTimeout.String()+" have passed"))
	defer cancel()
	err := r.changeKubelet(limited, t, &assigned)
	// A Node that is not Ready keeps its mark, so that the next run starts with it, and goes no further while it is unwell.
	if _, open := errors.AsType[unsettledError](err); err == nil || !open && r.isReady(ctx, t.Name) == nil {
		if stuck := r.release(ctx, t, &assigned); stuck != nil {
			err = errors.Join(err, stuck)
		}
	}
	switch {
	case err != nil && assigned.Cordoned:
		r.options.Board.Done(t.Name, "kubelet settings failed; it stays cordoned until `up` has finished with it")
	case err != nil:
		r.options.Board.Done(t.Name, "kubelet settings failed")
	case len(t.changes) > 0:
		r.options.Board.Done(t.Name, "kubelet settings changed")
	default:
		r.options.Board.Done(t.Name, "kubelet settings are up to date")
	}
	return err
}

// unsettledError says that a change may still be under way on the node.
type unsettledError struct{ error }

func (e unsettledError) Unwrap() error { return e.error }

func (r updateRun) changeKubelet(ctx context.Context, t task, assigned *assignment) error {
	if t.drain {
		r.options.Board.Set(t.Name, "draining, for its kubelet's settings")
		if err := r.drain(ctx, t.member, assigned); err != nil {
			return err
		}
		assigned.Drained = true
	}
	if t.overSSH {
		r.options.Board.Set(t.Name, "changing its kubelet's settings")
		assigned.Unproved = bySSH
		if err := r.assign(ctx, t.member, "note on Node "+t.Name+" that its kubelet is being changed", *assigned); err != nil {
			return err
		}
		if err := r.options.ApplyBundle(ctx, t.Name, t.drain); err != nil {
			return err
		}
	}
	if t.assign {
		return r.changeByAgent(ctx, t, assigned)
	}
	return r.awaitReady(ctx, t.Name)
}

func (r updateRun) awaitReady(ctx context.Context, name string) error {
	r.options.Board.Set(name, "waiting until it is Ready")
	err := wait.Until(ctx, cmp.Or(r.Interval, time.Second), func(ctx context.Context) error { return r.isReady(ctx, name) })
	if err != nil {
		return unsettledError{diag.WithFix(fmt.Errorf("the kubelet settings go no further than Node %s: %w", name, err),
			"they may be at fault: correct cluster.yaml or mend the node, and run the same command again")}
	}
	return nil
}

func (r updateRun) changeByAgent(ctx context.Context, t task, assigned *assignment) error {
	r.options.Board.Set(t.Name, "its agent applies "+t.revision)
	underWay := assigned.Revision == t.revision && slices.Contains([]State{Pending, Applying}, t.State)
	if !underWay {
		// The revision may have failed here before, and a person who runs `up` asks for another try.
		assigned.request = request{Revision: t.revision, Retry: rand.String(8)}
	}
	assigned.Unproved = byAgent
	if err := r.assign(ctx, t.member, "assign "+t.revision+" to Node "+t.Name, *assigned); err != nil {
		return unsettledError{err}
	}
	quiet := r.Rollout
	quiet.Progress = nil // the board shows it
	status, _, err := quiet.await(ctx, t.member, assigned.request)
	if err != nil {
		return unsettledError{err}
	}
	if status.State == Failed {
		return diag.WithFix(fmt.Errorf("the agent of Node %s could not apply %s: %s", t.Name, t.revision, status.Error),
			"correct cluster.yaml or mend the node, and run the same command again")
	}
	return nil
}

func (r updateRun) isReady(ctx context.Context, name string) error {
	node, err := r.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("it cannot be read: %w", err)
	}
	if !kube.Ready(node) {
		return fmt.Errorf("it is not Ready: %s", kube.ReadyCondition(node).Message)
	}
	return nil
}

// release lifts this run's cordon and mark.
func (r updateRun) release(ctx context.Context, t task, assigned *assignment) error {
	assigned.Unproved = ""
	if assigned.Cordoned || assigned.Drained {
		return r.endDrain(ctx, t.member, assigned)
	}
	return r.assign(ctx, t.member, "note on Node "+t.Name+" that its kubelet's change is over", *assigned)
}
