package recovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// Watcher recovers nodes unattended. It vouches for nothing, so it acts only on what vCenter proves.
type Watcher struct {
	Client   *kube.Client
	Finder   Finder
	Gate     *change.Gate
	Progress *term.Progress
	// Interval is the time between passes.
	Interval time.Duration
	// Grace is how long the proof must hold without a break, so that a restart is left alone.
	Grace time.Duration
	// MaxDown is the percentage of nodes that may be down. More points to a wider fault, which is for a person.
	MaxDown int

	cases map[string]*watched
}

// watched is a node that is down with volumes, or back with the watcher's taint.
type watched struct {
	provedSince time.Time
	acted       bool
	// said is the last Event, which is not repeated.
	said string
}

// watch makes passes until the context ends, or until vCenter rejects the login, since a second try could lock the account.
func (w *Watcher) watch(ctx context.Context) error {
	const passLimit = 5 * time.Minute
	w.cases = nil
	for complained := ""; ; {
		limited, cancel := context.WithTimeout(ctx, passLimit)
		err := w.pass(limited, time.Now())
		cancel()
		switch {
		case vcenter.IsRejected(err):
			return err
		case err == nil || ctx.Err() != nil:
			complained = ""
		case err.Error() != complained:
			complained = err.Error()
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
	cluster, err := w.Client.Read(ctx, kube.Nodes, kube.VolumeAttachments)
	if err == nil {
		err = cluster.Unread(kube.Nodes, kube.VolumeAttachments)
	}
	if err != nil {
		w.cases = nil // a break in the proof
		return err
	}
	failures := []error{w.Client.UpdateNodeIDs(ctx, w.Gate, provedIDs(cluster))}

	down, total := downNodes(cluster)
	before := w.cases
	w.cases = map[string]*watched{}
	attend := func(name string, step func(*watched) error) {
		if w.cases[name] = before[name]; before[name] == nil {
			w.cases[name] = &watched{}
		}
		if !vcenter.IsRejected(errors.Join(failures...)) {
			failures = append(failures, step(w.cases[name]))
		}
	}
	for _, name := range down {
		if acted := before[name] != nil && before[name].acted; !acted && len(cluster.AttachmentsOf(name)) == 0 {
			continue
		}
		attend(name, func(c *watched) error {
			if len(down)*100 <= w.MaxDown*total {
				return w.release(ctx, name, c, now)
			}
			c.provedSince = time.Time{}
			return w.say(ctx, name, c, corev1.EventTypeWarning, "RecoveryPaused",
				fmt.Sprintf("%d of %d nodes are down, more than %d%%, so none is recovered unattended", len(down), total, w.MaxDown))
		})
	}
	for i := range cluster.Nodes {
		node := &cluster.Nodes[i]
		if taint := outOfService(node); taint != nil && taint.Value == taintByWatcher && kube.Ready(node) {
			attend(node.Name, func(c *watched) error { return w.restore(ctx, node.Name, c) })
		}
	}
	return errors.Join(failures...)
}

// provedIDs returns the provider IDs that a live kubelet bears out.
func provedIDs(cluster *kube.Snapshot) kube.NodeIDs {
	ids := kube.NodeIDs{}
	for i := range cluster.Nodes {
		node := &cluster.Nodes[i]
		if uuid, ok := bootstrap.ParseProviderID(node.Spec.ProviderID); ok && kube.Ready(node) && bootstrap.SameUUID(uuid, node.Status.NodeInfo.SystemUUID) {
			ids[node.Name] = bootstrap.ProviderID(uuid)
		}
	}
	return ids
}

// downNodes lists the Nodes that are not Ready, and the names that only an attachment still bears.
func downNodes(cluster *kube.Snapshot) (down []string, total int) {
	ready := map[string]bool{}
	for _, attachment := range cluster.VolumeAttachments {
		if attachment.Spec.Attacher == kube.CSIDriverName {
			ready[attachment.Spec.NodeName] = false
		}
	}
	for i := range cluster.Nodes {
		ready[cluster.Nodes[i].Name] = kube.Ready(&cluster.Nodes[i])
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(ready)), func(name string) bool { return ready[name] }), len(ready)
}

func (w *Watcher) recovery(name string) *Recovery {
	return &Recovery{Target: Target{Name: name, Client: w.Client, Finder: w.Finder, Gate: w.Gate, Progress: w.Progress}, byWatcher: true}
}

func (w *Watcher) release(ctx context.Context, name string, c *watched, now time.Time) error {
	r := w.recovery(name)
	e, err := r.prove(ctx)
	switch {
	case err != nil:
		c.provedSince, c.acted = time.Time{}, false
		return w.sayRefusal(ctx, name, c, err)
	case c.acted && len(r.remaining(e)) == 0:
		c.acted = false
		return w.say(ctx, name, c, corev1.EventTypeNormal, "VolumesReleased", "its volumes are detached from VM "+r.Verdict.Path())
	case c.provedSince.IsZero():
		c.provedSince = now
	}
	if now.Sub(c.provedSince) < w.Grace {
		return w.say(ctx, name, c, corev1.EventTypeWarning, "RecoveryPending",
			fmt.Sprintf("VM %s is powered off; its volumes are released if it stays off for %s", r.Verdict.Path(), w.Grace))
	}
	if c.acted && w.Gate.DryRun {
		return nil
	}
	// An Event that cannot be written must not hold the volumes.
	unsaid := w.say(ctx, name, c, corev1.EventTypeWarning, "Recovering", "VM "+r.Verdict.Path()+" has stayed off; releasing its volumes")
	c.acted = true
	for _, step := range []func(context.Context) error{r.Taint, r.DeletePods, r.DeleteAttachments} {
		if err := step(ctx); err != nil {
			c.provedSince = time.Time{}
			return w.sayRefusal(ctx, name, c, err)
		}
	}
	return unsaid
}

func (w *Watcher) restore(ctx context.Context, name string, c *watched) error {
	c.provedSince, c.acted = time.Time{}, false
	if err := w.recovery(name).Undo(ctx); err != nil {
		return w.sayRefusal(ctx, name, c, err)
	}
	return w.say(ctx, name, c, corev1.EventTypeNormal, "BackInService", "its VM runs again without its old volumes; the out-of-service taint is lifted")
}

// sayRefusal turns a refusal into an Event, and passes any other error on.
func (w *Watcher) sayRefusal(ctx context.Context, name string, c *watched, err error) error {
	if refused, ok := errors.AsType[*bootstrap.Refusal](err); ok {
		return w.say(ctx, name, c, corev1.EventTypeWarning, "RecoveryRefused", refused.Findings[len(refused.Findings)-1].Message)
	}
	return fmt.Errorf("node %s: %w", name, err)
}

func (w *Watcher) say(ctx context.Context, name string, c *watched, eventType, reason, message string) error {
	if c.said == reason+message {
		return nil
	}
	c.said = reason + message
	w.Progress.Printf("%s: %s: %s", name, reason, message)
	return w.Client.NodeEvent(ctx, w.Gate, name, eventType, reason, message)
}
