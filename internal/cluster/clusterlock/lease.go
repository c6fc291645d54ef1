package clusterlock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const (
	// outageLimit is how long the API server may be away, as while a control plane restarts.
	outageLimit = 5 * time.Minute
	// callLimit ends a call to an API server that has gone without closing its connections.
	callLimit = 10 * time.Second
)

var errChangedHands = diag.WithFix(errors.New("the "+leasePlace+" keeps changing hands"), "try again")

// getLease returns nil if there is none.
func getLease(ctx context.Context, client *kube.Client) (*coordinationv1.Lease, error) {
	lease, err := client.CoordinationV1().Leases(leaseNamespace).Get(ctx, leaseName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("get %s: %w", leasePlace, err)
	}
	return lease, nil
}

func heldBy(lease *coordinationv1.Lease, identity string) bool {
	return lease != nil && ptr.Deref(lease.Spec.HolderIdentity, "") == identity
}

// takeLease writes own, unless a holder that is alive or cannot be succeeded has the Lease. Another writer makes it look again.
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
		if err != nil || heldBy(present, *own.Spec.HolderIdentity) {
			return err
		}
		refusal := bootstrap.Findings{other.refusal()}.Err()
		if !holder.Succeeds(other) {
			return refusal
		}
		if err := awaitExpiry(ctx, client, present, refusal); err != nil {
			return err
		}
		// The record of a displaced upgrade stays through each rerun of a killed removal.
		present.Annotations, present.Spec = labels.Merge(present.Annotations, own.Annotations), own.Spec
		if other.Node != "" {
			text, _ := json.Marshal(displaced{other.Node, other}) // strings and a time
			present.Annotations[displacedAnnotation] = string(text)
		}
		return gate.Do("take over "+leasePlace, func() error {
			_, err := leases.Update(ctx, present, metav1.UpdateOptions{})
			return err
		})
	})
}

// awaitExpiry watches a Lease for its duration, by this machine's clock alone, and
// returns refusal if it is renewed meanwhile. An upgrade's has no duration.
func awaitExpiry(ctx context.Context, client *kube.Client, seen *coordinationv1.Lease, refusal error) error {
	duration := time.Duration(ptr.Deref(seen.Spec.LeaseDurationSeconds, 0)) * time.Second
	expiry := time.Now().Add(duration)
	return wait.Until(ctx, duration/20, func(ctx context.Context) error {
		lease, err := getLease(ctx, client)
		switch {
		case err != nil:
			// While the API server is away the holder cannot renew either, so an error proves nothing and ends the watch.
			return wait.Permanent(err)
		case !heldBy(lease, ptr.Deref(seen.Spec.HolderIdentity, "")):
			return wait.Permanent(errChangedHands)
		case duration > 0 && lease.ResourceVersion != seen.ResourceVersion:
			return wait.Permanent(refusal)
		case time.Now().Before(expiry):
			return errors.New("the " + leasePlace + " has not expired yet")
		}
		return nil
	})
}

// releaseLease deletes the Lease if it is that holder's. One that was taken from an upgrade goes back to that upgrade, unless nodeGone.
// It waits up to limit for an API server that is away.
func releaseLease(ctx context.Context, client *kube.Client, gate *change.Gate, identity string, nodeGone bool, limit time.Duration) error {
	return gate.Do("give back "+leasePlace, func() error {
		return keepTrying(ctx, limit, func(ctx context.Context) error {
			lease, err := getLease(ctx, client)
			if !heldBy(lease, identity) {
				return err
			}
			if metav1.HasAnnotation(lease.ObjectMeta, displacedAnnotation) && !nodeGone {
				return returnToUpgrade(ctx, client, lease)
			}
			// A takeover keeps the UID, so the version is what proves that the Lease is still the one that was read.
			unchanged := &metav1.Preconditions{UID: &lease.UID, ResourceVersion: &lease.ResourceVersion}
			return client.CoordinationV1().Leases(leaseNamespace).Delete(ctx, leaseName, metav1.DeleteOptions{Preconditions: unchanged})
		})
	})
}

func returnToUpgrade(ctx context.Context, client *kube.Client, lease *coordinationv1.Lease) error {
	var former displaced
	if err := json.Unmarshal([]byte(lease.Annotations[displacedAnnotation]), &former); err != nil {
		return wait.Permanent(fmt.Errorf("its annotation %s is damaged: %w", displacedAnnotation, err))
	}
	former.Upgrade.Node = former.Node
	upgrade := newLease(former.Upgrade, former.Upgrade.identity(), 0)
	lease.Annotations, lease.Spec = upgrade.Annotations, upgrade.Spec
	_, err := client.CoordinationV1().Leases(leaseNamespace).Update(ctx, lease, metav1.UpdateOptions{})
	return err
}

// keepTrying repeats try until it succeeds or the time is up.
func keepTrying(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return wait.For(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, callLimit)
		defer cancel()
		return try(ctx)
	})
}
