package identity

import (
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Mismatches compares a Node with what the plan says about its VM. What the Node does not yet have is no mismatch.
func Mismatches(node *corev1.Node, planned bootstrap.Node) (findings bootstrap.Findings) {
	uuid, _ := bootstrap.ParseProviderID(planned.ProviderID)
	if HasOtherProviderID(node, planned.ProviderID) {
		findings = append(findings, checks.ProviderIDWrong.Finding(node.Name,
			fmt.Sprintf("has the provider ID %s, but its VM %s is %s. "+
				"A provider ID cannot be edited, and the cloud provider deletes a Node whose VM it cannot find",
				node.Spec.ProviderID, planned.VM.Path, planned.ProviderID),
			fmt.Sprintf("register it again: drain it, set --provider-id=%s in its %s, run `kubectl delete node %s`, "+
				"restart its kubelet, and put back its labels and taints",
				planned.ProviderID, host.KubeletFlagsEnv, node.Name)))
	} else if RunsElsewhere(node, uuid) {
		findings = append(findings, checks.ProviderIDWrong.Finding(node.Name,
			fmt.Sprintf("runs on a machine with the UUID %s, but cluster.yaml gives its name to the VM %s, which is %s",
				node.Status.NodeInfo.SystemUUID, planned.VM.Path, uuid),
			"correct folders or nodes in cluster.yaml, so that the name goes to the VM on which this Node runs"))
	}
	if have := kube.InternalIPs(node); Moves(have, planned.IPs) {
		findings = append(findings, AddressMoves(node.Name, "has the address", have, planned))
	}
	return findings
}

// AddressMoves is the finding for addresses of which [Moves] holds. what begins its message, and says where they were seen.
func AddressMoves(node, what string, have []netip.Addr, planned bootstrap.Node) bootstrap.Finding {
	text := bootstrap.Node{IPs: have}.NodeIP()
	return checks.AddressDisagrees.Finding(node,
		fmt.Sprintf("%s %s, but cluster.yaml and vCenter give it %s, which the cloud provider would insist on",
			what, text, planned.NodeIP()),
		fmt.Sprintf("keep the address in cluster.yaml: nodes: [{vm: %q, ips: [%s]}]", planned.VM.Path, text))
}
