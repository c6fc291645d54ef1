package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// trimPod drops the largest parts that nothing reads. Pods are most of a large cluster's snapshot.
func trimPod(pod *corev1.Pod) {
	pod.ManagedFields = nil
	runsAddon := slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return isProvider(Workload{}, &c) || isCSI(&c) })
	// kube-vip is on the host's network, in whatever namespace.
	if runsAddon || pod.Spec.HostNetwork || pod.Namespace == metav1.NamespaceSystem {
		return
	}
	for i := range pod.Spec.Containers {
		container := &pod.Spec.Containers[i]
		container.Env, container.Resources, container.VolumeMounts = nil, corev1.ResourceRequirements{}, nil
	}
	for i := range pod.Status.ContainerStatuses {
		status := &pod.Status.ContainerStatuses[i]
		status.Resources, status.AllocatedResources, status.VolumeMounts = nil, nil, nil
	}
}
