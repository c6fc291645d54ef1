package machines

import (
	"fmt"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// addressBook hands out static addresses.
type addressBook struct {
	facts Facts
	// held is what a VM or a server has. reserved is kept for the endpoint, or for the VM that nodes names.
	held, reserved sets.Set[netip.Addr]
}

func newAddressBook(facts Facts) *addressBook {
	cluster := facts.Cluster
	b := &addressBook{facts: facts, held: sets.KeySet(facts.Site.Held), reserved: sets.New(facts.Reserved...)}
	b.reserved.Insert(cluster.ControlPlane.Address())
	if cluster.ControlPlane.KubeVIP {
		b.held.Insert(cluster.ControlPlane.Address())
	}
	for _, entry := range cluster.Nodes {
		b.reserved.Insert(entry.IPs...)
	}
	for i, server := range cluster.VCenters {
		literal, _ := netip.ParseAddr(server.Server) // a name is no address
		b.held.Insert(literal, server.Address)
		for _, vm := range facts.Topology.VCenters[i].VMs {
			for _, address := range vm.NetworkAddresses() {
				b.held.Insert(address.IP)
			}
		}
	}
	for _, pool := range cluster.Pools {
		if pool.Machines == nil {
			continue
		}
		for _, network := range pool.Machines.Networks {
			b.held.Insert(network.Gateway).Insert(network.DNS...)
		}
	}
	return b
}

// take returns a new VM's NICs, or else the network that has no address left.
func (b *addressBook) take(name string, pool *bootstrap.Pool) (nics []bootstrap.MarkedNIC, full *bootstrap.MachineNetwork) {
	preferred := b.preferred(name)
	for _, network := range pool.Machines.Networks {
		nic := bootstrap.MarkedNIC{Network: network.Name, Gateway: network.Gateway, DNS: network.DNS}
		if network.Addresses != "" {
			address := b.lowestFree(network)
			if i := slices.IndexFunc(preferred, func(ip netip.Addr) bool { return inRange(network, ip) }); i >= 0 {
				address = preferred[i]
				preferred = slices.Delete(preferred, i, i+1)
			}
			if !address.IsValid() {
				return nil, &network
			}
			b.held.Insert(address)
			nic.Address = netip.PrefixFrom(address, network.Prefix)
		}
		nics = append(nics, nic)
	}
	return nics, nil
}

// preferred lists the addresses that nodes pins for a VM, and then those of the VM that it replaces.
func (b *addressBook) preferred(name string) (addresses []netip.Addr) {
	cluster := b.facts.Cluster
	var inherited []netip.Addr
	if old := b.facts.Replace; old != nil && old.Name == name {
		for _, nic := range old.Mark.NICs {
			inherited = append(inherited, nic.Address.Addr())
		}
	}
	for _, entry := range cluster.Nodes {
		if entry.VM == name || entry.VM == cluster.MachineFolder()+"/"+name {
			addresses = append(addresses, entry.IPs...)
		}
	}
	addresses = slices.DeleteFunc(addresses, func(ip netip.Addr) bool { return b.held.Has(ip) && !slices.Contains(inherited, ip) })
	return append(addresses, inherited...)
}

// lowestFree is not valid if there is none.
func (b *addressBook) lowestFree(network bootstrap.MachineNetwork) netip.Addr {
	first, _ := network.Range()
	for ip := first; inRange(network, ip); ip = ip.Next() {
		if !b.held.Has(ip) && !b.reserved.Has(ip) && isHostAddress(netip.PrefixFrom(ip, network.Prefix)) {
			return ip
		}
	}
	return netip.Addr{}
}

func inRange(network bootstrap.MachineNetwork, ip netip.Addr) bool {
	first, last := network.Range()
	return ip.IsValid() && first.IsValid() && first.Compare(ip) <= 0 && ip.Compare(last) <= 0
}

// isHostAddress is false for a subnet's own address, and for its broadcast address.
func isHostAddress(address netip.Prefix) bool {
	ip := address.Addr()
	if address.Bits() >= ip.BitLen()-1 {
		return true
	}
	return ip != address.Masked().Addr() && (ip.Is6() || address.Contains(ip.Next()))
}

func exhausted(pool *bootstrap.Pool, network bootstrap.MachineNetwork, left []string) bootstrap.Finding {
	return checks.AddressPoolExhausted.Finding(pool.Name,
		fmt.Sprintf("the range %s on %s has no address left for %s, apart from those of VMs, the endpoint, gateways and name servers",
			network.Addresses, network.Name, term.List(left)),
		"widen the range under the pool's machines.networks, or lower its count")
}

// checkEndpointHeld only warns, since a load balancer that vCenter does not know may have the address.
func (w *Work) checkEndpointHeld(addresses *addressBook) {
	cluster := w.facts.Cluster
	endpoint, first := cluster.ControlPlane.Address(), slices.IndexFunc(w.New, NewVM.IsControlPlane)
	if first < 0 || slices.ContainsFunc(w.staying, w.isControlPlane) || addresses.held.Has(endpoint) {
		return
	}
	vm := w.New[first]
	if slices.ContainsFunc(vm.Pool.Machines.Networks, func(network bootstrap.MachineNetwork) bool { return inRange(network, endpoint) }) {
		w.Findings = append(w.Findings, checks.EndpointUnheld.Finding(endpoint.String(),
			"is the endpoint, and no VM will have it, so the cluster starts only if a load balancer answers there",
			fmt.Sprintf("set controlPlane.kubeVIP; or, for one control plane, add `nodes: [{vm: %s, ips: [%s]}]`", vm.Name, endpoint)))
	}
}
