package plancheck

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// flannelRoutes reports node IPs between which the built-in Flannel could not route.
func flannelRoutes(plan *bootstrap.Plan) bootstrap.Findings {
	if plan.Cluster.Network.Plugin != bootstrap.PluginFlannel {
		return nil
	}
	return slices.Concat(familiesOnTwoNICs(plan), hostGWAcrossSubnets(plan))
}

func familiesOnTwoNICs(plan *bootstrap.Plan) bootstrap.Findings {
	var split []string
	for _, node := range plan.Nodes {
		if len(node.IPs) < 2 {
			continue
		}
		first, second := nicOf(node.VM, node.IPs[0]), nicOf(node.VM, node.IPs[1])
		if first >= 0 && second >= 0 && first != second {
			split = append(split, node.VM.Name)
		}
	}
	if len(split) == 0 {
		return nil
	}
	return bootstrap.Findings{checks.PodNetworkUnroutable.Finding("network.plugin",
		"Flannel uses one NIC for both IP families, and the two node IPs are on different NICs of "+term.List(split),
		"set network.nodeSubnets to the subnets of one port group, or use another pod network under manifests")}
}

// nicOf returns the index of the virtual NIC that has an address, or -1.
func nicOf(vm *bootstrap.VM, ip netip.Addr) int {
	return slices.IndexFunc(vm.NICs, func(nic bootstrap.NIC) bool {
		return nic.Virtual && slices.ContainsFunc(nic.Addresses, func(address bootstrap.Address) bool { return address.IP == ip })
	})
}

// hostGWAcrossSubnets goes by the prefix lengths that VMware Tools reports. A /32 or /128 says nothing about the link.
func hostGWAcrossSubnets(plan *bootstrap.Plan) bootstrap.Findings {
	if plan.Cluster.Network.Flannel.Backend != bootstrap.FlannelHostGW {
		return nil
	}
	judged := map[netip.Prefix]bool{}
	for _, node := range plan.Nodes {
		for _, ip := range node.IPs {
			address, _ := AddressOf(node.VM, ip)
			subnet := address.Subnet()
			if !subnet.IsValid() || subnet.IsSingleIP() || judged[subnet] {
				continue
			}
			judged[subnet] = true
			if outside := nodesOutside(plan, subnet); len(outside) > 0 {
				return bootstrap.Findings{checks.PodNetworkUnroutable.Finding("network.flannel.backend",
					fmt.Sprintf("host-gw makes each node the gateway to its pods, and %s, the subnet of %s, does not hold %s",
						subnet, node.VM.Name, term.List(outside)),
					"use the backend vxlan, which crosses routers")}
			}
		}
	}
	return nil
}

func nodesOutside(plan *bootstrap.Plan, subnet netip.Prefix) (outside []string) {
	for _, node := range plan.Nodes {
		for _, ip := range node.IPs {
			if ip.Is4() == subnet.Addr().Is4() && !subnet.Contains(ip) {
				outside = append(outside, fmt.Sprintf("%s (%s)", node.VM.Name, ip))
			}
		}
	}
	return outside
}
