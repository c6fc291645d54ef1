package machines

import (
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// leases guesses what a DHCP server will hand out, well enough for a forecast's plan to give each VM a node IP.
type leases struct {
	cluster *bootstrap.Cluster
	subnets map[networkFamily]netip.Prefix
	used    sets.Set[netip.Addr]
	// last is the latest guess in each subnet.
	last map[netip.Prefix]netip.Addr
}

type networkFamily struct {
	network string
	family  bootstrap.Family
}

// benchmarking holds ranges that no real network has (RFC 2544 and RFC 5180).
var benchmarking = map[bootstrap.Family]netip.Prefix{
	bootstrap.IPv4: netip.MustParsePrefix("198.18.0.0/15"),
	bootstrap.IPv6: netip.MustParsePrefix("2001:2::/48"),
}

// newLeases learns each port group's subnet from the VMs on it.
func newLeases(cluster *bootstrap.Cluster, vms []bootstrap.VM) *leases {
	l := &leases{
		cluster: cluster, subnets: map[networkFamily]netip.Prefix{}, last: map[netip.Prefix]netip.Addr{},
		used: sets.New(cluster.ControlPlane.Address()),
	}
	for _, vm := range vms {
		for _, nic := range vm.NICs {
			for _, address := range nic.Addresses {
				l.used.Insert(address.IP)
				if nic.Virtual && address.IP.IsGlobalUnicast() && !address.Subnet().IsSingleIP() {
					l.subnets[networkFamily{nic.Network, bootstrap.FamilyOf(address.IP)}] = address.Subnet()
				}
			}
		}
	}
	return l
}

// guess gives each NIC without an address one of each of the cluster's IP families, and returns them.
func (l *leases) guess(vm *bootstrap.VM) (guessed []netip.Addr) {
	for i := range vm.NICs {
		nic := &vm.NICs[i]
		if len(nic.Addresses) > 0 {
			continue
		}
		for _, family := range l.cluster.Network.Families() {
			subnet := l.subnet(vm, networkFamily{nic.Network, family})
			ip := l.next(subnet)
			nic.Addresses, guessed = append(nic.Addresses, bootstrap.Address{IP: ip, Bits: subnet.Bits()}), append(guessed, ip)
		}
	}
	return guessed
}

// subnet takes an unknown port group for that of the node IPs, unless another is known to be that.
func (l *leases) subnet(vm *bootstrap.VM, of networkFamily) netip.Prefix {
	if subnet, known := l.subnets[of]; known {
		return subnet
	}
	for _, subnet := range l.cluster.Network.NodeSubnets {
		onOtherNIC := slices.ContainsFunc(vm.NICs, func(nic bootstrap.NIC) bool {
			return l.subnets[networkFamily{nic.Network, of.family}].Overlaps(subnet)
		})
		if bootstrap.FamilyOf(subnet.Addr()) == of.family && !onOtherNIC {
			l.subnets[of] = subnet
			return subnet
		}
	}
	return benchmarking[of.family]
}

func (l *leases) next(subnet netip.Prefix) netip.Addr {
	ip, begun := l.last[subnet]
	if !begun {
		ip = subnet.Masked().Addr().Next() // the first is mostly the gateway's
	}
	for ip = ip.Next(); l.used.Has(ip); {
		ip = ip.Next()
	}
	l.last[subnet] = ip
	l.used.Insert(ip)
	return ip
}
