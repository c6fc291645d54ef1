package kube_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// standInResource has one event at a set time, or refuses every watch.
type standInResource struct {
	eventAt time.Time
	refuses bool
	opened  atomic.Int32
}

func (r *standInResource) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	r.opened.Add(1)
	if r.refuses {
		return nil, errors.New("forbidden")
	}
	events := watch.NewRaceFreeFake()
	time.AfterFunc(time.Until(r.eventAt), func() { events.Modify(&metav1.Status{}) })
	return events, nil
}

var errNotYet = errors.New("not yet")

func TestAwaitLooksAgainAtAnEventAndPollsWithoutAWatch(t *testing.T) {
	for _, c := range []struct {
		name           string
		refuses        bool
		holdsAfter     time.Duration
		endsBy         time.Duration
		looks, watches int
	}{
		{"it holds at once", false, 0, 0, 1, 0},
		{"an event", false, 1200 * time.Millisecond, 1200 * time.Millisecond, 2, 1},
		{"a refused watch", true, 1200 * time.Millisecond, 1700 * time.Millisecond, 4, 4},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start, looks := time.Now(), 0
				resource := &standInResource{eventAt: start.Add(c.holdsAfter), refuses: c.refuses}
				err := kube.Await(t.Context(), func(context.Context) error {
					looks++
					if time.Since(start) < c.holdsAfter {
						return errNotYet
					}
					return nil
				}, kube.Named(resource, "w-1"))
				took, watches := time.Since(start), int(resource.opened.Load())
				if err != nil || took > c.endsBy || looks != c.looks || watches > c.watches {
					t.Errorf("got %v after %s, %d looks and %d watches", err, took, looks, watches)
				}
			})
		})
	}
}

func TestAwaitEndsAtItsLimitWithTheLastReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		err := kube.Await(t.Context(), func(ctx context.Context) error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			return errNotYet
		}, kube.Watched{Resource: &standInResource{eventAt: start}})
		if !errors.Is(err, errNotYet) || !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != wait.DefaultLimit {
			t.Errorf("after %s: %v", time.Since(start), err)
		}
	})
}
