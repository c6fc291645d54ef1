package restore

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
)

func TestWorkThatWasUnderWayAtTheBackupIsDroppedOnce(t *testing.T) {
	const name = "kubeadm-vsphere-upgrade"
	const lease = "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: kube-system, name: " + name + "}}"
	ctx, server := t.Context(), apistandin.Start(t, lease)
	client, err := kube.ForConfig(server.Config)
	must(t, err)
	n, _ := runningControlPlane(t, true)
	edit := func(edit func(*applied.Cluster)) {
		must(t, applied.EditCluster(ctx, client, n.Host.Gate, applied.ControlPlane{}, edit))
	}
	edit(func(record *applied.Cluster) {
		record.Behind, record.ProxyInEffect, record.Pending = []string{"cp-2"}, "00", &applied.AddonsUndo{Proxy: &applied.ProxyUndo{}}
	})

	must(t, n.dropEarlierWork(ctx, client))
	must(t, n.uploadSettings(ctx, client))
	leases := client.CoordinationV1().Leases(metav1.NamespaceSystem)
	if _, err := leases.Get(ctx, name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the Lease gives %v", err)
	}
	edit(func(record *applied.Cluster) {
		if diff := cmp.Diff(applied.Cluster{}, *record); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})

	server.Put(t, lease)
	must(t, n.dropEarlierWork(ctx, client))
	if _, err := leases.Get(ctx, name, metav1.GetOptions{}); err != nil {
		t.Errorf("after a resume, a later Lease gives %v", err)
	}
}
