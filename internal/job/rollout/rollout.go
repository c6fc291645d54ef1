package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// ErrStopped says that a node could not apply its revision. Its status says why.
var ErrStopped = errors.New("the rollout stopped at a node that could not apply its revision")

// Rollout brings a cluster's kubelets to a target.
type Rollout struct {
	*Target
	Client   *kube.Client
	Gate     *change.Gate
	Progress *term.Progress
	// Interval is how often a changing node is looked at; a second by default.
	Interval time.Duration

	// undrainableFix replaces the advice for pods that stop a drain, which names a flag of `kubelet rollout`.
	undrainableFix string
}

// Run carries out a plan. All that it has done is in the cluster, so a new plan goes on where it stopped.
func (r Rollout) Run(ctx context.Context, plan *Plan) error {
	for _, pool := range r.pools() {
		if err := r.publish(ctx, r.revisions[pool]); err != nil {
			return err
		}
	}
	for _, step := range plan.Steps {
		if err := r.runStep(ctx, plan, step); err != nil {
			return err
		}
	}
	return r.finish(ctx, plan)
}

// runStep lets every node of a step come to its end, also when another fails.
func (r Rollout) runStep(ctx context.Context, plan *Plan, step []string) error {
	return r.sideBySide(step, func(name string) error { return r.changeNode(ctx, plan.members[name]) })
}

func (r Rollout) sideBySide(step []string, changeNode func(name string) error) error {
	results := make([]error, len(step))
	var nodes sync.WaitGroup
	for i, name := range step {
		nodes.Go(func() { results[i] = changeNode(name) })
		if r.Gate.DryRun {
			nodes.Wait() // a report in order
		}
	}
	nodes.Wait()
	// A failed revision is in its node's status. Any other error is reported nowhere else.
	others := slices.DeleteFunc(slices.Clone(results), func(err error) bool { return errors.Is(err, ErrStopped) })
	return cmp.Or(errors.Join(others...), cmp.Or(results...))
}

func (r Rollout) changeNode(ctx context.Context, m member) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, r.NodeTimeout, fmt.Errorf("--node-timeout %s has passed", r.NodeTimeout))
	defer cancel()
	assigned := m.assigned
	assigned.Version = formatVersion
	defer func() {
		if err != nil && assigned.Cordoned {
			r.Progress.Printf("%s stays cordoned until a rollout has finished with it", m.Name)
		}
	}()
	again := r.Retry && m.Active != m.revision && (m.State == Failed || assigned.Revision != m.revision)
	if assigned.Revision != m.revision || again {
		assigned.Drained = r.Drain && m.Active != m.revision
		if assigned.Drained {
			if err := r.drain(ctx, m, &assigned); err != nil {
				return err
			}
		}
		assigned.request = request{Revision: m.revision}
		if again {
			assigned.Retry = rand.String(8)
		}
		if err := r.assign(ctx, m, "assign "+m.revision+" to Node "+m.Name, assigned); err != nil {
			return err
		}
	}
	if !r.Gate.DryRun {
		status, ready, err := r.await(ctx, m, assigned.request)
		if err != nil {
			return err
		}
		r.Progress.Printf("%s: %s %s", m.Name, status.State, m.revision)
		if status.State == Failed && ready {
			return cmp.Or(r.endDrain(ctx, m, &assigned), ErrStopped)
		} else if status.State == Failed {
			return ErrStopped
		}
	}
	return r.endDrain(ctx, m, &assigned)
}

// drain notes first that the cordon is the rollout's, so that a later run lifts it. It leaves another's cordon alone.
func (r Rollout) drain(ctx context.Context, m member, assigned *assignment) error {
	options := kube.DrainOptions{DeleteEmptyDirData: r.DeleteEmptyDirData, Progress: r.Progress}
	node, err := r.Client.CoreV1().Nodes().Get(ctx, m.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("read Node %s: %w", m.Name, err)
	}
	if reasons, err := r.Client.Undrainable(ctx, m.Name, options); err != nil {
		return err
	} else if len(reasons) > 0 {
		return diag.WithFix(fmt.Errorf("cannot drain Node %s: %s", m.Name, term.List(reasons)), cmp.Or(r.undrainableFix,
			"delete those pods first, since a rollout has no --force; for those with local storage, you can pass --delete-emptydir-data"))
	}
	if !node.Spec.Unschedulable {
		assigned.Cordoned = true
		note := *assigned
		note.Drained = false
		if err := r.assign(ctx, m, "note on Node "+m.Name+" that the rollout cordons it", note); err != nil {
			return err
		}
	}
	return r.Client.Drain(ctx, r.Gate, m.Name, options)
}

