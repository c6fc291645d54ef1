// Package staticpod changes a control plane's static pods as a trial: a change stands only
// once each new process has stayed healthy with it. Anything else is undone. It needs no API server.
package staticpod

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/cri"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// Runtime is the container runtime. Package staticpodtest has a stand-in.
type Runtime interface {
	Containers(context.Context, cri.ContainerName) ([]cri.Container, error)
	Stop(ctx context.Context, id string, grace time.Duration) error
	Pull(ctx context.Context, image string) error
}

// Trial makes changes to a node's static pods. Its caller holds the node's lock.
type Trial struct {
	Host *host.Host
	// Node is the Node's name.
	Node     string
	Progress *term.Progress
	// Runtime is nil for the kubelet's own.
	Runtime Runtime
	// Settle is how long a new process must stay healthy. Zero means five seconds.
	Settle time.Duration
}

// Change is what one trial does.
type Change struct {
	// Files are written or removed first.
	Files []kubelet.File
	// Pods holds manifests. Each pod is restarted, even if its manifest is the same, and is proved before the next.
	Pods []kubelet.File
	// Prove, if set, is a further proof once all pods are healthy. They must stay so meanwhile.
	Prove func(context.Context) error
}

// UndoneError says that a change failed.
type UndoneError struct {
	Cause error
	// Restore is why the earlier state is not confirmed. It is nil if that state is back, and as healthy as it was.
	Restore error
}

func (e *UndoneError) Error() string {
	if e.Restore != nil {
		return fmt.Sprintf("%v\nthe way back failed too: %v", e.Cause, e.Restore)
	}
	return fmt.Sprintf("%v\nthe change is undone, and this control plane runs as before", e.Cause)
}

func (e *UndoneError) Unwrap() error { return e.Cause }

// Run makes a change and proves it, or undoes it. Once a file is touched, the error is an [*UndoneError].
func (t Trial) Run(ctx context.Context, change Change) error {
	if t.Host.Gate.DryRun {
		return t.rehearse(change)
	}
	if len(change.Files)+len(change.Pods) == 0 {
		return nil
	}
	change, err := t.prepare(ctx, change)
	if err != nil {
		return err
	}
	undo, err := t.record(ctx, change)
	if err != nil {
		return err
	}
	if err := t.note(ctx, func(j *journal) { j.Pending = undo }); err != nil {
		return errors.Join(err, t.notePending(nil))
	}
	if err = t.apply(ctx, change, undo.Healthy); err == nil {
		err = t.notePending(nil)
	}
	if err == nil {
		return nil
	}
	t.Progress.Printf("The change has failed; putting the earlier files back")
	// An interrupt ends the change, but not the undoing.
	return &UndoneError{Cause: err, Restore: t.undo(context.WithoutCancel(ctx), undo)}
}

func (t Trial) rehearse(change Change) error {
	for _, file := range slices.Concat(change.Files, change.Pods) {
		if err := file.Write(t.Host); err != nil {
			return err
		}
	}
	for _, manifest := range change.Pods {
		t.Host.Gate.Expect("restart the pod of " + manifest.Path + ", and see it healthy")
	}
	return nil
}

// prepare marks the manifests, and gets their images while the old pods still run.
func (t Trial) prepare(ctx context.Context, change Change) (Change, error) {
	change.Pods = slices.Clone(change.Pods)
	for i, manifest := range change.Pods {
		parsed, err := parsePod(manifest)
		if err != nil {
			return change, err
		}
		for _, container := range slices.Concat(parsed.Spec.InitContainers, parsed.Spec.Containers) {
			err := t.Host.Gate.Do("get the image "+container.Image, func() error { return t.runtime().Pull(ctx, container.Image) })
			if err != nil {
				return change, diag.WithFix(err, "nothing was changed; correct the image's name, or let this node reach its registry")
			}
		}
		if change.Pods[i], err = Annotate(manifest, TrialAnnotation, rand.String(10)); err != nil {
			return change, err
		}
	}
	return change, nil
}

func (t Trial) record(ctx context.Context, change Change) (*record, error) {
	undo := &record{Node: t.Node, Healthy: t.healthyManifests(ctx)}
	for _, file := range slices.Concat(change.Files, change.Pods) {
		before, err := kubelet.ReadFile(t.Host, file.Path)
		if err != nil {
			return nil, err
		}
		undo.Edits = append(undo.Edits, edit{Before: before, After: file})
	}
	return undo, nil
}

func (t Trial) apply(ctx context.Context, change Change, healthy []string) error {
	for _, file := range change.Files {
		if err := file.Write(t.Host); err != nil {
			return err
		}
	}
	var started []*watch
	for _, manifest := range change.Pods {
		if err := manifest.Write(t.Host); err != nil {
			return err
		}
		w, err := t.awaitNew(ctx, manifest)
		if err != nil {
			return err
		}
		started = append(started, w)
	}
	// A component that has lost its API server or etcd for a while may have exited, and must come back.
	if err := t.AwaitHealthy(ctx, healthy...); err != nil || change.Prove == nil {
		return err
	}
	return whileRunning(ctx, started, change.Prove)
}

// undo puts the files back. Until it has, the change stays pending, so it can be run again.
func (t Trial) undo(ctx context.Context, undo *record) error {
	t.Node = undo.Node
	// In the order of the change, so that a pod which comes back finds its old files.
	for _, e := range undo.Edits {
		// What is not as the change left it was never written, or is somebody's later edit.
		written, err := e.After.IsOn(t.Host)
		if err == nil && written {
			err = e.Before.Write(t.Host)
		}
		if err != nil {
			return err
		}
	}
	var unhealthy error
	if !t.Host.Gate.DryRun {
		unhealthy = t.AwaitHealthy(ctx, undo.Healthy...)
	}
	if err := t.Host.Gate.Do("note that the change is undone", func() error { return t.notePending(nil) }); err != nil {
		return err
	}
	if unhealthy != nil {
		return fmt.Errorf("the earlier files are back, but %w", unhealthy)
	}
	return nil
}

// UndoPending undoes a change that was cut off, and reports whether there was one.
func (t Trial) UndoPending(ctx context.Context) (bool, error) {
	state, _, err := journalFile.Read(t.Host)
	if err != nil || state.Pending == nil {
		return false, err
	}
	t.Progress.Printf("Undoing a change to the control plane that was cut off")
	return true, t.undo(ctx, state.Pending)
}

func (t Trial) runtime() Runtime {
	if t.Runtime != nil {
		return t.Runtime
	}
	var client cri.Client
	if config, err := kubelet.Load(t.Host); err == nil { // otherwise the usual endpoint is tried
		client.Endpoint = config.Get("containerRuntimeEndpoint").Text()
	}
	return client
}
