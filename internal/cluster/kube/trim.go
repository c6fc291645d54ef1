package kube

import corev1 "k8s.io/api/core/v1"

// keepPod decides whether the snapshot takes a pod that was read, and trims it.
func (s *Snapshot) keepPod(pod *corev1.Pod) bool {
	if s.overview && s.isAppReplica(pod) {
		if isOnPodNetwork(pod) {
			s.replicasOnPodNetwork = append(s.replicasOnPodNetwork, refOf(pod))
		}
		return false
	}
	trimPod(pod)
	return true
}

// trimPod drops the largest parts that nothing reads.
func trimPod(pod *corev1.Pod) {
	pod.ManagedFields = nil
	if isSystemPod(pod) {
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
