package bootstrap

import (
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// DatastoresCalled lists the datastores that a StorageClass could mean by a name or path. If a node's host
// mounts any of them it leaves out the rest, since a topology also holds the datastores of VMs that are no nodes.
func (p *Plan) DatastoresCalled(name string) []Datastore {
	var called []Datastore
	for _, inventory := range p.Topology.VCenters {
		called = append(called, lists.Filter(inventory.Datastores, func(d Datastore) bool { return d.Name == name || d.Path == name })...)
	}
	if mounted := lists.Filter(called, p.mounts); len(mounted) > 0 {
		return mounted
	}
	return called
}

// mounts reports whether the host of any node mounts a datastore.
func (p *Plan) mounts(datastore Datastore) bool {
	return slices.ContainsFunc(slices.Concat(p.Nodes, p.LeftOut), func(node Node) bool {
		return node.Inventory != nil && slices.ContainsFunc(node.Inventory.Hosts, func(host Host) bool {
			return host.Path == node.VM.Host && slices.Contains(host.Datastores, datastore.URL)
		})
	})
}
