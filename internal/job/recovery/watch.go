package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/fencing"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// Watcher recovers nodes unattended. It takes no override, so it acts only on what vCenter proves.
type Watcher struct {
	Client   *kube.Client
	Finder   fencing.Finder
	Gate     *change.Gate
	Progress *term.Progress
	// Interval is the time between passes.
	Interval time.Duration
	// Grace is how long the proof must hold without a break, so that a restart is left alone.
	Grace time.Duration
	// MaxDown is the percentage of nodes that may be down. More points to a wider fault, which is for a person.
	MaxDown int
	// AllowOne recovers a single node whatever MaxDown says, since one is half of a cluster of two.
	AllowOne bool
	Metrics  Metrics

	nodes map[string]*watchedNode
	// paused says why the last pass has left a node alone that is down with volumes, or is nil.
	paused error

	fencing    fencingLogin
	heartbeats fencing.Heartbeats
	// lastRead is the last reading of the nodes, or nil if it failed. situation is nil until a judgement needs it.
	lastRead  *kube.Snapshot
	situation *fencing.Situation
	// now, if set, takes the place of time.Now for fencing.
	now func() time.Time
}

// watchedNode is a node that is down with volumes, or back with the watcher's taint.
type watchedNode struct {
	name        string
	provedSince time.Time
	acted       bool
	// hung says that in this pass only time stands between the node and its fencing.
	hung bool
	// lastEvent is not repeated.
	lastEvent string
}

// watch makes passes until the context ends, or until vCenter rejects the login, since a second try could lock the account.
func (w *Watcher) watch(ctx context.Context) error {
	const passLimit = 5 * time.Minute
	w.nodes, w.heartbeats = nil, fencing.Heartbeats{}
	defer w.Metrics.resigned()
	for lastError := ""; ; {
		limited, cancel := context.WithTimeout(ctx, passLimit)
		err := w.pass(limited, time.Now())
		cancel()
		w.Metrics.passed(cmp.Or(err, w.paused))
		switch {
		case vcenter.IsRejected(err):
			return err
		case err == nil || ctx.Err() != nil:
			lastError = ""
		case err.Error() != lastError:
			lastError = err.Error()
			w.Progress.Printf("will try again: %s", diag.Describe(err))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(w.Interval):
		}
	}
}

// pass looks at every node once. It asks vCenter only about those that are down with volumes, or back with its taint.
func (w *Watcher) pass(ctx context.Context, now time.Time) error {
	w.paused = nil
	cluster, err := w.readNodes(ctx)
	if err != nil {
		w.nodes = nil // a break in the proof
		return err
	}
	failures := []error{w.Client.UpdateNodeIDs(ctx, w.Gate, provedIDs(cluster))}

	down, total := fencing.DownNodes(cluster)
	w.Metrics.sawDown(len(down))
	before := w.nodes
	w.nodes = map[string]*watchedNode{}
	handle := func(name string, step func(*watchedNode) error) {
		w.nodes[name] = cmp.Or(before[name], &watchedNode{name: name})
		w.nodes[name].hung = false
		if !vcenter.IsRejected(errors.Join(failures...)) {
			failures = append(failures, step(w.nodes[name]))
		}
	}
	for _, name := range down {
		if acted := before[name] != nil && before[name].acted; !acted && len(cluster.AttachmentsOf(name)) == 0 {
			continue
		}
		handle(name, func(n *watchedNode) error {
			if len(down)*100 <= w.MaxDown*total || w.AllowOne && len(down) == 1 {
				return w.release(ctx, n, cluster, now)
			}
			n.provedSince = time.Time{}
			w.paused = diag.WithFix(
				fmt.Errorf("%d of %d nodes are down, more than %d%%, so none is recovered unattended", len(down), total, w.MaxDown),
				"find the wider fault; `kubeadm-vsphere recover NODE` frees the volumes of one node")
			return w.recordEvent(ctx, n, corev1.EventTypeWarning, "RecoveryPaused", w.paused.Error())
		})
	}
	// Whatever keeps a node from being fenced also begins its count again, so the last node back from a wide fault gets its full time.
	for _, name := range down {
		if n := w.nodes[name]; n == nil || !n.hung {
			w.heartbeats.Restart(name)
		}
	}
	for _, node := range cluster.Nodes {
		if taint := fencing.OutOfService(&node); taint != nil && taint.Value == taintByWatcher && kube.Ready(&node) {
			handle(node.Name, func(n *watchedNode) error { return w.restore(ctx, n) })
		}
	}
	return errors.Join(failures...)
}

