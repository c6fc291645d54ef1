package upgrade

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// pinnedIPs returns the addresses of the kubelet's --node-ip. 0.0.0.0 and :: only choose a family, and do not count.
func (f *Files) pinnedIPs() (ips []netip.Addr) {
	for text := range strings.SplitSeq(f.Flag("node-ip").Value, ",") {
		if ip, err := netip.ParseAddr(strings.TrimSpace(text)); err == nil && !ip.IsUnspecified() {
			ips = append(ips, ip)
		}
	}
	return ips
}

func (p *planner) checkIdentities() {
	var unpinned []string
	for i := range p.objects.Nodes {
		node := &p.objects.Nodes[i]
		if planned, ok := p.planned(node.Name); ok {
			p.add(identity.Mismatches(node, planned)...)
		}
		hasProvider := node.Spec.ProviderID != "" || kube.HasTaint(node, kube.TaintUninitialized)
		if hasProvider && len(kube.ProvidedIPs(node)) == 0 && p.filesOf(node.Name) == nil {
			unpinned = append(unpinned, node.Name)
		}
	}
	if len(unpinned) > 0 {
		// Only a node's files can prove it.
		p.add(checks.NodeIPUnset.As(bootstrap.SeverityWarning).Finding(unpinned[0],
			fmt.Sprintf("the annotation %s is missing from %s, so the kubelet there seems to have no --node-ip",
				kube.AnnotationNodeIP, term.List(unpinned)),
			"run this command on the node to see; `kubeadm-vsphere upgrade apply`, `upgrade node` and `migrate node` set the flag"))
	}
	for _, node := range p.Files {
		if node.Kubelet != nil {
			p.checkNodeIP(node)
		}
	}
}

func (p *planner) checkNodeIP(node *Files) {
	pinned, provider := node.pinnedIPs(), node.Flag("cloud-provider").Value
	planned, known := p.planned(node.Name)
	var nodeIPs []netip.Addr
	if object := p.objects.Node(node.Name); object != nil {
		nodeIPs = kube.InternalIPs(object)
	}
	if flag := node.Flag("provider-id"); known && identity.IsOtherProviderID(flag.Value, planned.ProviderID) {
		p.add(checks.ProviderIDWrong.Finding(node.Name,
			fmt.Sprintf("has %s in %s, but its VM is %s", flag, flag.Source, planned.ProviderID), "correct the flag"))
	}
	if len(pinned) == 0 {
		address := "ADDRESS"
		if known {
			address = planned.NodeIP()
		} else if len(nodeIPs) > 0 {
			address = nodeIPs[0].String()
		}
		check := checks.NodeIPUnset
		follows := "from 1.29 on the Node has no address until the cloud provider gives it one, which with several NICs can be the wrong one"
		if provider == "" {
			check, follows = check.As(bootstrap.SeverityWarning), "the kubelet chooses an address again at every start"
		} else if p.minor < inTreeOff {
			check = check.As(bootstrap.SeverityWarning)
		}
		p.addRepaired(check.Finding(node.subject("--node-ip"), "the kubelet has no --node-ip, so "+follows,
			fmt.Sprintf("add --node-ip=%s to %s", address, host.KubeletFlagsEnv)))
		return
	}
	if known && identity.Moves(pinned, planned.IPs) && !identity.Moves(nodeIPs, planned.IPs) {
		p.add(identity.AddressMoves(node.Name, "has the --node-ip", pinned, planned))
	}
	for _, ip := range pinned {
		if _, held := node.nics.Holder(ip); node.live && !held {
			p.add(checks.AddressMissing.Finding(node.subject("--node-ip"),
				fmt.Sprintf("has --node-ip=%s, but the host has %s, so the Node loses its address when the kubelet restarts", ip, node.nics),
				"give the VM that address again"))
		}
	}
}
