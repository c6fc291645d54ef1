package bootstrap

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// nodeIPs chooses a VM's node IPs, one for each IP family in order. It never
// guesses: where not exactly one address is left it returns a finding instead.
func (c *planner) nodeIPs(vm *VM) ([]netip.Addr, Findings) {
	pins := c.override(vm).IPs
	var chosen []netip.Addr
	for _, family := range c.Network.Families() {
		address, findings := c.nodeIP(vm, family, pins)
		if len(findings) > 0 {
			return nil, findings
		}
		chosen = append(chosen, address)
	}
	return chosen, nil
}

func (c *Cluster) nodeIP(vm *VM, family Family, pins []netip.Addr) (netip.Addr, Findings) {
	usable := usableAddresses(vm, family)
	for _, pin := range pins {
		if FamilyOf(pin) != family {
			continue
		}
		if slices.ContainsFunc(usable, func(c candidate) bool { return c.IP == pin }) {
			return pin, nil
		}
		return netip.Addr{}, Findings{checks.AddressMissing.Finding(vm.Name,
			fmt.Sprintf("does not have the address %s that nodes pins; VMware Tools reports %s", pin, describe(usable)),
			"correct the VM's entry under nodes in cluster.yaml, or give the VM that address")}
	}

	left := c.candidates(usable)
	switch len(left) {
	case 1:
		return left[0].IP, nil
	case 0:
		return netip.Addr{}, c.addressMissing(vm, family, usable)
	}
	return netip.Addr{}, c.addressAmbiguous(vm, left)
}

// candidates narrows a VM's addresses of one family to those that could be its node IP.
func (c *Cluster) candidates(usable []candidate) []candidate {
	network := c.Network
	left := lists.Filter(without(usable, network.ExcludeSubnets), func(a candidate) bool {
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
	left = keepIfAny(left, func(a candidate) bool { return !a.isHostRoute() || !inAny(clusterRanges, a.IP) })

	endpoint := c.ControlPlane.Address()
	return distinct(keepIfAny(left, func(a candidate) bool {
		return a.IP != endpoint || !c.ControlPlane.KubeVIP && a.isOwnAddress(usable)
	}))
}

// distinct keeps each address once: Tools reports that of a bond or bridge on every NIC below it.
func distinct(candidates []candidate) []candidate {
	var kept []candidate
	for _, c := range candidates {
		if !slices.ContainsFunc(kept, func(other candidate) bool { return other.IP == c.IP }) {
			kept = append(kept, c)
		}
	}
	return kept
}

// isHostRoute reports whether the address was added without a subnet, as virtual addresses are.
func (c candidate) isHostRoute() bool { return c.Bits == 0 || c.Bits == c.IP.BitLen() }

// isOwnAddress tells a VM's own address from a virtual one, which always shares its NIC or subnet with another.
func (c candidate) isOwnAddress(usable []candidate) bool {
	return !c.isHostRoute() && !slices.ContainsFunc(usable, func(other candidate) bool {
		return other.IP != c.IP && !other.isHostRoute() && (other.nic == c.nic || other.Subnet().Contains(c.IP))
	})
}

// keepIfAny keeps the wanted candidates, or all of them where none is wanted.
func keepIfAny(candidates []candidate, wanted func(candidate) bool) []candidate {
	if kept := lists.Filter(candidates, wanted); len(kept) > 0 {
		return kept
	}
	return candidates
}

func (c *Cluster) addressMissing(vm *VM, family Family, usable []candidate) Findings {
	familyName := map[Family]string{IPv4: "IPv4", IPv6: "IPv6"}[family]
	if len(usable) == 0 {
		return Findings{checks.AddressMissing.Finding(vm.Name,
			fmt.Sprintf("has no global %s address on a virtual NIC, as far as VMware Tools reports", familyName),
			"give the VM such an address, or set network.serviceSubnets to the IP families that the VMs have; "+
				"if container interfaces crowd the NIC out of the 16 that Tools reports, set exclude-nics in /etc/vmware-tools/tools.conf")}
	}
	rule := "outside network.excludeSubnets and network.externalSubnets"
	if len(c.Network.NodeSubnets) > 0 {
		rule = fmt.Sprintf("in network.nodeSubnets %v", c.Network.NodeSubnets)
	} else if c.Network.NodeNetwork != "" {
		rule = fmt.Sprintf("on network.nodeNetwork %q", c.Network.NodeNetwork)
	}
	return Findings{checks.AddressMissing.Finding(vm.Name,
		fmt.Sprintf("has no usable %s address %s; VMware Tools reports %s", familyName, rule, describe(usable)),
		"correct the network section of cluster.yaml, or give the VM an address that it allows")}
}

func (c *Cluster) addressAmbiguous(vm *VM, left []candidate) Findings {
	likely := left[0]
	for _, a := range left {
		if a.Subnet().Contains(c.ControlPlane.Address()) {
			likely = a
			break
		}
	}
	fix := fmt.Sprintf("pin one in cluster.yaml, for example nodes: [{vm: %q, ips: [%q]}], or list the others in network.excludeSubnets",
		vm.Name, likely.IP)
	if len(matching(left, []netip.Prefix{likely.Subnet()}, "")) == 1 {
		fix = fmt.Sprintf("set network.nodeSubnets in cluster.yaml, for example [%s]", likely.Subnet())
	}
	return Findings{checks.AddressAmbiguous.Finding(vm.Name,
		fmt.Sprintf("has %d addresses that could be its node IP: %s", len(left), describe(left)), fix)}
}

func describe(candidates []candidate) string {
	if len(candidates) == 0 {
		return "none of that family"
	}
	return lists.Join(candidates, ", ")
}
