package bootstrap

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// KnownNode is what a running cluster or an earlier bundle knows of a node. It stands in for what VMware Tools would report.
type KnownNode struct {
	Name string       `json:"name"`
	IPs  []netip.Addr `json:"ips"`
	// Subnets are those of its addresses.
	Subnets []netip.Prefix `json:"subnets,omitempty"`
	// Rules are the cloud provider's internal subnets that hold one of its addresses, in their order.
	Rules []netip.Prefix `json:"rules,omitempty"`
}

// Down reports whether vCenter has no current word from the guest: the VM is off, suspended or unreachable, or its Tools are silent.
func (vm *VM) Down() bool { return len(checkGuestInfo(vm)) > 0 }

// WithKnown returns a copy in which each VM that is down has its LastKnown, if it had none
// and known has its UUID in lower case. Subnets and rules that hold none of its addresses are dropped.
func (t *Topology) WithKnown(known map[string]KnownNode) *Topology {
	filled := *t
	filled.VCenters = slices.Clone(t.VCenters)
	for i := range filled.VCenters {
		vms := slices.Clone(t.VCenters[i].VMs)
		for j, vm := range vms {
			if node, found := known[strings.ToLower(vm.UUID)]; found && vm.LastKnown == nil && vm.Down() {
				node.Subnets, node.Rules = holding(node.Subnets, node.IPs...), holding(node.Rules, node.IPs...)
				vms[j].LastKnown = &node
			}
		}
		filled.VCenters[i].VMs = vms
	}
	return &filled
}

func holding(subnets []netip.Prefix, ips ...netip.Addr) []netip.Prefix {
	return lists.Filter(subnets, func(subnet netip.Prefix) bool { return slices.ContainsFunc(ips, subnet.Contains) })
}

// kept reports whether the node goes by its VM's LastKnown.
func (n Node) kept() bool { return n.VM.LastKnown != nil && n.VM.Down() }

// Subnets returns those of the node's IPs, as far as their length is known.
func (n Node) Subnets() []netip.Prefix {
	if n.kept() {
		return holding(n.VM.LastKnown.Subnets, n.IPs...)
	}
	var subnets []netip.Prefix
	for _, nic := range n.VM.NICs {
		for _, address := range nic.Addresses {
			if subnet, err := address.IP.Prefix(address.Bits); err == nil && address.Bits > 0 && slices.Contains(n.IPs, address.IP) {
				subnets = append(subnets, subnet)
			}
		}
	}
	return subnets
}

// keptRules returns what the nodes that are down had in the cloud provider's rules: their pins, and the subnets that they used.
// Where the rules did not select an address, or may no longer, it is pinned, since nothing shows what other addresses the VM has.
func (c *planner) keptRules(nodes []Node) (pins, subnets []netip.Prefix) {
	network := c.Network
	for _, node := range lists.Filter(nodes, Node.kept) {
		for _, ip := range node.IPs {
			held := holding(node.VM.LastKnown.Rules, ip)
			pinned := len(held) == 0 || len(held) > 1 && held[0].IsSingleIP()
			if len(network.NodeSubnets) > 0 {
				pinned = pinned || !inAny(network.NodeSubnets, ip)
			} else if network.NodeNetwork != "" {
				pinned = len(held) > 0 // under a network's name, the subnets are pins and nothing else
			}
			pinned = pinned || slices.Contains(c.override(node.VM).IPs, ip)
			if pinned {
				pins = append(pins, hostPrefix(ip))
			}
			if len(held) == 0 {
				held = []netip.Prefix{hostPrefix(ip)} // or the next plan would take the pin for its subnet
			} else if pinned && held[0].IsSingleIP() {
				held = held[1:]
			}
			subnets = append(subnets, held...)
		}
	}
	return pins, subnets
}
