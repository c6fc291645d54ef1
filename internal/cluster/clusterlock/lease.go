package clusterlock

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

var errChangedHands = errors.New(leasePlace + " keeps changing hands; try again")

// takeLease writes own, unless a holder that is alive or cannot be succeeded has the Lease. A rival writer makes it look again.
func takeLease(ctx context.Context, client *kube.Client, gate *change.Gate, holder Holder, own *coordinationv1.Lease) error {
	leases := client.CoordinationV1().Leases(leaseNamespace)
	raced := func(err error) bool {
		return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) || errors.Is(err, errChangedHands)
	}
	return retry.OnError(retry.DefaultRetry, raced, func() error {
		present, err := getLease(ctx, client)
		if err != nil {
			return err
		}
		if present == nil {
			return gate.Do("take "+leasePlace, func() error {
				_, err := leases.Create(ctx, own, metav1.CreateOptions{})
				return err
			})
		}
		other, err := leaseHolder(present)
		switch {
		case err != nil || heldBy(present, *own.Spec.HolderIdentity):
			return err
		case !holder.Succeeds(other):
			return bootstrap.Findings{other.refusal()}.Err()
		}
		if alive, err := isRenewed(ctx, client, present); err != nil {
			return err
		} else if alive {
			return bootstrap.Findings{other.refusal()}.Err()
		}
		present.Annotations, present.Spec = own.Annotations, own.Spec
		return gate.Do("take over "+leasePlace, func() error {
			_, err := leases.Update(ctx, present, metav1.UpdateOptions{})
			return err
		})
	})
}

// isRenewed watches a Lease for its duration, by this machine's clock alone. An upgrade's has none.
func isRenewed(ctx context.Context, client *kube.Client, seen *coordinationv1.Lease) (bool, error) {
	duration := time.Duration(ptr.Deref(seen.Spec.LeaseDurationSeconds, 0)) * time.Second
	for start := time.Now(); time.Since(start) < duration; {
		select {
		case <-ctx.Done():
			return false, fmt.Errorf("watch %s: %w", leasePlace, context.Cause(ctx))
		case <-time.After(duration / 20):
		}
		// While the API server is away the holder cannot renew either, so an error proves nothing and ends the watch.
		lease, err := getLease(ctx, client)
		switch {
		case err != nil:
			return false, err
		case !heldBy(lease, ptr.Deref(seen.Spec.HolderIdentity, "")):
			return false, errChangedHands
		case lease.ResourceVersion != seen.ResourceVersion:
			return true, nil
		}
	}
	return false, nil
}

// deleteLease deletes the Lease if it is that holder's.
func deleteLease(ctx context.Context, client *kube.Client, identity string) error {
	lease, err := getLease(ctx, client)
	if !heldBy(lease, identity) {
		return err
	}
	// A takeover keeps the UID, so the version is what proves that the Lease is still the one that was read.
	unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &lease.UID, ResourceVersion: &lease.ResourceVersion}}
	return client.CoordinationV1().Leases(leaseNamespace).Delete(ctx, leaseName, unchanged)
}

const (
	// outageLimit is how long the API server may be away, as while a control plane restarts.
	outageLimit = 5 * time.Minute
	// callLimit ends a call to an API server that has gone without closing its connections.
	callLimit = 10 * time.Second
)

// keepTrying repeats try until it succeeds or the time is up, and then returns its last error.
func keepTrying(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		call, done := context.WithTimeout(ctx, callLimit)
		err := try(call)
		done()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(500 * time.Millisecond):
		}
	}
}
