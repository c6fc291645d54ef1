package podtraffic

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// moveLimit is how long the replacement of a pod is waited for.
const moveLimit = time.Minute

// SpreadDNS evicts one of CoreDNS's pods if all are on one node, as they are in a cluster that began with one.
// Its replacement prefers another node, so DNS outlasts the first, and that node too has a pod elsewhere to probe.
func (c Check) SpreadDNS(ctx context.Context, gate *change.Gate) error {
	before, err := c.read(ctx)
	if err != nil || len(c.Nodes) < 2 || len(before.pods) < 2 {
		return err
	}
	moved := before.pods[0]
	elsewhere := func(pod corev1.Pod) bool { return pod.Spec.NodeName != moved.Spec.NodeName }
	if moved.Spec.NodeName == "" || slices.ContainsFunc(before.pods, elsewhere) {
		return nil
	}
	defer c.Progress.Working("Moving a CoreDNS pod off " + moved.Spec.NodeName)()
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: moved.Namespace, Name: moved.Name}}
	err = gate.Do("evict pod kube-system/"+moved.Name, func() error { return c.Client.CoreV1().Pods(moved.Namespace).EvictV1(ctx, eviction) })
	if err != nil {
		return fmt.Errorf("evict pod kube-system/%s: %w", moved.Name, err)
	}
	_, err = c.await(ctx, moveLimit, func(s *clusterState) bool {
		awaited := func(pod corev1.Pod) bool { return pod.Name == moved.Name || !kube.PodReady(&pod) }
		return len(s.pods) >= len(before.pods) && !slices.ContainsFunc(s.pods, awaited)
	})
	return err
}
