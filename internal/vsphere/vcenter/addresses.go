package vcenter

import (
	"context"
	"net/netip"
	"slices"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// readAddressHolders adds to the other VMs those that hold a candidate's address on the same port group.
func (r *discovery) readAddressHolders(ctx context.Context) error {
	taken := map[bootstrap.NetworkAddress]bool{}
	for _, m := range r.candidates() {
		for _, held := range m.NetworkAddresses() {
			taken[held] = true
		}
	}
	nics := types.PropertySpec{Type: "VirtualMachine", PathSet: []string{nicsProperty}}
	neighbours, err := readEach(ctx, r.Session, r.neighbours(), nics, func(o object) *machine {
		return &machine{ref: o.ref(), VM: bootstrap.VM{NICs: nicsOf(o)}}
	})
	if err != nil {
		return err
	}
	var refs []ref
	for _, m := range neighbours {
		if slices.ContainsFunc(m.NetworkAddresses(), func(held bootstrap.NetworkAddress) bool { return taken[held] }) {
			refs = append(refs, m.ref)
		}
	}
	r.addressHolders, err = readEach(ctx, r.Session, refs, r.tree.machineProperties(r.options), r.tree.machineOf)
	return err
}

// neighbours lists the unread VMs that may hold a candidate's address: those on a candidate's port group whose first
// address is in a candidate's subnet, or may be another NIC's. Reading the NICs of every VM would double a discovery.
func (r *discovery) neighbours() []ref {
	known, candidate := map[ref]bool{}, map[ref]bool{}
	for _, m := range r.machines() {
		known[m.ref] = true
	}
	subnets := map[netip.Prefix]bool{}
	for _, m := range r.candidates() {
		candidate[m.ref] = true
		for _, nic := range m.NICs {
			for _, address := range nic.Addresses {
				subnets[address.Subnet()] = true
			}
		}
	}
	networks := map[ref]bool{}
	for _, seen := range r.identities {
		for _, network := range seen.networks {
			networks[network] = networks[network] || candidate[seen.ref]
		}
	}
	var found []ref
	for _, seen := range r.identities {
		attached := slices.ContainsFunc(seen.networks, func(network ref) bool { return networks[network] })
		if attached && !known[seen.ref] && seen.address.IsValid() && (len(seen.networks) > 1 || inAny(subnets, seen.address)) {
			found = append(found, seen.ref)
		}
	}
	return found
}

// inAny tries each prefix length, since there may be a subnet for each of thousands of nodes.
func inAny(subnets map[netip.Prefix]bool, address netip.Addr) bool {
	for bits := range address.BitLen() + 1 {
		if subnets[netip.PrefixFrom(address, bits).Masked()] {
			return true
		}
	}
	return false
}
