package bootstrap

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// AddressRules is how the cloud provider chooses a node's addresses: its ipFamily and its nodes section.
type AddressRules struct {
	Families []Family `json:"families"`
	// Subnets are tried in order, and before the network's name.
	InternalSubnets []netip.Prefix `json:"internalSubnets,omitempty"`
	InternalNetwork string         `json:"internalNetwork,omitempty"`
	ExcludeInternal []netip.Prefix `json:"excludeInternal,omitempty"`
	ExternalSubnets []netip.Prefix `json:"externalSubnets,omitempty"`
	ExternalNetwork string         `json:"externalNetwork,omitempty"`
	ExcludeExternal []netip.Prefix `json:"excludeExternal,omitempty"`
}

// Choose replays the cloud provider's choice for a VM. Each list has at most one
// address for each family; a family with none in either list fails the node.
func (r AddressRules) Choose(vm *VM) (internal, external []netip.Addr) {
	for _, family := range r.Families {
		usable := usableAddresses(vm, family)
		inside, outside := without(usable, r.ExcludeInternal), without(usable, r.ExcludeExternal)
		in := matching(inside, r.InternalSubnets, r.InternalNetwork)
		out := matching(outside, r.ExternalSubnets, r.ExternalNetwork)
		if len(in) == 0 && len(out) == 0 {
			// The provider's silent fallback, which hides a mistyped subnet.
			in, out = inside, outside
		}
		if len(in) > 0 {
			internal = append(internal, in[0].IP)
		}
		if len(out) > 0 {
			external = append(external, out[0].IP)
		}
	}
	return internal, external
}

// Chooser returns [AddressRules.Choose] for many VMs: its time does not grow with the number of pinned addresses.
func (r AddressRules) Chooser() func(vm *VM) (internal, external []netip.Addr) {
	index := indexSubnets(r.InternalSubnets)
	return func(vm *VM) (internal, external []netip.Addr) {
		narrowed := r
		narrowed.InternalSubnets = index.holding(vm)
		return narrowed.Choose(vm)
	}
}

// addressRules writes the rules under which the cloud provider selects each node's node IPs.
func (c *planner) addressRules(nodes []Node) AddressRules {
	excluded := slices.Clone(c.Network.ExcludeSubnets)
	endpoint := c.ControlPlane.Address()
	if endpoint.IsValid() && !slices.ContainsFunc(nodes, func(n Node) bool { return slices.Contains(n.IPs, endpoint) }) {
		excluded = append(excluded, hostPrefix(endpoint))
	}
	rules := AddressRules{
		Families:        c.Network.Families(),
		InternalSubnets: c.Network.NodeSubnets,
		InternalNetwork: c.Network.NodeNetwork,
		ExcludeInternal: excluded,
		ExternalSubnets: c.Network.ExternalSubnets,
		ExcludeExternal: excluded,
	}
	pins, keptSubnets := c.keptRules(nodes)
	nodes = slices.DeleteFunc(slices.Clone(nodes), Node.kept)
	if len(rules.InternalSubnets) == 0 && rules.InternalNetwork == "" {
		rules.InternalSubnets = sortedSubnets(append(keptSubnets, c.subnetsInUse(nodes)...))
	}

	// The provider takes the first of several matches, in an order that cloud-init
	// metadata and reboots change. So pin wherever the node IP is not the only one.
	index := indexSubnets(rules.InternalSubnets)
	for _, node := range nodes {
		pinned := c.override(node.VM).IPs
		for _, ip := range node.IPs {
			matches := matching(without(usableAddresses(node.VM, FamilyOf(ip)), excluded), index.holding(node.VM), rules.InternalNetwork)
			if len(matches) != 1 || matches[0].IP != ip || slices.Contains(pinned, ip) {
				pins = append(pins, hostPrefix(ip))
			}
		}
	}
	rules.InternalSubnets = slices.Concat(sortedSubnets(pins), rules.InternalSubnets)
	return rules
}

// subnetsInUse is the default for nodeSubnets, so that a NIC added later cannot change the provider's choice.
func (c *Cluster) subnetsInUse(nodes []Node) []netip.Prefix {
	var subnets []netip.Prefix
	for _, node := range nodes {
		for _, ip := range node.IPs {
			for _, usable := range usableAddresses(node.VM, FamilyOf(ip)) {
				if usable.IP == ip {
					subnets = append(subnets, usable.Subnet())
				}
			}
		}
	}
	return sortedSubnets(subnets)
}

func sortedSubnets(subnets []netip.Prefix) []netip.Prefix {
	slices.SortFunc(subnets, netip.Prefix.Compare)
	return slices.Compact(subnets)
}

// candidate is an address together with the NIC that carries it.
type candidate struct {
	Address
	nic *NIC
}

func (c candidate) String() string {
	if c.nic.Network == "" {
		return c.IP.String()
	}
	return c.IP.String() + " (" + c.nic.Network + ")"
}

// usableAddresses lists what the provider considers: global unicast addresses on virtual NICs.
func usableAddresses(vm *VM, family Family) []candidate {
	var usable []candidate
	for i := range vm.NICs {
		nic := &vm.NICs[i]
		for _, address := range nic.Addresses {
			repeated := slices.ContainsFunc(usable, func(c candidate) bool {
				return c.IP == address.IP && c.nic.Network == nic.Network
			})
			if nic.Virtual && address.IP.IsGlobalUnicast() && FamilyOf(address.IP) == family && !repeated {
				usable = append(usable, candidate{address, nic})
			}
		}
	}
	return usable
}

// matching returns the candidates in the first subnet that holds any, or else those on the network.
func matching(candidates []candidate, subnets []netip.Prefix, network string) []candidate {
	for _, subnet := range subnets {
		for _, c := range candidates {
			if subnet.Contains(c.IP) {
				return lists.Filter(candidates, func(c candidate) bool { return subnet.Contains(c.IP) })
			}
		}
	}
	return lists.Filter(candidates, func(c candidate) bool { return network != "" && strings.EqualFold(c.nic.Network, network) })
}

func without(candidates []candidate, subnets []netip.Prefix) []candidate {
	return lists.Filter(candidates, func(c candidate) bool { return !inAny(subnets, c.IP) })
}

func inAny(subnets []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(subnets, func(subnet netip.Prefix) bool { return subnet.Contains(address) })
}

func hostPrefix(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }
