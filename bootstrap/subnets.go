package bootstrap

import (
	"net/netip"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// subnetIndex finds the few subnets of a long list that matter to one VM. The list has one for each pinned address.
type subnetIndex struct {
	subnets  []netip.Prefix
	position map[netip.Prefix]int
	lengths  []int
}

func indexSubnets(subnets []netip.Prefix) subnetIndex {
	index := subnetIndex{subnets: subnets, position: map[netip.Prefix]int{}}
	for i, subnet := range slices.Backward(subnets) {
		index.position[subnet.Masked()] = i
		index.lengths = lists.Union(index.lengths, subnet.Bits())
	}
	return index
}

// holding lists, in their order, the subnets that hold an address of the VM.
func (s subnetIndex) holding(vm *VM) []netip.Prefix {
	var positions []int
	for _, address := range lists.FlatMap(vm.NICs, func(nic NIC) []Address { return nic.Addresses }) {
		for _, length := range s.lengths {
			subnet, err := address.IP.Prefix(length)
			if i, listed := s.position[subnet]; err == nil && listed {
				positions = append(positions, i)
			}
		}
	}
	return lists.Map(lists.SortedSet(positions), func(i int) netip.Prefix { return s.subnets[i] })
}
