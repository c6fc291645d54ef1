package migrate

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
)

func handedOverNode() *corev1.Node {
	object := readyNode("cp-1", "192.0.2.11")
	object.Spec.ProviderID, object.Annotations[annotationHandover] = controlPlaneID, ourTaint
	return object
}

func TestANodeCountsAsSwitchedOnlyUnderTheNewKubelet(t *testing.T) {
	edits, object := &NodeMigration{Local: &node.Local{Node: minimalPlan(t).Nodes[0]}}, handedOverNode()
	expectFindings(t, edits.checkSwitched(object), "error node-ip-unset cp-1")
	object.Annotations[kube.AnnotationNodeIP] = "192.0.2.11"
	expectFindings(t, edits.checkSwitched(object), "")
	object.Status.Conditions = nil
	expectFindings(t, edits.checkSwitched(object), "error node-unready cp-1")
	object.Status.Addresses = nil
	expectFindings(t, edits.checkSwitched(object), "error address-missing cp-1")
}
