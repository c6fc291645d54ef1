package doctor

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

func (d *diagnosis) checkAddresses() {
	rulesByWaiting := map[bool]providerRules{false: d.rulesFor(false), true: d.rulesFor(true)}
	for _, n := range d.unexplained() {
		if n.vm != nil {
			d.checkAddress(n, rulesByWaiting[n.waiting()])
		}
	}
}

func (d *diagnosis) checkAddress(n *node, rules providerRules) {
	offered, claimed, source := addressesOf(n.vm.VM), kube.ProvidedIPs(n.Node), "the kubelet's --node-ip"
	if len(claimed) == 0 {
		claimed, source = kube.InternalIPs(n.Node), "its InternalIP"
	}
	if len(offered) == 0 {
		d.reportCause(n, checks.AddressMissing.Finding(n.Name,
			fmt.Sprintf("VMware Tools reports no global address on a virtual NIC of VM %s, so the cloud provider has none to give the Node",
				n.vm.Path),
			"if container interfaces crowd the NIC out of the 16 that VMware Tools reports, set exclude-nics in /etc/vmware-tools/tools.conf"))
		return
	}
	origin := rules.origin
	internal, external := rules.choose(n.vm.VM)
	chosen := slices.Concat(internal, external)

	if lost := notIn(offered, claimed); len(lost) > 0 {
		fix := "give the VM that address back, or set the kubelet's --node-ip to the present one and restart it"
		if kube.IsControlPlane(n.Node) {
			fix = "give the VM that address back: etcd and the certificates of a control plane are bound to it"
		}
		d.reportCause(n, checks.AddressDisagrees.Finding(n.Name,
			fmt.Sprintf("%s is %s, which VM %s does not have; VMware Tools reports %s", source, list(lost), n.vm.Path, list(offered)),
			fix))
		return
	}
	for _, family := range rules.families {
		if !slices.ContainsFunc(chosen, func(ip netip.Addr) bool { return bootstrap.FamilyOf(ip) == family }) {
			d.reportCause(n, checks.AddressMissing.Finding(n.Name,
				fmt.Sprintf("by %s the cloud provider finds no %s address among those of VM %s (%s), and fails the Node",
					origin, family, n.vm.Path, list(offered)),
				"correct ipFamily and the exclusions in "+origin+", or give the VM such an address"))
			return
		}
	}
	provided := kube.ProvidedIPs(n.Node)
	switch refused := notIn(chosen, provided); {
	case len(refused) > 0 && origin != "":
		d.reportCause(n, checks.AddressDisagrees.Finding(n.Name,
			fmt.Sprintf("the kubelet's --node-ip is %s, but by %s the cloud provider chooses %s, and refuses the Node while they differ",
				list(provided), origin, list(chosen)),
			d.applyFix(fmt.Sprintf("make the two agree: list %s first in nodes.internalNetworkSubnetCidr, or change --node-ip",
				netip.PrefixFrom(refused[0], refused[0].BitLen())))))
	case len(provided) == 0 && len(offered) > 1 && d.provider != nil:
		d.add(warning(checks.NodeIPUnset).Finding(n.Name,
			fmt.Sprintf("its kubelet has no --node-ip and its VM has several addresses (%s), "+
				"so the Node's address can change with a restart or an upgrade", list(offered)),
			"pin it with `kubeadm-vsphere migrate`"))
	}
}

// providerRules is how the cloud provider chooses addresses, and where that is written.
type providerRules struct {
	families []bootstrap.Family
	choose   func(*bootstrap.VM) (internal, external []netip.Addr)
	origin   string
}

// rulesFor goes by the provider's file. Where that was not read, cluster.yaml
// is the best guess for a Node that waits, and otherwise there are no rules.
func (d *diagnosis) rulesFor(waiting bool) providerRules {
	var rules bootstrap.AddressRules
	var origin string
	switch {
	case d.provider.configured():
		rules, origin = d.provider.config.Rules, d.provider.file.String()
	case d.planned != nil && waiting && (len(d.planned.Rules.InternalSubnets) > 0 || d.planned.Rules.InternalNetwork != ""):
		rules, origin = d.planned.Rules, "cluster.yaml"
	}
	return providerRules{rules.Families, rules.Chooser(), origin}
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
