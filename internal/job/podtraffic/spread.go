package podtraffic

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const (
	// proxyLimit is how long kube-proxy is waited for, and moveLimit the replacements of the pods.
	proxyLimit = 20 * time.Second
	moveLimit  = time.Minute
)

// SpreadDNS evicts CoreDNS's pods if all are on one node, as they are in a cluster that began with one.
// A replacement prefers another node, so DNS outlasts the first, and each node has a pod elsewhere to probe.
//
// A CoreDNS pod that starts before its node's kube-proxy hangs for 30 seconds in its first call to the API
// server. So the evictions wait for kube-proxy, and a pod that is not ready is evicted too.
func (c Check) SpreadDNS(ctx context.Context, gate *change.Gate) error {
	before, err := c.read(ctx)
	if err != nil || len(c.Nodes) < 2 || !before.isOnOneNode() {
		return err
	}
	defer c.Progress.Working("Moving CoreDNS off " + before.pods[0].Spec.NodeName)()
	c.awaitKubeProxy(ctx)
	if before, err = c.read(ctx); err != nil || !before.isOnOneNode() {
		return err
	}
	moved := lists.Filter(before.pods, func(pod corev1.Pod) bool { return !kube.PodReady(&pod) })
	if len(moved) == 0 {
		moved = before.pods[:1]
	}
	for _, pod := range moved {
		if err := c.evict(ctx, gate, &pod); err != nil {
			return err
		}
	}
	names := lists.Map(moved, func(pod corev1.Pod) string { return pod.Name })
	_, err = c.await(ctx, moveLimit, func(s *clusterState) bool {
		awaited := func(pod corev1.Pod) bool { return slices.Contains(names, pod.Name) || !kube.PodReady(&pod) }
		return len(s.pods) >= len(before.pods) && !slices.ContainsFunc(s.pods, awaited)
	})
	return err
}

// isOnOneNode reports whether CoreDNS has several pods, and one node has them all.
func (s *clusterState) isOnOneNode() bool {
	hosts := lists.SortedSet(lists.Map(s.pods, func(pod corev1.Pod) string { return pod.Spec.NodeName }))
	return len(s.pods) > 1 && len(hosts) == 1 && hosts[0] != ""
}

func (c Check) evict(ctx context.Context, gate *change.Gate, pod *corev1.Pod) error {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	if !kube.PodReady(pod) {
		// It serves nobody. The scheduler counts a pod until it is gone, and would put both replacements on the one other node.
		eviction.DeleteOptions = metav1.NewDeleteOptions(0)
	}
	return gate.Do("evict pod kube-system/"+pod.Name, func() error { return c.Client.CoreV1().Pods(pod.Namespace).EvictV1(ctx, eviction) })
}

// awaitKubeProxy only saves time, so it reports nothing. It does not wait in a cluster that has no kube-proxy.
func (c Check) awaitKubeProxy(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, proxyLimit)
	defer cancel()
	pods, proxies := c.Client.CoreV1().Pods(metav1.NamespaceSystem), metav1.ListOptions{LabelSelector: "k8s-app=kube-proxy"}
	_ = kube.Await(ctx, func(ctx context.Context) error {
		list, err := pods.List(ctx, proxies)
		if err != nil || len(list.Items) == 0 {
			return err
		}
		readyOn := map[string]bool{}
		for i := range list.Items {
			readyOn[list.Items[i].Spec.NodeName] = kube.PodReady(&list.Items[i])
		}
		if slices.ContainsFunc(c.Nodes, func(name string) bool { return !readyOn[name] }) {
			return errors.New("not yet")
		}
		return nil
	}, kube.Watched{Resource: pods, Options: proxies})
}
