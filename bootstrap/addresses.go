package bootstrap

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// NodeIPs chooses a VM's node IPs, one for each IP family in order. It never
// guesses: where not exactly one address is left it returns a finding instead.
func (c *Cluster) NodeIPs(vm *VM) ([]netip.Addr, Findings) {
	pins := c.override(vm).IPs
	var chosen []netip.Addr
	for _, family := range c.Network.Families() {
		address, finding := c.nodeIP(vm, family, pins)
		if finding != nil {
			return nil, Findings{*finding}
		}
		chosen = append(chosen, address)
	}
	return chosen, nil
}

func (c *Cluster) nodeIP(vm *VM, family Family, pins []netip.Addr) (netip.Addr, *Finding) {
	offered := offeredAddresses(vm, family)
	for _, pin := range pins {
		if FamilyOf(pin) != family {
			continue
		}
		if slices.ContainsFunc(offered, func(c candidate) bool { return c.IP == pin }) {
			return pin, nil
		}
		return netip.Addr{}, failure("address-missing", vm.Name,
			fmt.Sprintf("does not have the address %s that nodes pins; VMware Tools reports %s", pin, describe(offered)),
			"correct the VM's entry under nodes in cluster.yaml, or give the VM that address")
	}

	left := c.candidates(offered)
	switch len(left) {
	case 1:
		return left[0].IP, nil
	case 0:
		return netip.Addr{}, c.addressMissing(vm, family, offered)
	}
	return netip.Addr{}, c.addressAmbiguous(vm, left)
}

// candidates narrows a VM's addresses of one family to those that could be its node IP.
func (c *Cluster) candidates(offered []candidate) []candidate {
	network := c.Network
	left := keep(without(offered, network.ExcludeSubnets), func(a candidate) bool {
		switch {
		case len(network.NodeSubnets) > 0:
			return inAny(network.NodeSubnets, a.IP)
		case network.NodeNetwork != "" && !strings.EqualFold(a.nic.Network, network.NodeNetwork):
			return false
		}
		return !inAny(network.ExternalSubnets, a.IP)
	})

	// Network addons put pod and service addresses on real NICs. A VM that has
	// nothing else keeps them, so that the overlap is reported as such.
	clusterRanges := slices.Concat(network.PodSubnets, network.Services())
	left = preferring(left, func(a candidate) bool { return !a.floating() || !inAny(clusterRanges, a.IP) })

	endpoint := c.ControlPlane.Address()
	return preferring(left, func(a candidate) bool {
		return a.IP != endpoint || !c.ControlPlane.KubeVIP && a.ownsItsNIC(offered)
	})
}

// floating reports whether the address was added without a subnet, as virtual addresses are.
func (c candidate) floating() bool { return c.Bits == 0 || c.Bits == c.IP.BitLen() }

// ownsItsNIC tells a VM's own address from a virtual one, which always sits beside another.
func (c candidate) ownsItsNIC(offered []candidate) bool {
	return !c.floating() && !slices.ContainsFunc(offered, func(other candidate) bool {
		return other.nic == c.nic && other.IP != c.IP && !other.floating()
	})
}

// preferring keeps the wanted candidates, or all of them where none is wanted.
func preferring(candidates []candidate, wanted func(candidate) bool) []candidate {
	if kept := keep(candidates, wanted); len(kept) > 0 {
		return kept
	}
	return candidates
}

func (c *Cluster) addressMissing(vm *VM, family Family, offered []candidate) *Finding {
	familyName := map[Family]string{IPv4: "IPv4", IPv6: "IPv6"}[family]
	if len(offered) == 0 {
		return failure("address-missing", vm.Name,
			fmt.Sprintf("has no global %s address on a virtual NIC, as far as VMware Tools reports", familyName),
			"give the VM such an address, or set network.serviceSubnets to the IP families that the VMs have; "+
				"if container interfaces crowd the NIC out of the 16 that Tools reports, set exclude-nics in /etc/vmware-tools/tools.conf")
	}
	rule := "outside network.excludeSubnets and network.externalSubnets"
	if len(c.Network.NodeSubnets) > 0 {
		rule = fmt.Sprintf("in network.nodeSubnets %v", c.Network.NodeSubnets)
	} else if c.Network.NodeNetwork != "" {
		rule = fmt.Sprintf("on network.nodeNetwork %q", c.Network.NodeNetwork)
	}
	return failure("address-missing", vm.Name,
		fmt.Sprintf("has no usable %s address %s; VMware Tools reports %s", familyName, rule, describe(offered)),
		"correct the network section of cluster.yaml, or give the VM an address that it allows")
}

func (c *Cluster) addressAmbiguous(vm *VM, left []candidate) *Finding {
	likely := left[0]
	for _, a := range left {
		if a.subnet().Contains(c.ControlPlane.Address()) {
			likely = a
			break
		}
	}
	fix := fmt.Sprintf("pin one in cluster.yaml, for example nodes: [{vm: %q, ips: [%q]}], or list the others in network.excludeSubnets", vm.Name, likely.IP)
	if len(matching(left, []netip.Prefix{likely.subnet()}, "")) == 1 {
		fix = fmt.Sprintf("set network.nodeSubnets in cluster.yaml, for example [%s]", likely.subnet())
	}
	return failure("address-ambiguous", vm.Name,
		fmt.Sprintf("has %d addresses that could be its node IP: %s", len(left), describe(left)), fix)
}

// subnet is the address's own subnet, or the address alone where that is not known.
func (a Address) subnet() netip.Prefix {
	if subnet, err := a.IP.Prefix(a.Bits); err == nil && a.Bits > 0 {
		return subnet
	}
	return hostPrefix(a.IP)
}

func describe(candidates []candidate) string {
	if len(candidates) == 0 {
		return "none of that family"
	}
	texts := make([]string, len(candidates))
	for i, c := range candidates {
		texts[i] = c.String()
	}
	return strings.Join(texts, ", ")
}

// addressRules writes the rules under which the cloud provider selects each node's node IPs.
func (c *Cluster) addressRules(nodes []Node) AddressRules {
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
	if len(rules.InternalSubnets) == 0 && rules.InternalNetwork == "" {
		rules.InternalSubnets = c.subnetsInUse(nodes)
	}

	// The provider takes the first of several matches, in an order that cloud-init
	// metadata and reboots change. So pin wherever the node IP is not the only one.
	var pins []netip.Prefix
	for _, node := range nodes {
		pinned := c.override(node.VM).IPs
		for _, ip := range node.IPs {
			matches := matching(without(offeredAddresses(node.VM, FamilyOf(ip)), excluded), rules.InternalSubnets, rules.InternalNetwork)
			if len(matches) != 1 || matches[0].IP != ip || slices.Contains(pinned, ip) {
				pins = append(pins, hostPrefix(ip))
			}
		}
	}
	rules.InternalSubnets = slices.Concat(sortedSubnets(pins), rules.InternalSubnets)
	return rules
}

// subnetsInUse stands in for nodeSubnets, so that a NIC added later cannot change the provider's choice.
func (c *Cluster) subnetsInUse(nodes []Node) []netip.Prefix {
	var subnets []netip.Prefix
	for _, node := range nodes {
		for _, ip := range node.IPs {
			for _, offered := range offeredAddresses(node.VM, FamilyOf(ip)) {
				if offered.IP == ip {
					subnets = append(subnets, offered.subnet())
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
