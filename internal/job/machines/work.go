// Package machines works out which VMs to make, start and destroy for the pools that have machines, and where.
package machines

import (
	"net/netip"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// Facts is all that the work is decided from.
type Facts struct {
	Cluster  *bootstrap.Cluster
	Topology *bootstrap.Topology
	Site     *vcenter.Site
	// Reserved holds addresses that vCenter may not know to be in use: the endpoint's, and those of nodes that are off.
	Reserved []netip.Addr
	// Prune says that the VMs beyond a pool's count are to go.
	Prune bool
	// Replace is a VM of the topology that is to be made anew, or nil. It must pass [CheckReplace].
	Replace *bootstrap.VM
}

// Work is what brings the VMs to cluster.yaml.
type Work struct {
	// New holds the VMs to make, and those that an earlier run has begun.
	New []NewVM
	// Stopped holds the VMs to power on.
	Stopped []*bootstrap.VM
	// Surplus holds this cluster's VMs that cluster.yaml no longer has, whether or not they are to go.
	Surplus []*bootstrap.VM
	Rules   []Rule
	// Findings has an error if the work cannot be done.
	Findings bootstrap.Findings
	// Unorderable repeats those errors that keep a VM from being made, and that it therefore does not help to ignore.
	Unorderable bootstrap.Findings

	facts Facts
	// staying holds the VMs of the pools that will still be there afterwards.
	staying []*bootstrap.VM
}

// NewVM is a VM that has yet to be seen running.
type NewVM struct {
	vcenter.Order
	Pool *bootstrap.Pool
	// Cloned is the VM, if an earlier run has got that far. The order then has only its name, its mark and its host.
	Cloned *bootstrap.VM
	// Begun says that an earlier run's clone of it has not ended, so that its addresses are not known for certain.
	Begun bool
}

// IsControlPlane reports whether the VM is to run the control plane.
func (n NewVM) IsControlPlane() bool { return n.Pool.Role == bootstrap.RoleControlPlane }

// Decide reads nothing and changes nothing.
func Decide(facts Facts) *Work {
	w := &Work{facts: facts}
	census := takeCensus(facts.Cluster, facts.Topology, facts.Site.Unmarked)
	w.Surplus, w.Findings = census.poolless, leftOutside(strays(facts.Topology, facts.Site))
	for _, pool := range census.pools {
		w.sortMembers(pool, census)
	}
	orders := newOrders(w)
	for _, pool := range census.pools {
		if pool.Machines != nil {
			orders.fill(pool, census)
		}
	}
	orders.reportUnneeded()
	w.checkEndpointHeld(orders.addresses)
	w.checkSpace()
	w.checkPrivileges()
	w.decideRules()
	return w
}

// sortMembers says what becomes of each VM that a pool has.
func (w *Work) sortMembers(pool members, census census) {
	cluster := w.facts.Cluster
	for _, vm := range pool.surplus() {
		switch {
		case !cluster.Made(vm):
			w.Findings = append(w.Findings, strangerBeyondCount(cluster, pool, vm, w.facts.Prune))
			w.staying = append(w.staying, vm)
		case !w.facts.Prune && !cluster.Unfinished(vm):
			w.Surplus, w.staying = append(w.Surplus, vm), append(w.staying, vm)
		default:
			w.Surplus = append(w.Surplus, vm)
		}
	}
	for _, vm := range pool.wanted() {
		if vm == w.facts.Replace {
			continue
		}
		if pool.Machines != nil && cluster.Unfinished(vm) {
			order := vcenter.Order{Name: vm.Name, Mark: *vm.Mark, Host: vcenter.Object{Path: vm.Host}}
			w.New = append(w.New, NewVM{Order: order, Pool: pool.Pool, Cloned: vm})
			continue
		}
		w.staying = append(w.staying, vm)
		if pool.Machines == nil || !cluster.Made(vm) {
			continue
		}
		w.Findings = append(w.Findings, census.checkOutdated(cluster, pool.Machines, vm)...)
		if vm.Power == bootstrap.PoweredOff && vm.Connection == bootstrap.Connected {
			w.Stopped = append(w.Stopped, vm)
		}
	}
}

// Replaced is the VM that is to be made anew, or nil.
func (w *Work) Replaced() *bootstrap.VM { return w.facts.Replace }

// IsNew reports whether a VM of that name is yet to be made, or to be seen running.
func (w *Work) IsNew(name string) bool {
	return slices.ContainsFunc(w.New, func(vm NewVM) bool { return vm.Name == name })
}

// StoppedControlPlanes returns the control planes among the VMs to power on.
func (w *Work) StoppedControlPlanes() []*bootstrap.VM {
	return lists.Filter(w.Stopped, w.isControlPlane)
}

func (w *Work) isControlPlane(vm *bootstrap.VM) bool {
	pool := w.facts.Cluster.PoolOf(vm.Name)
	return pool != nil && pool.Role == bootstrap.RoleControlPlane
}

// Takes reports whether a VM that is yet to be cloned would get one of these addresses.
func (w *Work) Takes(addresses []netip.Addr) bool {
	return slices.ContainsFunc(w.clones(), func(vm NewVM) bool {
		return slices.ContainsFunc(vm.Mark.NICs, func(nic bootstrap.MarkedNIC) bool { return slices.Contains(addresses, nic.Address.Addr()) })
	})
}

func (w *Work) clones() []NewVM {
	return lists.Filter(w.New, func(vm NewVM) bool { return vm.Cloned == nil })
}
