package identity

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// A Node names its VM twice: in its provider ID, which has vCenter's byte order and cannot be changed,
// and in the system UUID that its kubelet reads from SMBIOS, which may have either byte order.

// BoundUUID returns the UUID in a Node's provider ID, or nothing.
func BoundUUID(node *corev1.Node) string {
	uuid, _ := bootstrap.ParseProviderID(node.Spec.ProviderID)
	return uuid
}

// KubeletUUID returns the UUID that a Node's kubelet reports, or nothing if that is no UUID.
func KubeletUUID(node *corev1.Node) string {
	if uuid := node.Status.NodeInfo.SystemUUID; bootstrap.SwapUUID(uuid) != "" {
		return uuid
	}
	return ""
}

// Spellings returns a UUID in lower case, as given and then in the other byte order, to look it up in a map.
func Spellings(uuid string) []string {
	return slices.Compact([]string{strings.ToLower(uuid), bootstrap.SwapUUID(uuid)})
}

// KubeletRunsOn reports whether the Node's kubelet says that it runs on that VM.
func KubeletRunsOn(node *corev1.Node, uuid string) bool {
	return bootstrap.SameUUID(uuid, node.Status.NodeInfo.SystemUUID)
}

// IsVM reports whether a Node is that VM's: by its provider ID or, while it has none, by its kubelet's word.
// A provider ID in the other byte order counts: it is wrong, as [HasOtherProviderID] says, but it is no other VM's.
func IsVM(node *corev1.Node, uuid string) bool {
	if node.Spec.ProviderID == "" {
		return KubeletRunsOn(node, uuid)
	}
	return bootstrap.SameUUID(BoundUUID(node), uuid)
}

// HasOtherProviderID reports whether a Node has a provider ID, and not that one. Only the case may differ.
func HasOtherProviderID(node *corev1.Node, providerID string) bool {
	return IsOtherProviderID(node.Spec.ProviderID, providerID)
}

// IsOtherProviderID is [HasOtherProviderID] for one that is in no Node yet, as in a kubelet's flag.
func IsOtherProviderID(have, want string) bool { return have != "" && !strings.EqualFold(have, want) }

// RunsElsewhere reports whether the Node's kubelet names a VM, and not that one.
func RunsElsewhere(node *corev1.Node, uuid string) bool {
	return KubeletUUID(node) != "" && !KubeletRunsOn(node, uuid)
}

// Misbound reports whether a Node's provider ID and its kubelet name different VMs.
func Misbound(node *corev1.Node) bool {
	return BoundUUID(node) != "" && RunsElsewhere(node, BoundUUID(node))
}
