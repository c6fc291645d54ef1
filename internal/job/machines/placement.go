package machines

import (
	"cmp"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// hostLoad counts the cluster's VMs on each ESXi host, by its path.
type hostLoad struct{ controlPlanes, all map[string]int }

func newHostLoad(w *Work) *hostLoad {
	load := &hostLoad{map[string]int{}, map[string]int{}}
	poolOf := w.facts.Cluster.PoolFinder()
	for _, vm := range w.staying {
		load.add(vm.Host, poolOf(vm.Name))
	}
	for _, vm := range w.New {
		load.add(vm.Host.Path, vm.Pool)
	}
	return load
}

func (l *hostLoad) add(host string, pool *bootstrap.Pool) {
	l.all[host]++
	if pool.Role == bootstrap.RoleControlPlane {
		l.controlPlanes[host]++
	}
}

// take chooses the host with the fewest of the cluster's VMs, and for a control plane first of all with the fewest other ones.
// A host is named with DRS too: a rule can hold only VMs that exist.
func (l *hostLoad) take(hosts []vcenter.PlaceHost, pool *bootstrap.Pool) vcenter.PlaceHost {
	host := slices.MinFunc(hosts, func(a, b vcenter.PlaceHost) int {
		var apart int
		if pool.Role == bootstrap.RoleControlPlane {
			apart = cmp.Compare(l.controlPlanes[a.Path], l.controlPlanes[b.Path])
		}
		return cmp.Or(apart, cmp.Compare(l.all[a.Path], l.all[b.Path]), cmp.Compare(a.Path, b.Path))
	})
	l.add(host.Path, pool)
	return host
}

// fitHosts returns the hosts of a place that can take a VM, and have each of its networks once.
func fitHosts(place vcenter.Place, machines *bootstrap.Machines) []vcenter.PlaceHost {
	return lists.Filter(place.Hosts, func(host vcenter.PlaceHost) bool {
		lacks := func(network bootstrap.MachineNetwork) bool { return len(host.Networks[network.Name]) != 1 }
		return host.Usable && !slices.ContainsFunc(machines.Networks, lacks)
	})
}
