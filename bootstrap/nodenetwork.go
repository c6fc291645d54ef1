package bootstrap

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// blameNodeNetwork puts one finding in place of each VM's, if no member has an address on network.nodeNetwork.
func (c *planner) blameNodeNetwork(members []Node, findings Findings) Findings {
	wanted := c.Network.NodeNetwork
	if wanted == "" || len(c.Network.NodeSubnets) > 0 {
		return findings
	}
	var networks []string
	affected := map[string]bool{}
	for _, node := range members {
		usable := lists.FlatMap(c.Network.Families(), func(family Family) []candidate { return usableAddresses(node.VM, family) })
		for _, address := range usable {
			if strings.EqualFold(address.nic.Network, wanted) {
				return findings
			}
			networks = append(networks, address.nic.Network)
		}
		// A wrong pin, or no address at all, is a fault of that VM.
		affected[node.VM.Name] = len(usable) > 0 && len(c.override(node.VM).IPs) == 0
	}
	others := lists.Filter(findings, func(f Finding) bool { return f.Check != checks.AddressMissing.ID || !affected[f.Subject] })
	if len(others) == len(findings) {
		return findings
	}

	networks = slices.DeleteFunc(lists.SortedSet(networks), func(name string) bool { return name == "" })
	message := fmt.Sprintf("no VM of the pools has an address on network.nodeNetwork %q, so there is no node IP for %s",
		wanted, term.Count(len(findings)-len(others), "VM"))
	fix := "set network.nodeSubnets in its place: VMware Tools names no port group for these VMs"
	if len(networks) > 0 {
		fix = "set it to a port group on which they have addresses: " + term.List(networks)
	}
	if nearest := input.Nearest(wanted, networks); nearest != "" {
		fix = fmt.Sprintf("did you mean %s? Otherwise %s", nearest, fix)
	}
	return append(others, checks.AddressMissing.Finding("network.nodeNetwork", message, fix))
}
