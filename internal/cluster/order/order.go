// Package order says in which order the nodes of a cluster are changed.
package order

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// Key is what decides a node's place in the order.
type Key struct {
	Role       bootstrap.Role
	Zone, Name string
}

// Of returns a Node's key, by its labels.
func Of(node *corev1.Node) Key {
	key := Key{Role: bootstrap.RoleWorker, Zone: node.Labels[corev1.LabelTopologyZone], Name: node.Name}
	if kube.IsControlPlane(node) {
		key.Role = bootstrap.RoleControlPlane
	}
	return key
}

// OfPlanned returns a planned node's key.
func OfPlanned(node bootstrap.Node) Key {
	return Key{Role: node.Pool.Role, Zone: node.Zone.Zone, Name: node.Name}
}

// Compare puts control planes before workers, and sorts each by zone and name, so that one zone is done before the next.
func Compare(a, b Key) int {
	// "control-plane" sorts before "worker".
	return cmp.Or(cmp.Compare(a.Role, b.Role), cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.Name, b.Name))
}
