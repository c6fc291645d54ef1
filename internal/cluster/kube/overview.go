package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ReadOverview is Read without the replicas of applications, which are most of a large cluster's objects.
// It changes nothing about the workloads, the addons, their pods, or who holds a volume. It cannot tell whether a node is empty.
func (c *Client) ReadOverview(ctx context.Context, kinds ...Kind) (*Snapshot, error) {
	return c.read(ctx, scope{overview: true}, kinds)
}

// isAppReplica reports whether a Deployment or StatefulSet that was read says all that an overview needs of a pod.
func (s *Snapshot) isAppReplica(pod *corev1.Pod) bool {
	owner := s.ownerKind(pod)
	if owner != Deployments && owner != StatefulSets {
		return false
	}
	isDNS := pod.Labels["k8s-app"] == "kube-dns"
	return !isSystemPod(pod) && !isDNS && !slices.ContainsFunc(pod.Spec.Volumes, mayBeDisk)
}

// isSystemPod includes every pod on the host's network, since kube-vip is there in whatever namespace.
func isSystemPod(pod *corev1.Pod) bool {
	runsAddon := slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return isProvider(Workload{}, &c) || isCSI(&c) })
	return runsAddon || pod.Spec.HostNetwork || pod.Namespace == metav1.NamespaceSystem
}

func mayBeDisk(volume corev1.Volume) bool {
	return volume.VsphereVolume != nil || volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil
}

// PodRef names a pod and its node.
type PodRef struct{ Namespace, Name, Node string }

func refOf(pod *corev1.Pod) PodRef { return PodRef{pod.Namespace, pod.Name, pod.Spec.NodeName} }

// OnPodNetwork lists the running pods that have an address from a pod network, also those that an overview has left out.
func (s *Snapshot) OnPodNetwork() (pods []PodRef) {
	for i := range s.Pods {
		if pod := &s.Pods[i]; isOnPodNetwork(pod) {
			pods = append(pods, refOf(pod))
		}
	}
	return append(pods, s.replicasOnPodNetwork...)
}

func isOnPodNetwork(pod *corev1.Pod) bool {
	return !pod.Spec.HostNetwork && pod.Status.PodIP != "" && pod.Status.Phase == corev1.PodRunning
}
