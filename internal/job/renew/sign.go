package renew

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
)

// CheckSigning refuses a certificate for a Node that is bound to another VM than the planned one of its name.
func CheckSigning(plan *bootstrap.Plan, object *corev1.Node) (findings bootstrap.Findings) {
	for _, planned := range slices.Concat(plan.Nodes, plan.LeftOut) {
		if planned.Name == object.Name && identity.HasOtherProviderID(object, planned.ProviderID) {
			findings = append(findings, checks.CertificateNotRenewable.Finding(object.Name,
				fmt.Sprintf("is the Node of the VM %s, and a new certificate would let the VM %s act as it",
					object.Spec.ProviderID, planned.ProviderID),
				"keep the VM that is no longer this node out of the cluster's folder; `kubeadm-vsphere doctor` shows both"))
		}
	}
	return findings
}
