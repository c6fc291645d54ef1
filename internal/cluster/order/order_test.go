package order

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

func TestControlPlanesComeFirstThenWorkersByZoneAndName(t *testing.T) {
	node := func(name string, labels map[string]string) Key {
		return Of(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
	}
	planned := bootstrap.Node{Name: "w-2", Pool: &bootstrap.Pool{Role: bootstrap.RoleWorker}}
	planned.Zone.Zone = "a"
	keys := []Key{
		node("w-1", map[string]string{corev1.LabelTopologyZone: "b"}),
		node("w-3", map[string]string{corev1.LabelTopologyZone: "a"}),
		OfPlanned(planned),
		node("x-1", map[string]string{corev1.LabelTopologyZone: "c", kube.LabelControlPlane: ""}),
	}
	var got []string
	for _, key := range slices.SortedFunc(slices.Values(keys), Compare) {
		got = append(got, key.Name)
	}
	if want := []string{"x-1", "w-2", "w-3", "w-1"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