// provedIDs returns the provider IDs that a live kubelet bears out.
func provedIDs(cluster *kube.Snapshot) kube.NodeIDs {
	ids := kube.NodeIDs{}
	for _, node := range cluster.Nodes {
		if uuid := identity.BoundUUID(&node); kube.Ready(&node) && identity.KubeletRunsOn(&node, uuid) {
			ids[node.Name] = bootstrap.ProviderID(uuid)
		}
	}
	return ids
}

func (w *Watcher) recovery(name string) *Recovery {
	target := fencing.Target{Name: name, Client: w.Client, Finder: w.Finder, Gate: w.Gate, Progress: w.Progress}
	return &Recovery{Target: target, byWatcher: true}
}

func (w *Watcher) release(ctx context.Context, n *watchedNode, cluster *kube.Snapshot, now time.Time) error {
	r := w.recovery(n.name)
	v, err := r.judge(ctx)
	if err == nil {
		err = r.checkNoOtherKubelet(cluster)
	}
	switch {
	case v != nil && v.VM == fencing.Running && w.fencing.on.Load():
		n.provedSince, n.acted = time.Time{}, false
		return w.fence(ctx, n, v.Evidence)
	case err != nil:
		n.provedSince, n.acted = time.Time{}, false
		return w.recordRefusal(ctx, n, err)
	case n.acted && len(v.Unreleased()) == 0:
		n.acted = false
		return w.recordEvent(ctx, n, corev1.EventTypeNormal, "VolumesReleased", "its volumes are detached from VM "+v.Path())
	case n.provedSince.IsZero():
		n.provedSince = now
	}
	if now.Sub(n.provedSince) < w.Grace {
		return w.recordEvent(ctx, n, corev1.EventTypeWarning, "RecoveryPending",
			fmt.Sprintf("VM %s is powered off; its volumes are released if it stays off for %s", v.Path(), w.Grace))
	}
	if n.acted && w.Gate.DryRun {
		return nil
	}
	// An Event that cannot be written must not hold the volumes.
	eventErr := w.recordEvent(ctx, n, corev1.EventTypeWarning, "Recovering", "VM "+v.Path()+" has stayed off; releasing its volumes")
	n.acted = true
	for _, step := range ReleaseSteps {
		if err := step.Run(r, ctx); err != nil {
			n.provedSince = time.Time{}
			return w.recordRefusal(ctx, n, err)
		}
	}
	return eventErr
}

func (w *Watcher) restore(ctx context.Context, n *watchedNode) error {
	n.provedSince, n.acted = time.Time{}, false
	if err := w.recovery(n.name).Undo(ctx); err != nil {
		return w.recordRefusal(ctx, n, err)
	}
	return w.recordEvent(ctx, n, corev1.EventTypeNormal, "BackInService",
		"its VM runs again without its old volumes; the out-of-service taint is lifted")
}

// recordRefusal turns a refusal into an Event, and passes any other error on.
func (w *Watcher) recordRefusal(ctx context.Context, n *watchedNode, err error) error {
	if refused, ok := errors.AsType[*bootstrap.Refusal](err); ok {
		return w.recordEvent(ctx, n, corev1.EventTypeWarning, "RecoveryRefused", refused.Findings[len(refused.Findings)-1].Message)
	}
	return fmt.Errorf("node %s: %w", n.name, err)
}

func (w *Watcher) recordEvent(ctx context.Context, n *watchedNode, eventType, reason, message string) error {
	if n.lastEvent == reason+message {
		return nil
	}
	n.lastEvent = reason + message
	w.Metrics.countEvent(reason)
	w.Progress.Printf("%s: %s: %s", n.name, reason, message)
	return w.Client.NodeEvent(ctx, w.Gate, n.name, eventType, reason, message)
}
