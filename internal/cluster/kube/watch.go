package kube

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
)

const (
	// burst is the least time between two looks, in which events gather.
	burst = 50 * time.Millisecond
	// reopenAfter is also how often a condition is tried where the watch is refused.
	reopenAfter = 500 * time.Millisecond
	// longestQuiet serves a condition that also depends on the time.
	longestQuiet = 2 * time.Second
)

// Watchable is any typed client of one resource, such as CoreV1().Nodes().
type Watchable interface {
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Watched is some objects of one resource.
type Watched struct {
	Resource Watchable
	Options  metav1.ListOptions
}

// Named is one object.
func Named(resource Watchable, name string) Watched {
	return Watched{resource, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()}}
}

// Await is [wait.For] for a condition on objects: it looks again when one of them changes.
// A condition that holds at once opens no watch. A new watch begins with every object, so no change is missed.
func Await(ctx context.Context, condition func(context.Context) error, objects ...Watched) error {
	var watches sync.WaitGroup
	defer watches.Wait()
	ctx, cancel := wait.WithDefaultTimeout(ctx, wait.DefaultLimit)
	defer cancel()

	changed := make(chan struct{}, 1)
	open := sync.OnceFunc(func() {
		for _, watched := range objects {
			watches.Go(func() { watched.notify(ctx, changed) })
		}
	})
	var lastLook time.Duration
	tried := false
	return wait.Until(ctx, burst, func(ctx context.Context) error {
		if tried {
			open()
			pause(ctx, lastLook, nil) // a large cluster always has events, and must not be listed without a break
			pause(ctx, longestQuiet, changed)
		}
		start := time.Now()
		err := condition(ctx)
		tried, lastLook = true, min(time.Since(start), longestQuiet)
		return err
	})
}

// notify signals each event until ctx ends. It also signals the end of each watch, so a failure means polling.
func (w Watched) notify(ctx context.Context, changed chan<- struct{}) {
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	for ctx.Err() == nil {
		if events, err := w.Resource.Watch(ctx, w.Options); err == nil {
			release := context.AfterFunc(ctx, events.Stop)
			for range events.ResultChan() {
				signal()
			}
			release()
		}
		pause(ctx, reopenAfter, nil)
		signal()
	}
}

// pause ends early when ctx ends, or at a signal. A nil channel gives none.
func pause(ctx context.Context, limit time.Duration, signal <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-signal:
	case <-time.After(limit):
	}
}
