package machines

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// NotOurs is the finding for a VM that [bootstrap.Cluster.Made] refuses. undone says what is not done to it, as in "destroyed".
func NotOurs(cluster *bootstrap.Cluster, vm *bootstrap.VM, undone, fix string) bootstrap.Finding {
	var why string
	switch mark := vm.Mark; {
	case !cluster.HasMachines():
		why = "cluster.yaml has no machines"
	case mark == nil && vm.Connection != "" && vm.Connection != bootstrap.Connected:
		why, fix = fmt.Sprintf("it is %s in vCenter, and shows no mark of this tool", vm.Connection), "reconnect its host or datastore"
	case mark == nil:
		why = "this tool did not make it"
	case mark.Version > bootstrap.MarkVersion:
		why, fix = "a later release of this tool made it", "use that release"
	case !strings.EqualFold(mark.InstanceUUID, vm.InstanceUUID):
		why = "it is a copy of a VM that this tool made"
	default:
		why = fmt.Sprintf("it was made for the cluster %.100q at %.100q", mark.Cluster, mark.Endpoint)
		fix = "use a cluster.yaml with that name and endpoint; or " + fix
	}
	return checks.VMNotOurs.Finding(vm.Name, fmt.Sprintf("the VM %s is not %s, since %s", vm.Path, undone, why), fix)
}

// NoMachines refuses a command that changes VMs, for a cluster.yaml that does not allow that.
func NoMachines(subject string) bootstrap.Finding {
	return checks.VMNotOurs.Finding(subject, "no pool of cluster.yaml has machines, so this tool changes no VM",
		"take nodes out with `kubeadm-vsphere remove`, and destroy their VMs with whatever made them")
}

// NoVM refuses to destroy the VM of a node that has none in the cluster's folders.
func NoVM(node string) bootstrap.Finding {
	return checks.VMNotOurs.Finding(node, "has no VM of that name in the cluster's folders, so there is none that this tool may destroy",
		"give a name that `kubeadm-vsphere status` shows; if the VM is elsewhere or gone, leave out --destroy")
}

// strays lists the cluster's own VMs that lie outside its folders, where nothing is changed.
func strays(topology *bootstrap.Topology, site *vcenter.Site) []string {
	inside := sets.New(lists.Map(topology.VCenters[0].VMs, func(vm bootstrap.VM) string { return vm.Path })...)
	return slices.DeleteFunc(slices.Clone(site.Made), inside.Has)
}

func leftOutside(paths []string) bootstrap.Findings {
	return lists.Map(paths, func(path string) bootstrap.Finding {
		return checks.Drift.Finding(path, "was made for this cluster, and is left as it is, since it lies outside the cluster's folders",
			"correct vcenters[].folders or move it back; if it has been removed from the cluster, delete it in vCenter")
	})
}

// strangerBeyondCount is an error only where the VM would have to go.
func strangerBeyondCount(cluster *bootstrap.Cluster, pool members, vm *bootstrap.VM, prune bool) bootstrap.Finding {
	finding := NotOurs(cluster, vm, "destroyed",
		"raise the count, or run `kubeadm-vsphere remove` for its node and take the VM out of the cluster's folders yourself")
	finding.Message = fmt.Sprintf("pool %s has %s and a count of %d; %s",
		pool.Name, term.Count(len(pool.vms), "VM"), pool.count(), finding.Message)
	if !prune {
		finding.Severity = bootstrap.SeverityWarning
	}
	return finding
}

// VMOf finds a node's VM in the cluster's folders by the node's name, or returns nil. A VM of this cluster's comes first.
func VMOf(cluster *bootstrap.Cluster, topology *bootstrap.Topology, node string) (found *bootstrap.VM) {
	renamed := map[string]string{}
	for _, entry := range cluster.Nodes {
		renamed[entry.VM] = entry.Name
	}
	for _, inventory := range topology.VCenters {
		for i := range inventory.VMs {
			vm := &inventory.VMs[i]
			named := renamed[vm.Path] == node || renamed[vm.Name] == node || strings.EqualFold(vm.Name, node) || strings.EqualFold(vm.Hostname, node)
			if named && !vm.Template && !vm.Placeholder && !isHalfMade(vm) && (found == nil || !cluster.Made(found) && cluster.Made(vm)) {
				found = vm
			}
		}
	}
	return found
}
