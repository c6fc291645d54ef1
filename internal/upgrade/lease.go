package upgrade

import (
	"context"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
)

// The Lease names the one control plane whose turn it is. It never expires: nothing could renew
// it while the API server restarts, and a run that was cut short may have left etcd a member down.
const (
	leaseName   = "kubeadm-vsphere-upgrade"
	leasePlace  = "Lease " + metav1.NamespaceSystem + "/" + leaseName
	deleteLease = "`kubectl -n " + metav1.NamespaceSystem + " delete lease " + leaseName + "`"
)

func holderOf(lease *coordinationv1.Lease) string {
	if lease.Spec.HolderIdentity == nil {
		return "an unknown node"
	}
	return *lease.Spec.HolderIdentity
}

// checkLease refuses a control plane's turn during another's.
func (t *Turn) checkLease(ctx context.Context) (bootstrap.Findings, error) {
	if !t.Local.IsControlPlane() {
		return nil, nil
	}
	lease, err := t.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, leaseName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("get %s: %w", leasePlace, err)
	}
	return t.judgeLease(lease), nil
}

func (t *Turn) judgeLease(lease *coordinationv1.Lease) bootstrap.Findings {
	holder := holderOf(lease)
	if holder == t.Local.Name {
		return nil
	}
	return bootstrap.Findings{checks.UpgradeUnderWay.Finding(holder,
		fmt.Sprintf("began its upgrade at %s and has not finished it. Two control planes at once could cost etcd its quorum", lease.CreationTimestamp.UTC().Format("2006-01-02 15:04 MST")),
		fmt.Sprintf("wait for it or, if it has stopped, run the same command or `kubeadm-vsphere upgrade restore` there. "+
			"If its VM is gone, run `kubeadm-vsphere remove %s` and then %s; if it was finished by hand, only the latter", holder, deleteLease))}
}

// takeLease comes before each step that can disturb a control plane, since any of them may be run alone.
func (t *Turn) takeLease(ctx context.Context) error {
	if !t.Local.IsControlPlane() || t.leased {
		return nil
	}
	if err := t.record(func(j *journal) { j.Leased = true }); err != nil {
		return err
	}
	err := t.host.Gate.Do("take "+leasePlace+", which keeps other control planes waiting", func() error {
		leases := t.Client.CoordinationV1().Leases(metav1.NamespaceSystem)
		own := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: leaseName}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &t.Local.Name}}
		lease, err := leases.Create(ctx, own, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			lease, err = leases.Get(ctx, leaseName, metav1.GetOptions{})
		}
		if err != nil {
			return err
		}
		return t.judgeLease(lease).Err()
	})
	t.leased = err == nil
	return err
}

// returnLease deletes the Lease if it is that node's. It outwaits an API server that restarts.
func returnLease(ctx context.Context, client *kube.Client, gate *change.Gate, name string) error {
	leases := client.CoordinationV1().Leases(metav1.NamespaceSystem)
	return gate.Do("give back "+leasePlace, func() error {
		return node.Await(ctx, func(ctx context.Context) error {
			lease, err := leases.Get(ctx, leaseName, metav1.GetOptions{})
			if err == nil && holderOf(lease) == name {
				err = leases.Delete(ctx, leaseName, *metav1.NewPreconditionDeleteOptions(string(lease.UID)))
			}
			if apierrors.IsNotFound(err) {
				return nil
			}
			return err
		})
	})
}
