package apply

import (
	"cmp"
	"context"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// dropLookalikes takes out of the snapshot what has the image or the flags of an addon, but cannot act as
// this cluster's. Otherwise anybody who may start a pod could stop apply, and --adopt would delete that pod.
func (c *comparison) dropLookalikes(ctx context.Context) error {
	harmless := map[types.UID]bool{}
	for _, pod := range c.live.Pods {
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		// A static pod's file starts it again.
		harmless[pod.UID] = ended && !metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey)
	}
	judge := func(found []*kube.Addon, verbs ...string) {
		for _, addon := range found {
			if harmless[addon.UID] || c.couldCompete(ctx, addon, verbs) {
				continue
			}
			harmless[addon.UID] = true
			if addon.Flag("kubeconfig") != "" {
				c.note(checks.NotChecked.As(bootstrap.SeverityWarning).Finding(addon.String(),
					"looks like a vSphere addon with a kubeconfig of its own, and is taken to serve another cluster",
					"if it serves this one, remove it: two must never run"))
			}
		}
	}
	judge(c.live.Providers(), "update", "patch")
	judge(c.live.CSIWorkloads(), "get", "list")
	return c.live.Forget(ctx, harmless)
}

// couldCompete is true for a workload in the addons' namespaces, one that reaches into its
// host, and one whose service account has any of these verbs on Nodes, or may have.
func (c *comparison) couldCompete(ctx context.Context, addon *kube.Addon, verbs []string) bool {
	onHost := addon.Pod.HostNetwork || slices.ContainsFunc(addon.Pod.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil })
	if onHost || addon.Namespace == metav1.NamespaceSystem || addon.Namespace == addons.CSINamespace {
		return true
	}
	return slices.ContainsFunc(verbs, func(verb string) bool {
		question := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + addon.Namespace + ":" + cmp.Or(addon.Pod.ServiceAccountName, "default"),
			Groups:             []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + addon.Namespace},
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Resource: "nodes"},
		}}
		answer, err := c.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, question, metav1.CreateOptions{})
		return err != nil || answer.Status.Allowed
	})
}
