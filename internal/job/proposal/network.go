package proposal

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
)

// subnetUse is a subnet's port group, and the VMs that have an address in it.
type subnetUse struct {
	network string
	vms     map[*bootstrap.VM]bool
}

// The subnets for pods, in order of preference.
var (
	ipv4PodSubnets = []string{"10.244.0.0/16", "172.30.0.0/16", "100.72.0.0/16"}
	ipv6PodSubnets = []string{"fd00:10:244::/56", "fd44:10:244::/56"}
)

func (d *draft) network() {
	ipv4, ipv6 := d.subnets(bootstrap.IPv4), d.subnets(bootstrap.IPv6)
	seen, pods := ipv4, ipv4PodSubnets
	if len(ipv4) == 0 && len(ipv6) > 0 {
		seen, pods = ipv6, ipv6PodSubnets
	}

	d.line("network:")
	if chosen, sure := nodeSubnets(seen); sure {
		d.line("  nodeSubnets: %s", list(chosen))
	} else {
		d.needed("  ", "network.nodeSubnets", "the subnets of the node IPs, since some VMs are in several")
		for _, subnet := range slices.SortedFunc(maps.Keys(seen), netip.Prefix.Compare) {
			d.line("  #   %s, on %s of the port group %s", subnet, term.Count(len(seen[subnet].vms), "VM"), toyaml.Scalar(seen[subnet].network))
		}
		d.line("  nodeSubnets: []")
	}
	d.podNetwork(freeSubnet(slices.Collect(maps.Keys(seen)), pods))
	switch {
	case len(ipv6) > 0 && len(ipv4) == 0:
		d.line("  # The VMs have only IPv6 addresses, and this key sets the nodes' IP families.")
		d.line("  serviceSubnets: %s", list([]string{"fd00:10:96::/112"}))
	case len(ipv6) > 0:
		d.line("  # VMs have IPv6 addresses too. For dual stack, give each list here a subnet of both families.")
		d.line("  # serviceSubnets: %s", list([]string{"10.96.0.0/12", "fd00:10:96::/112"}))
	}
}

func (d *draft) podNetwork(subnet string) {
	d.line("  # The pod network. For another one, remove this key and list its files under manifests.")
	d.line("  plugin: %s", bootstrap.PluginFlannel)
	d.line("  # It can never change, and must overlap nothing that the cluster has to reach.")
	d.line("  podSubnets: %s", list([]string{subnet}))
}

// freeSubnet returns the first choice that overlaps none that is taken. If all do, check says so of the first.
func freeSubnet(taken []netip.Prefix, choices []string) string {
	free := slices.IndexFunc(choices, func(choice string) bool { return !slices.ContainsFunc(taken, netip.MustParsePrefix(choice).Overlaps) })
	return choices[max(free, 0)]
}

// subnets leaves out addresses without a subnet of their own, as virtual ones are.
func (d *draft) subnets(family bootstrap.Family) map[netip.Prefix]subnetUse {
	seen := map[netip.Prefix]subnetUse{}
	for _, vm := range d.vms {
		for _, nic := range vm.NICs {
			for _, address := range nic.Addresses {
				subnet, err := address.IP.Prefix(address.Bits)
				usable := nic.Virtual && address.IP.IsGlobalUnicast() && bootstrap.FamilyOf(address.IP) == family
				if err != nil || !usable || address.Bits == 0 || subnet.IsSingleIP() {
					continue
				}
				if _, known := seen[subnet]; !known {
					seen[subnet] = subnetUse{nic.Network, map[*bootstrap.VM]bool{}}
				}
				seen[subnet].vms[vm] = true
			}
		}
	}
	return seen
}

// nodeSubnets returns the subnets that are some VM's only one. It is sure if each VM is in exactly one of them.
func nodeSubnets(seen map[netip.Prefix]subnetUse) (chosen []string, sure bool) {
	offered, covered := map[*bootstrap.VM]int{}, map[*bootstrap.VM]int{}
	for _, use := range seen {
		for vm := range use.vms {
			offered[vm]++
		}
	}
	for _, subnet := range slices.SortedFunc(maps.Keys(seen), netip.Prefix.Compare) {
		vms := slices.Collect(maps.Keys(seen[subnet].vms))
		if slices.ContainsFunc(vms, func(vm *bootstrap.VM) bool { return offered[vm] == 1 }) {
			chosen = append(chosen, subnet.String())
			for _, vm := range vms {
				covered[vm]++
			}
		}
	}
	for vm := range offered {
		if covered[vm] != 1 {
			return nil, false
		}
	}
	return chosen, true
}
