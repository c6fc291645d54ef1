package doctor

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
)

func (e *exam) checkAddresses() {
	for _, n := range e.unexplained() {
		if n.vm != nil {
			e.checkAddress(n)
		}
	}
}

func (e *exam) checkAddress(n *node) {
	offered, claimed, source := addressesOf(n.vm.VM), kube.ProvidedIPs(n.Node), "the kubelet's --node-ip"
	if len(claimed) == 0 {
		claimed, source = kube.InternalIPs(n.Node), "its InternalIP"
	}
	if len(offered) == 0 {
		e.blame(n, checks.AddressMissing, "if container interfaces crowd the NIC out of the 16 that VMware Tools reports, set exclude-nics in /etc/vmware-tools/tools.conf",
			"VMware Tools reports no global address on a virtual NIC of VM %s, so the cloud provider has none to give the Node", n.vm.Path)
		return
	}
	rules, origin := e.rulesFor(n)
	internal, external := rules.Choose(n.vm.VM)
	chosen := slices.Concat(internal, external)

	if lost := notIn(offered, claimed); len(lost) > 0 {
		fix := "give the VM that address back, or set the kubelet's --node-ip to the present one and restart it"
		if kube.IsControlPlane(n.Node) {
			fix = "give the VM that address back: etcd and the certificates of a control plane are bound to it"
		}
		e.blame(n, checks.AddressDisagrees, fix, "%s is %s, which VM %s does not have; VMware Tools reports %s", source, list(lost), n.vm.Path, list(offered))
		return
	}
	for _, family := range rules.Families {
		if !slices.ContainsFunc(chosen, func(ip netip.Addr) bool { return bootstrap.FamilyOf(ip) == family }) {
			e.blame(n, checks.AddressMissing, "correct ipFamily and the exclusions in "+origin+", or give the VM such an address",
				"by %s the cloud provider finds no %s address among those of VM %s (%s), and fails the Node", origin, family, n.vm.Path, list(offered))
			return
		}
	}
	provided := kube.ProvidedIPs(n.Node)
	switch refused := notIn(chosen, provided); {
	case len(refused) > 0 && origin != "":
		e.blame(n, checks.AddressDisagrees,
			e.applyFix(fmt.Sprintf("make the two agree: list %s first in nodes.internalNetworkSubnetCidr, or change --node-ip", netip.PrefixFrom(refused[0], refused[0].BitLen()))),
			"the kubelet's --node-ip is %s, but by %s the cloud provider chooses %s, and refuses the Node while they differ", list(provided), origin, list(chosen))
	case len(provided) == 0 && len(offered) > 1 && e.provider != nil:
		e.raise(warning(checks.NodeIPUnset), n.Name, "pin it with `kubeadm-vsphere migrate`",
			"its kubelet has no --node-ip and its VM has several addresses (%s), so the Node's address can change with a restart or an upgrade", list(offered))
	}
}

// rulesFor returns the provider's rules and where they come from. Where its file was not read,
// cluster.yaml is the best guess for a Node that waits, and otherwise there are none.
func (e *exam) rulesFor(n *node) (rules bootstrap.AddressRules, origin string) {
	switch {
	case e.provider.configured():
		return e.provider.config.Rules, e.provider.file.String()
	case e.planned != nil && n.waiting():
		if rules := e.planned.Rules; len(rules.InternalSubnets) > 0 || rules.InternalNetwork != "" {
			return rules, "cluster.yaml"
		}
	}
	return rules, ""
}

// addressesOf lists the addresses that the provider considers.
func addressesOf(vm *bootstrap.VM) []netip.Addr {
	var ips []netip.Addr
	for _, nic := range vm.NICs {
		for _, address := range nic.Addresses {
			if nic.Virtual && address.IP.IsGlobalUnicast() {
				ips = append(ips, address.IP)
			}
		}
	}
	return ips
}

// notIn returns those of ips that set lacks.
func notIn(set, ips []netip.Addr) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(ips), func(ip netip.Addr) bool { return slices.Contains(set, ip) })
}

func list(ips []netip.Addr) string {
	var texts []string
	for _, ip := range ips {
		if !slices.Contains(texts, ip.String()) {
			texts = append(texts, ip.String())
		}
	}
	return strings.Join(texts, ", ")
}