func (r Rollout) endDrain(ctx context.Context, m member, assigned *assignment) error {
	if !assigned.Cordoned && !assigned.Drained {
		return nil
	}
	if assigned.Cordoned {
		if err := r.Client.Uncordon(ctx, r.Gate, m.Name); err != nil {
			return err
		}
	}
	assigned.Cordoned, assigned.Drained = false, false
	return r.assign(ctx, m, "note on Node "+m.Name+" that its drain is over", *assigned)
}

func (r Rollout) assign(ctx context.Context, m member, what string, assigned assignment) error {
	return r.Client.PatchNode(ctx, r.Gate, what, m.Name, func(node *corev1.Node) error {
		metav1.SetMetaDataLabel(&node.ObjectMeta, templates.PoolLabel, m.Pool)
		if assigned == (assignment{Version: formatVersion}) {
			delete(node.Annotations, assignmentKey)
			return nil
		}
		return setAnnotation(node, assignmentKey, assigned)
	})
}

// await waits until the node has failed, or has applied the request and is Ready.
func (r Rollout) await(ctx context.Context, m member, requested request) (status NodeStatus, ready bool, err error) {
	defer r.Progress.Working(m.Name + ": applying " + m.revision)()
	seen := "its agent has not answered; see `journalctl -u kubeadm-vsphere-agent` there"
	err = wait.Until(ctx, cmp.Or(r.Interval, time.Second), func(ctx context.Context) error {
		// The API server may be away for a moment while a control plane changes.
		node, err := r.Client.CoreV1().Nodes().Get(ctx, m.Name, metav1.GetOptions{})
		if err != nil {
			return fmt.Errorf("%s; the last look at the Node failed: %w", seen, err)
		}
		if assigned, _ := assignmentOf(node); assigned.request != requested {
			return wait.Permanent(fmt.Errorf("somebody else changed the assignment of Node %s: is another rollout running?", m.Name))
		}
		status, ready = nodeStatus(node), kube.Ready(node)
		switch {
		case status.State == Failed, status.State.isApplied() && ready:
			return nil
		case status.State == Applying:
			seen = "its agent is still applying the revision"
		case status.State.isApplied():
			seen = "it has applied the revision, but is not Ready"
		}
		return errors.New(seen)
	})
	if unmet, ok := errors.AsType[*wait.UnmetError](err); ok {
		err = fmt.Errorf("the rollout stopped at Node %s: %w, and %w", m.Name, unmet.Cause, unmet.Last)
	}
	return status, ready, err
}

// finish makes the settings those of nodes that join or upgrade later.
func (r Rollout) finish(ctx context.Context, plan *Plan) error {
	current, err := r.recordCurrent(ctx)
	if err != nil {
		return err
	}
	var behind []string
	for _, m := range plan.sorted() {
		if m.revision != "" && !r.covers(m.Pool) && !m.done() {
			behind = append(behind, m.Name)
		}
	}
	// At their next upgrade kubeadm would give the cluster-wide settings to nodes that have not proved them.
	if len(behind) > 0 {
		r.Progress.Printf("kubeadm's kubelet-config is updated once these nodes are rolled out too: %s", term.List(behind))
	} else if err := r.recordForKubeadm(ctx, allowed); err != nil {
		return err
	}
	return r.prune(ctx, plan.revisionsInUse(current))
}

// revisionsInUse lists the pools' current revisions, and those that the nodes outside the plan's steps still name.
func (p *Plan) revisionsInUse(current map[string]string) []string {
	inUse, changed := slices.Collect(maps.Values(current)), slices.Concat(p.Steps...)
	for _, m := range p.members {
		if !slices.Contains(changed, m.Name) {
			inUse = append(inUse, m.Assigned, m.Active, m.LastGood)
		}
	}
	return inUse
}
