package bundle

import (
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// ForNode returns all that [Open] needs on one node of the plan that the bundle was built from.
// A worker's part names no other worker, so it does not grow with the cluster.
func (b *Bundle) ForNode(plan *bootstrap.Plan, node bootstrap.Node) map[string][]byte {
	files := map[string][]byte{}
	for path, content := range b.Files {
		if owner := nodeOf(path); owner == "" || owner == node.Name {
			files[path] = content
		}
	}
	delete(files, readmeFile) // it lists every node
	if !node.IsControlPlane() {
		files[topologyFile], _ = withoutOtherWorkers(plan, node).Marshal() // Build has encoded the whole
	}
	files[sumsFile] = sumsOf(files).encode()
	return files
}

func withoutOtherWorkers(plan *bootstrap.Plan, worker bootstrap.Node) *bootstrap.Topology {
	kept := []string{worker.VM.UUID}
	for _, members := range [][]bootstrap.Node{plan.Nodes, plan.LeftOut} {
		for _, member := range members {
			if member.IsControlPlane() {
				kept = append(kept, member.VM.UUID)
			}
		}
	}
	topology := *plan.Topology
	topology.VCenters = nil
	for _, inventory := range plan.Topology.VCenters {
		all := inventory.VMs
		inventory.VMs, inventory.Others = nil, nil
		for i := range all {
			if slices.Contains(kept, all[i].UUID) {
				inventory.VMs = append(inventory.VMs, all[i])
			}
		}
		topology.VCenters = append(topology.VCenters, inventory)
	}
	return &topology
}
