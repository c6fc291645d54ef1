package clusterlock

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// Break deletes the Lease, whoever holds it. It is for a cluster that has just come back from a snapshot.
func Break(ctx context.Context, client *kube.Client, gate *change.Gate) error {
	return gate.Do("delete "+leasePlace, func() error {
		return kube.IgnoreNotFound(client.CoordinationV1().Leases(leaseNamespace).Delete(ctx, leaseName, metav1.DeleteOptions{}))
	})
}
