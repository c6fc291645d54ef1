package doctor

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// selected lists the nodes that a workload's selector and affinity allow.
func (d *diagnosis) selected(w kube.Workload) []*node {
	required := nodeaffinity.NewRequiredNodeAffinity(w.Pod.NodeSelector, w.Pod.Affinity)
	return slices.DeleteFunc(slices.Clone(d.nodes), func(n *node) bool {
		matches, _ := required.Match(n.Node)
		return !matches || w.Pod.NodeName != "" && w.Pod.NodeName != n.Name
	})
}

// schedulable reports whether any node would take a workload's pods.
func (d *diagnosis) schedulable(w kube.Workload) bool {
	return slices.ContainsFunc(d.selected(w), func(n *node) bool { return len(untoleratedTaints(w, n)) == 0 })
}

// untoleratedTaints lists the keys of the taints that keep a workload's pods off a node.
func untoleratedTaints(w kube.Workload, n *node) []string {
	var keys []string
	for _, taint := range n.Spec.Taints {
		if !tolerates(w, taint) && !slices.Contains(keys, taint.Key) {
			keys = append(keys, taint.Key)
		}
	}
	return keys
}

// tolerates also knows the tolerations that Kubernetes itself adds to a pod.
func tolerates(w kube.Workload, taint corev1.Taint) bool {
	switch taint.Key {
	case corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable:
		if taint.Effect == corev1.TaintEffectNoExecute {
			return true
		}
	case corev1.TaintNodeUnschedulable, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure,
		corev1.TaintNodePIDPressure, corev1.TaintNodeNetworkUnavailable:
		if w.Kind == kube.DaemonSets {
			return true
		}
	}
	unscheduled := w.Pod.NodeName != "" && taint.Effect == corev1.TaintEffectNoSchedule
	return unscheduled || taint.Effect == corev1.TaintEffectPreferNoSchedule ||
		slices.ContainsFunc(w.Pod.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(klog.Background(), &taint, true) })
}

func lacksNetwork(n *node) bool {
	ready := kube.ReadyCondition(n.Node)
	return ready.Status == corev1.ConditionFalse && strings.Contains(strings.ToLower(ready.Reason+ready.Message), "network")
}

// isNetworkAddon reports whether a workload is a DaemonSet that installs the CNI configuration.
func isNetworkAddon(w kube.Workload) bool {
	if w.Kind != kube.DaemonSets {
		return false
	}
	mountsCNI := slices.ContainsFunc(w.Pod.Volumes, func(v corev1.Volume) bool {
		return v.HostPath != nil && strings.HasPrefix(v.HostPath.Path, "/etc/cni")
	})
	wellKnown := containsAny(w.Name, "antrea-agent", "calico-node", "canal", "flannel", "kube-router", "weave-net")
	return mountsCNI || wellKnown || w.Name == "cilium"
}

// isClusterDNS reports whether a workload answers the pods' lookups.
func isClusterDNS(w kube.Workload) bool {
	app := w.Labels["k8s-app"]
	if app == "kube-dns" || w.Namespace != metav1.NamespaceSystem {
		return app == "kube-dns"
	}
	// kubeadm's Service selects pods by that label, whatever their workload is called.
	served := slices.Contains(strings.Split(w.Selector(), ","), "k8s-app=kube-dns")
	return served || app == "coredns" || strings.HasSuffix(w.Name, "coredns")
}

// runsCoreDNS goes by the image. Such a workload may answer the pods' lookups, or anybody else's.
func runsCoreDNS(w kube.Workload) bool {
	return w.Ready > 0 && slices.ContainsFunc(w.Pod.Containers, func(c corev1.Container) bool { return strings.Contains(c.Image, "coredns") })
}

func (d *diagnosis) firstWorkload(is func(kube.Workload) bool) (kube.Workload, bool) {
	if i := slices.IndexFunc(d.workloads, is); i >= 0 {
		return d.workloads[i], true
	}
	return kube.Workload{}, false
}
