package clusterlock

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const (
	// leaseDuration is how long a rerun waits for a sign of life. It can be short, since a run renews before each change.
	leaseDuration = 15 * time.Second
	// releaseLimit is how long a run that has ended, perhaps by Ctrl-C, waits for the API server.
	releaseLimit = 20 * time.Second
)

// ErrLost stops a run whose Lease was deleted or taken over.
var ErrLost = diag.WithFix(errors.New("this run no longer holds "+leasePlace+", so it stops"), "running it again goes on from here")

// Lock is the hold of a rollout or a removal. A nil Lock holds nothing, and its methods may be called.
type Lock struct {
	client *kube.Client
	gate   *change.Gate
	// outerHook is the gate's hook from before the lock was taken.
	outerHook func(step string) error
	identity  string
	nodeGone  bool

	// held ends when the lock is released, or lost with the cause ErrLost.
	held     context.Context
	end      context.CancelCauseFunc
	renewing sync.Mutex
}

// Acquire takes the lock for a rollout or a removal, or refuses. If the same command holds it, that takes
// up to the Lease's duration. A dry run refuses alike, but takes and reports nothing, and gets a nil Lock.
//
// Until [Lock.Release], each change that passes gate first proves that the lock is still held. ctx must last as long.
func Acquire(ctx context.Context, client *kube.Client, gate *change.Gate, holder Holder) (*Lock, error) {
	return acquire(ctx, client, gate, holder, leaseDuration)
}

func acquire(ctx context.Context, client *kube.Client, gate *change.Gate, holder Holder, duration time.Duration) (*Lock, error) {
	if err := checkFree(ctx, client, holder); err != nil {
		return nil, err
	}
	// No Node's name has a space, so no upgrade takes this identity for its own.
	l := &Lock{client: client, gate: gate, outerHook: gate.Before, identity: holder.Command + " " + rand.String(8)}
	own := newLease(holder, l.identity, duration)
	if gate.DryRun {
		return nil, takeLease(ctx, client, &change.Gate{DryRun: true}, holder, own)
	}

	l.held, l.end = context.WithCancelCause(context.WithoutCancel(ctx))
	err := takeLease(ctx, client, gate, holder, own)
	if err == nil {
		err = checkFree(ctx, client, holder) // a worker may have marked its Node meanwhile
	}
	if err != nil {
		// A write whose answer was lost may have happened. If this fails too, a rerun takes over.
		_ = l.Release(ctx)
		return nil, err
	}
	go wait.UntilWithContext(l.held, func(ctx context.Context) { _ = keepTrying(ctx, duration, l.renew) }, duration/5)
	gate.Before = func(step string) error { return l.beforeChange(ctx, step) }
	return l, nil
}

// renew fails only if the API server does. It ends l.held if the Lease is no longer this run's.
func (l *Lock) renew(ctx context.Context) error {
	l.renewing.Lock()
	defer l.renewing.Unlock()
	lease, err := getLease(ctx, l.client)
	if err != nil {
		return err
	}
	if !heldBy(lease, l.identity) {
		l.end(ErrLost)
		return nil
	}
	lease.Spec.RenewTime = new(metav1.NowMicro())
	_, err = l.client.CoordinationV1().Leases(leaseNamespace).Update(ctx, lease, metav1.UpdateOptions{})
	return err
}

// beforeChange proves that the lock is still held. It waits for an API server that is away, since that is no loss.
func (l *Lock) beforeChange(ctx context.Context, step string) error {
	if err := keepTrying(ctx, outageLimit, l.renew); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return fmt.Errorf("renew the cluster's lock: %w", err)
	}
	if err := context.Cause(l.held); err != nil || l.outerHook == nil {
		return err
	}
	return l.outerHook(step)
}

// Context returns a context that also ends when the lock is lost, for a change that takes long, such as a drain.
func (l *Lock) Context(ctx context.Context) (context.Context, context.CancelFunc) {
	if l == nil {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(l.held, func() { cancel(context.Cause(l.held)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// NodeGone says that a removal has seen its Node and etcd member gone.
// Until then, [Lock.Release] returns the lock to the unfinished upgrade that it was taken from, if any.
func (l *Lock) NodeGone() {
	if l != nil {
		l.nodeGone = true
	}
}

// Release gives the lock back, also if ctx has ended. It leaves alone a Lease that is another's by now.
func (l *Lock) Release(ctx context.Context) error {
	if l == nil {
		return nil
	}
	l.end(nil)
	l.gate.Before = l.outerHook
	if err := releaseLease(context.WithoutCancel(ctx), l.client, l.gate, l.identity, l.nodeGone, releaseLimit); err != nil {
		return fmt.Errorf("%w. To free it, run this command again, or %s", err, Holder{}.FreeCommand())
	}
	return nil
}
