package kube

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Forget takes pods, DaemonSets and Deployments out of the snapshot. It then fetches the files of an addon that one of them has hidden.
func (s *Snapshot) Forget(ctx context.Context, uids map[types.UID]bool) error {
	s.Pods = slices.DeleteFunc(s.Pods, func(pod corev1.Pod) bool { return uids[pod.UID] })
	s.DaemonSets = slices.DeleteFunc(s.DaemonSets, func(d appsv1.DaemonSet) bool { return uids[d.UID] })
	s.Deployments = slices.DeleteFunc(s.Deployments, func(d appsv1.Deployment) bool { return uids[d.UID] })
	for _, name := range s.objectsToFetch() {
		if err := s.Fetch(ctx, name.kind, name.namespace, name.name); err != nil {
			return err
		}
	}
	return nil
}
