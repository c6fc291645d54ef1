package podtraffic

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

// foreignPolicies are the kinds with which pod networks filter beside NetworkPolicy. Their rules are not read.
var foreignPolicies = []struct {
	schema.GroupVersionResource
	namespace string
}{
	{schema.GroupVersionResource{Group: "policy.networking.k8s.io", Version: "v1alpha1", Resource: "adminnetworkpolicies"}, ""},
	{schema.GroupVersionResource{Group: "policy.networking.k8s.io", Version: "v1alpha1", Resource: "baselineadminnetworkpolicies"}, ""},
	{schema.GroupVersionResource{Group: "crd.projectcalico.org", Version: "v1", Resource: "globalnetworkpolicies"}, ""},
	{schema.GroupVersionResource{Group: "crd.projectcalico.org", Version: "v1", Resource: "networkpolicies"}, metav1.NamespaceSystem},
	{schema.GroupVersionResource{Group: "cilium.io", Version: "v2", Resource: "ciliumclusterwidenetworkpolicies"}, ""},
	{schema.GroupVersionResource{Group: "cilium.io", Version: "v2", Resource: "ciliumnetworkpolicies"}, metav1.NamespaceSystem},
	{schema.GroupVersionResource{Group: "crd.antrea.io", Version: "v1beta1", Resource: "clusternetworkpolicies"}, ""},
	{schema.GroupVersionResource{Group: "crd.antrea.io", Version: "v1beta1", Resource: "networkpolicies"}, metav1.NamespaceSystem},
}

// filteringPolicy names a policy that may keep nodes from a CoreDNS pod, or nothing.
func (c Check) filteringPolicy(ctx context.Context, pod target) (string, error) {
	policies, err := c.Client.NetworkingV1().NetworkPolicies(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", fmt.Errorf("list NetworkPolicies: %w", err)
	}
	if name := isolatingPolicy(policies.Items, pod); name != "" {
		return "NetworkPolicy kube-system/" + name, nil
	}
	for _, kind := range foreignPolicies {
		found, err := c.Client.Dynamic.Resource(kind.GroupVersionResource).Namespace(kind.namespace).List(ctx, metav1.ListOptions{Limit: 1})
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			return "", fmt.Errorf("list %s: %w", kind.GroupResource(), err)
		case len(found.Items) > 0:
			return found.Items[0].GetKind() + " " + found.Items[0].GetName(), nil
		}
	}
	return "", nil
}

// isolatingPolicy names one that selects the pod, unless any that does opens its port to all.
func isolatingPolicy(policies []networkingv1.NetworkPolicy, pod target) (name string) {
	for _, policy := range policies {
		selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
		if err != nil || !selector.Matches(labels.Set(pod.labels)) || !slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
			continue
		}
		if slices.ContainsFunc(policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool { return opensToAll(rule, pod) }) {
			return ""
		}
		name = policy.Name
	}
	return name
}

func opensToAll(rule networkingv1.NetworkPolicyIngressRule, pod target) bool {
	covers := func(port networkingv1.NetworkPolicyPort) bool {
		isTCP := ptr.Deref(port.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP
		return isTCP && (port.Port == nil || port.Port.IntValue() == int(pod.address.Port()))
	}
	return len(rule.From) == 0 && (len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, covers))
}
