package bootstrap

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

func (v *validator) validateNetwork() {
	network := &v.Network
	v.validateSubnets("network.nodeSubnets", network.NodeSubnets)
	v.validateSubnets("network.externalSubnets", network.ExternalSubnets)
	v.validateSubnets("network.excludeSubnets", network.ExcludeSubnets)
	v.validateSubnets("network.podSubnets", network.PodSubnets)
	v.validateSubnets("network.serviceSubnets", network.ServiceSubnets)

	if len(network.NodeSubnets) > 0 && network.NodeNetwork != "" {
		v.reject("network.nodeNetwork", "is set beside nodeSubnets", "keep one of the two; subnets are the safer rule")
	}
	families := network.Families()
	if len(families) > 2 || len(families) == 2 && families[0] == families[1] {
		v.reject("network.serviceSubnets", "has two subnets of one IP family", "keep one IPv4 subnet, one IPv6 subnet, or one of each")
		return
	}
	if v.hasProblem("network.serviceSubnets") {
		return // the families are not known
	}
	if pods := familiesOf(network.PodSubnets); len(pods) > 0 && !slices.Equal(pods, families) {
		v.reject("network.podSubnets",
			fmt.Sprintf("has the IP families %v, but the service subnets %v have %v", pods, network.Services(), families),
			"give podSubnets and serviceSubnets the same families in the same order")
	}
	for _, family := range families {
		if len(network.NodeSubnets) > 0 && !slices.Contains(familiesOf(network.NodeSubnets), family) {
			v.reject("network.nodeSubnets",
				fmt.Sprintf("has no %s subnet, although the service subnets %v need that family on every node", family, network.Services()),
				"add one, or set network.serviceSubnets to the families that the nodes have")
		}
	}
}

// validateSubnets also masks each subnet, since people often write an address with its prefix length.
func (v *validator) validateSubnets(field string, subnets []netip.Prefix) {
	for i, subnet := range subnets {
		subnets[i] = subnet.Masked()
		if subnet.Addr().Is4In6() {
			v.reject(fmt.Sprintf("%s[%d]", field, i), "is an IPv4 subnet in IPv6 form", "write it like 192.0.2.0/24")
		}
	}
}

func familiesOf(subnets []netip.Prefix) []Family {
	return lists.Map(subnets, func(subnet netip.Prefix) Family { return FamilyOf(subnet.Addr()) })
}

func (v *validator) validatePins(field string, pins []netip.Addr) {
	for i, pin := range pins {
		switch field := fmt.Sprintf("%s[%d]", field, i); {
		case !pin.IsGlobalUnicast() || pin.Zone() != "" || pin.Is4In6():
			v.reject(field, pin.String()+" cannot be a node IP", "use a global unicast address of the VM")
		case !slices.Contains(v.Network.Families(), FamilyOf(pin)):
			v.reject(field, pin.String()+" is of an IP family that the cluster does not use",
				"remove it, or add that family to network.serviceSubnets")
		case slices.ContainsFunc(pins[:i], func(other netip.Addr) bool { return FamilyOf(other) == FamilyOf(pin) }):
			v.reject(field, "is a second address of its IP family", "keep one address for each family")
		case inAny(v.Network.ExcludeSubnets, pin):
			v.reject(field, pin.String()+" lies in network.excludeSubnets", "pin another address, or narrow the exclusion")
		}
	}
}
