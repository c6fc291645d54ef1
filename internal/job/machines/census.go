package machines

import (
	"cmp"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// census says which pool each VM in the cluster's folders counts toward.
type census struct {
	// pools follows the order of cluster.yaml.
	pools []members
	// poolless holds this cluster's VMs that no pool matches.
	poolless []*bootstrap.VM
	// halfMade holds the VMs of a pool whose clone has not ended. They do not count, and a run that wants one waits for it.
	halfMade []*bootstrap.VM
	// names holds those of all the other VMs and templates.
	names sets.Set[string]
}

// members is a pool with its VMs, the lowest number first. Those without a number come last.
type members struct {
	*bootstrap.Pool
	vms []*bootstrap.VM
}

// takeCensus is given the names of this cluster's VMs that come from a content library and still lack their mark.
func takeCensus(cluster *bootstrap.Cluster, topology *bootstrap.Topology, unmarked map[string]string) census {
	c := census{names: sets.New[string]()}
	poolOf, vmsOf := cluster.PoolFinder(), map[*bootstrap.Pool][]*bootstrap.VM{}
	for _, inventory := range topology.VCenters {
		for i := range inventory.VMs {
			vm := &inventory.VMs[i]
			pool := poolOf(vm.Name)
			switch {
			case vm.Template || vm.Placeholder:
			case pool != nil && (isHalfMade(vm) || unmarked[vm.Name] != ""):
				c.halfMade = append(c.halfMade, vm)
				continue
			case pool != nil:
				vmsOf[pool] = append(vmsOf[pool], vm)
			case cluster.Made(vm):
				c.poolless = append(c.poolless, vm)
			}
			c.names.Insert(vm.Name)
		}
	}
	for i := range cluster.Pools {
		pool := &cluster.Pools[i]
		rank := func(vm *bootstrap.VM) int { return cmp.Or(pool.MachineNumber(vm.Name), math.MaxInt) }
		slices.SortStableFunc(vmsOf[pool], func(a, b *bootstrap.VM) int { return cmp.Compare(rank(a), rank(b)) })
		c.pools = append(c.pools, members{pool, vmsOf[pool]})
	}
	return c
}

// isHalfMade tells a clone under way from a VM that has no UUID because vCenter cannot reach it.
func isHalfMade(vm *bootstrap.VM) bool {
	return vm.UUID == "" && (vm.Connection == "" || vm.Connection == bootstrap.Connected)
}

// takenNames holds the names that no new VM can have.
func (c census) takenNames(site *vcenter.Site) sets.Set[string] {
	inFolder := sets.New(site.Taken...)
	for _, vm := range c.halfMade {
		inFolder.Delete(vm.Name)
	}
	return inFolder.Union(c.names)
}

// isOnlyControlPlane counts no VM that has yet to be seen running.
func (c census) isOnlyControlPlane(cluster *bootstrap.Cluster, vm *bootstrap.VM) bool {
	var controlPlanes []*bootstrap.VM
	for _, pool := range c.pools {
		if pool.Role == bootstrap.RoleControlPlane {
			controlPlanes = append(controlPlanes, pool.vms...)
		}
	}
	return slices.Contains(controlPlanes, vm) && len(slices.DeleteFunc(controlPlanes, cluster.Unfinished)) == 1
}

// count is how many VMs the pool is to have.
func (m members) count() int {
	if m.Machines == nil {
		return len(m.vms)
	}
	return *m.Machines.Count
}

func (m members) wanted() []*bootstrap.VM { return m.vms[:min(m.count(), len(m.vms))] }

func (m members) surplus() []*bootstrap.VM { return m.vms[len(m.wanted()):] }

func (m members) missing() int { return m.count() - len(m.wanted()) }
