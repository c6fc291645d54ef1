package kube

import (
	"cmp"
	"context"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const csiNamespace = "vmware-system-csi"

// doubt says how unlikely it is that a workload with an addon's image or flags is this cluster's addon.
type doubt int

const (
	noDoubt doubt = iota
	// rightsUnknown is for one whose account could not be asked about. It counts, but after the others.
	rightsUnknown
	lookalike
)

// DropLookalikes keeps the snapshot from taking for an addon what has the image or the flags of one, but cannot
// act as this cluster's. Otherwise anybody who may start a pod could pass for the cloud provider.
// It returns those that have a kubeconfig of their own, and so may serve another cluster.
func (s *Snapshot) DropLookalikes(ctx context.Context) (ofOtherClusters []*Addon, err error) {
	s.doubts = nil // so that a second call finds those of the first again
	doubts := map[string]doubt{}
	judge := func(found []*Addon, verbs ...string) {
		for _, addon := range found {
			if s.hasEnded(addon.Workload) {
				doubts[addon.String()] = lookalike
				continue
			}
			doubts[addon.String()] = s.doubtAbout(ctx, addon.Workload, verbs)
			if doubts[addon.String()] == lookalike && addon.Flag("kubeconfig") != "" {
				ofOtherClusters = append(ofOtherClusters, addon)
			}
		}
	}
	// The provider comes last, so that its rule holds for a workload that looks like both.
	judge(s.CSIWorkloads(), "get", "list")
	judge(s.Providers(), "update", "patch")
	s.doubts = doubts
	// A lookalike may have kept the real addon's files from being read.
	return ofOtherClusters, s.fetchNamed(ctx)
}

// hasEnded is false for a static pod, whose file starts it again.
func (s *Snapshot) hasEnded(w Workload) bool {
	if w.Kind != Pods || metav1.HasAnnotation(w.ObjectMeta, corev1.MirrorPodAnnotationKey) {
		return false
	}
	return slices.ContainsFunc(s.PodsOf(w), hasFinished)
}

func hasFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// doubtAbout has none for a workload in the addons' namespaces, one that reaches
// into its host, and one whose service account has any of these verbs on Nodes.
func (s *Snapshot) doubtAbout(ctx context.Context, w Workload, verbs []string) doubt {
	onHost := w.Pod.HostNetwork || slices.ContainsFunc(w.Pod.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil })
	if onHost || w.Namespace == metav1.NamespaceSystem || w.Namespace == csiNamespace {
		return noDoubt
	}
	if s.client == nil {
		return rightsUnknown
	}
	for _, verb := range verbs {
		question := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               "system:serviceaccount:" + w.Namespace + ":" + cmp.Or(w.Pod.ServiceAccountName, "default"),
			Groups:             []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + w.Namespace},
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: verb, Resource: "nodes"},
		}}
		answer, err := s.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, question, metav1.CreateOptions{})
		if err != nil {
			return rightsUnknown
		}
		if answer.Status.Allowed {
			return noDoubt
		}
	}
	return lookalike
}
