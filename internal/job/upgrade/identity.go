package upgrade

import (
	"fmt"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Mismatches compares a Node with what the plan says about its VM. What the Node does not yet have is no mismatch.
func Mismatches(node *corev1.Node, planned bootstrap.Node) (findings bootstrap.Findings) {
	uuid, _ := bootstrap.ParseProviderID(planned.ProviderID)
	if id := node.Spec.ProviderID; id != "" && !strings.EqualFold(id, planned.ProviderID) {
		findings = append(findings, checks.ProviderIDWrong.Finding(node.Name,
			fmt.Sprintf("has the provider ID %s, but its VM %s is %s. A provider ID cannot be edited, and the cloud provider deletes a Node whose VM it cannot find", id, planned.VM.Path, planned.ProviderID),
			fmt.Sprintf("register it again: drain it, set --provider-id=%s in its %s, run `kubectl delete node %s`, restart its kubelet, and put back its labels and taints",
				planned.ProviderID, host.KubeletFlagsEnv, node.Name)))
	} else if own := node.Status.NodeInfo.SystemUUID; bootstrap.SwapUUID(own) != "" && !bootstrap.SameUUID(own, uuid) {
		findings = append(findings, checks.ProviderIDWrong.Finding(node.Name,
			fmt.Sprintf("runs on a machine with the UUID %s, but cluster.yaml gives its name to the VM %s, which is %s", own, planned.VM.Path, uuid),
			"correct folders or nodes in cluster.yaml, so that the name goes to the VM on which this Node runs"))
	}
	if have := kube.InternalIPs(node); identity.Moves(have, planned.IPs) {
		findings = append(findings, addressMoves(node.Name, "has the address", have, planned))
	}
	return findings
}

func addressMoves(node, what string, have []netip.Addr, planned bootstrap.Node) bootstrap.Finding {
	text := bootstrap.Node{IPs: have}.NodeIP()
	return checks.AddressDisagrees.Finding(node, fmt.Sprintf("%s %s, but cluster.yaml and vCenter give it %s, which the cloud provider would insist on", what, text, planned.NodeIP()),
		fmt.Sprintf("keep the address in cluster.yaml: nodes: [{vm: %q, ips: [%s]}]", planned.VM.Path, text))
}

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
			p.add(Mismatches(node, planned)...)
		}
		hasProvider := node.Spec.ProviderID != "" || kube.HasTaint(node, kube.TaintUninitialized)
		if hasProvider && len(kube.ProvidedIPs(node)) == 0 && p.filesOf(node.Name) == nil {
			unpinned = append(unpinned, node.Name)
		}
	}
	if len(unpinned) > 0 {
		// Only a node's files can prove it.
		p.add(checks.NodeIPUnset.As(bootstrap.SeverityWarning).Finding(unpinned[0],
			fmt.Sprintf("the annotation %s is missing from %s, so the kubelet there seems to have no --node-ip", kube.AnnotationNodeIP, term.List(unpinned)),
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
	if flag := node.Flag("provider-id"); known && flag.Value != "" && !strings.EqualFold(flag.Value, planned.ProviderID) {
		p.add(checks.ProviderIDWrong.Finding(node.Name, fmt.Sprintf("has %s in %s, but its VM is %s", flag, flag.Source, planned.ProviderID), "correct the flag"))
	}
	if len(pinned) == 0 {
		address := "ADDRESS"
		if known {
			address = planned.NodeIP()
		} else if object := p.objects.Node(node.Name); object != nil && len(kube.InternalIPs(object)) > 0 {
			address = kube.InternalIPs(object)[0].String()
		}
		check, follows := checks.NodeIPUnset, "from 1.29 on the Node has no address until the cloud provider gives it one, which with several NICs can be the wrong one"
		if provider == "" {
			check, follows = check.As(bootstrap.SeverityWarning), "the kubelet chooses an address again at every start"
		} else if p.minor < inTreeOff {
			check = check.As(bootstrap.SeverityWarning)
		}
		p.addRepaired(check.Finding(node.subject("--node-ip"), "the kubelet has no --node-ip, so "+follows, fmt.Sprintf("add --node-ip=%s to %s", address, host.KubeletFlagsEnv)))
		return
	}
	if object := p.objects.Node(node.Name); known && identity.Moves(pinned, planned.IPs) && (object == nil || !identity.Moves(kube.InternalIPs(object), planned.IPs)) {
		p.add(addressMoves(node.Name, "has the --node-ip", pinned, planned))
	}
	for _, ip := range pinned {
		if _, held := node.nics.Holder(ip); node.live && !held {
			p.add(checks.AddressMissing.Finding(node.subject("--node-ip"), fmt.Sprintf("has --node-ip=%s, but the host has %s, so the Node loses its address when the kubelet restarts", ip, node.nics),
				"give the VM that address again"))
		}
	}
}
