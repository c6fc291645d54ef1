package kube

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/util/retry"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
)

const (
	// TaintUninitialized stays on a Node until the cloud provider has found its VM.
	TaintUninitialized = wellknown.TaintUninitialized
	// LabelControlPlane marks a control plane, and is the key of its taint.
	LabelControlPlane = wellknown.ControlPlaneRole
	// AnnotationNodeIP holds the kubelet's --node-ip.
	AnnotationNodeIP = "alpha.kubernetes.io/provided-node-ip"
)

// Ready reports whether the Node's kubelet says that it is ready.
func Ready(node *corev1.Node) bool { return ReadyCondition(node).Status == corev1.ConditionTrue }

// ReadyCondition returns the Node's Ready condition. Its status is empty if there is none.
func ReadyCondition(node *corev1.Node) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

// HasTaint reports whether the Node has a taint with that key.
func HasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

// IsControlPlane reports whether the Node has the control plane's role label, old or new.
func IsControlPlane(node *corev1.Node) bool {
	return metav1.HasLabel(node.ObjectMeta, LabelControlPlane) || metav1.HasLabel(node.ObjectMeta, wellknown.MasterRole)
}

// ProvidedIPs returns the addresses of the kubelet's --node-ip, as far as the Node tells.
func ProvidedIPs(node *corev1.Node) []netip.Addr {
	return parseIPs(strings.Split(node.Annotations[AnnotationNodeIP], ","))
}

// InternalIPs returns the Node's InternalIP addresses in order.
func InternalIPs(node *corev1.Node) []netip.Addr {
	var texts []string
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			texts = append(texts, address.Address)
		}
	}
	return parseIPs(texts)
}

func parseIPs(texts []string) []netip.Addr {
	var ips []netip.Addr
	for _, text := range texts {
		if ip, err := netip.ParseAddr(strings.TrimSpace(text)); err == nil && !ip.IsUnspecified() {
			ips = append(ips, ip.Unmap())
		}
	}
	return ips
}

// PatchNode writes what edit changes in the present Node's metadata and spec. It never overwrites
// another writer's change, since edit is then called again, and needs only the rights to get and patch.
func (c *Client) PatchNode(ctx context.Context, gate *change.Gate, what, name string, edit func(*corev1.Node) error) error {
	return gate.Do(what, func() error {
		return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			node, err := c.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			edited := node.DeepCopy()
			if err := edit(edited); err != nil || equality.Semantic.DeepEqual(node, edited) {
				return err
			}
			node.ResourceVersion = "" // so that the patch names the version that was read
			patch, err := twoWayPatch(node, edited)
			if err != nil {
				return err
			}
			_, err = c.CoreV1().Nodes().Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: component})
			return err
		})
	})
}

func twoWayPatch(before, after *corev1.Node) ([]byte, error) {
	old, errOld := json.Marshal(before)
	edited, errEdited := json.Marshal(after)
	if err := errors.Join(errOld, errEdited); err != nil {
		return nil, err
	}
	return strategicpatch.CreateTwoWayMergePatch(old, edited, corev1.Node{})
}

// NodeEvent records an Event that `kubectl describe node` shows. eventType is Normal or Warning.
func (c *Client) NodeEvent(ctx context.Context, gate *change.Gate, node, eventType, reason, message string) error {
	return gate.Do("record Event "+reason+" on Node "+node, func() error {
		now := metav1.Now()
		_, err := c.CoreV1().Events(metav1.NamespaceDefault).Create(ctx, &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{GenerateName: component + "-"},
			// kubectl finds a Node's Events by a UID that is the Node's name, as the kubelet writes it.
			InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: string(Nodes), Name: node, UID: types.UID(node)},
			Type:           eventType, Reason: reason, Message: message,
			Source:         corev1.EventSource{Component: component},
			FirstTimestamp: now, LastTimestamp: now, Count: 1,
		}, metav1.CreateOptions{})
		return err
	})
}
