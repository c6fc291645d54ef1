package podtraffic

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const dnsLabel = "k8s-app=kube-dns"

// target is one address of a ready CoreDNS pod.
type target struct {
	pod, node string
	labels    map[string]string
	address   netip.AddrPort
}

// clusterState is the Nodes and the cluster's DNS at one moment.
type clusterState struct {
	nodes map[string]*corev1.Node
	// wanted says that a Deployment asks for pods, which may not exist yet.
	wanted bool
	pods   []corev1.Pod
	// targets has one pod for each node that has any.
	targets []target
}

func (c Check) read(ctx context.Context) (*clusterState, error) {
	snapshot, err := c.Client.Read(ctx, kube.Nodes)
	if err == nil {
		err = snapshot.Unread(kube.Nodes)
	}
	if err != nil {
		return nil, err
	}
	dns := metav1.ListOptions{LabelSelector: dnsLabel}
	deployments, err := c.Client.AppsV1().Deployments(metav1.NamespaceSystem).List(ctx, dns)
	if err != nil {
		return nil, fmt.Errorf("list CoreDNS's Deployments: %w", err)
	}
	pods, err := c.Client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, dns)
	if err != nil {
		return nil, fmt.Errorf("list CoreDNS's pods: %w", err)
	}

	state := &clusterState{nodes: map[string]*corev1.Node{}}
	for i := range snapshot.Nodes {
		state.nodes[snapshot.Nodes[i].Name] = &snapshot.Nodes[i]
	}
	state.wanted = slices.ContainsFunc(deployments.Items, func(d appsv1.Deployment) bool {
		return (d.Spec.Replicas == nil || *d.Spec.Replicas > 0) && !d.Spec.Template.Spec.HostNetwork
	})
	state.pods = lists.Filter(pods.Items, func(pod corev1.Pod) bool {
		return !pod.Spec.HostNetwork && pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodFailed
	})
	for _, pod := range state.pods {
		covered := slices.ContainsFunc(state.targets, func(t target) bool { return t.node == pod.Spec.NodeName })
		if kube.PodReady(&pod) && state.isReady(pod.Spec.NodeName) && !covered {
			state.targets = append(state.targets, targetsOf(&pod)...)
		}
	}
	return state, nil
}

func targetsOf(pod *corev1.Pod) (targets []target) {
	port := 53
	for _, declared := range pod.Spec.Containers[0].Ports {
		if declared.Name == "dns-tcp" {
			port = int(declared.ContainerPort)
		}
	}
	for _, ip := range pod.Status.PodIPs {
		if address, err := netip.ParseAddr(ip.IP); err == nil {
			targets = append(targets, target{pod.Name, pod.Spec.NodeName, pod.Labels, netip.AddrPortFrom(address, uint16(port))})
		}
	}
	return targets
}

func (s *clusterState) isReady(name string) bool {
	return s.nodes[name] != nil && kube.Ready(s.nodes[name])
}

// isStarting is false for a Node whose kubelet is silent, on which no wait should be spent.
func (s *clusterState) isStarting(name string) bool {
	return s.nodes[name] != nil && kube.ReadyCondition(s.nodes[name]).Status == corev1.ConditionFalse
}

func (s *clusterState) dnsIsOff() bool { return !s.wanted && len(s.pods) == 0 }

// lacksNetwork reports whether every Node that answers waits for a pod network.
func (s *clusterState) lacksNetwork() bool {
	waiting := false
	for _, node := range s.nodes {
		if kube.Ready(node) {
			return false
		}
		waiting = waiting || strings.Contains(kube.ReadyCondition(node).Message, "NetworkPluginNotReady")
	}
	return waiting
}

// awaitTargets returns findings where there is nothing to probe.
func (c Check) awaitTargets(ctx context.Context) (*clusterState, bootstrap.Findings, error) {
	defer c.Progress.Working("Waiting for CoreDNS")()
	// Where cluster.yaml installs nothing, or git does, a pod network may be hours away.
	expected := c.Cluster.Network.Plugin != "" || len(c.Cluster.Manifests) > 0
	state, err := c.await(ctx, c.Limits.Grace, func(s *clusterState) bool { return expected || !s.lacksNetwork() })
	if err != nil {
		return nil, nil, err
	}
	if state.lacksNetwork() && !expected {
		return nil, bootstrap.Findings{notChecked(bootstrap.SeverityWarning, "none is installed, so no Node is Ready and no pod can be reached",
			"set network.plugin: flannel in cluster.yaml, or install another pod network")}, nil
	}
	state, err = c.await(ctx, c.Limits.Ready, func(s *clusterState) bool {
		return s.dnsIsOff() || len(s.targets) > 0 && !slices.ContainsFunc(c.Nodes, s.isStarting)
	})
	if err == nil && len(state.targets) > 0 {
		state, err = c.await(ctx, c.Limits.Grace, func(s *clusterState) bool {
			return !slices.ContainsFunc(s.pods, func(pod corev1.Pod) bool { return s.isReady(pod.Spec.NodeName) && !kube.PodReady(&pod) })
		})
	}
	if err != nil || len(state.targets) > 0 {
		return state, nil, err
	}
	return nil, bootstrap.Findings{c.whyNoTarget(state)}, nil
}

func (c Check) whyNoTarget(state *clusterState) bootstrap.Finding {
	const fix = "see why with `kubeadm-vsphere doctor`"
	switch {
	case state.dnsIsOff():
		return notChecked(bootstrap.SeverityInfo, "CoreDNS is off or on the host's network, so there is no pod to connect to", "")
	case state.lacksNetwork():
		return checks.PodNetworkDown.Finding(subject, fmt.Sprintf("has started on no Node within %s, so none is Ready", c.Limits.Ready), fix)
	}
	return checks.DNSDown.Finding("kube-system/coredns",
		fmt.Sprintf("has no ready pod after %s, so pods cannot look up names, and TCP to pods was not tried", c.Limits.Ready), fix)
}

// await returns the last state that could be read, whether or not it has become as wanted.
func (c Check) await(ctx context.Context, limit time.Duration, wanted func(*clusterState) bool) (state *clusterState, _ error) {
	patient, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	nodes := kube.Watched{Resource: c.Client.CoreV1().Nodes()}
	pods := kube.Watched{Resource: c.Client.CoreV1().Pods(metav1.NamespaceSystem), Options: metav1.ListOptions{LabelSelector: dnsLabel}}
	err := kube.Await(patient, func(context.Context) error {
		latest, err := c.read(ctx)
		if err != nil {
			return err
		}
		state = latest
		if !wanted(state) {
			return errors.New("not yet")
		}
		return nil
	}, nodes, pods)
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case state == nil:
		return nil, err
	}
	return state, nil
}
