package doctor

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// checkPodNetwork does not go by the Nodes' readiness: an addon may write its CNI file, which makes them Ready, and then crash.
func (d *diagnosis) checkPodNetwork() {
	for _, w := range lists.Filter(d.workloads, isNetworkAddon) {
		down := d.outageOf(w, func(n *node) bool { return n.serving() || !n.explained && !n.waiting() && lacksNetwork(n) })
		if down == nil {
			continue
		}
		if strings.Contains(w.Name, "flannel") && slices.ContainsFunc(down.nodes, func(n *node) bool { return n.Spec.PodCIDR == "" }) {
			down.fix += "; Flannel exits on a Node without spec.podCIDR, which Nodes get only if the cluster has a pod subnet"
		}
		d.add(down.finding(checks.PodNetworkDown, "new pods there get no network"))
		for _, n := range down.nodes {
			n.networkDown = true
		}
	}
}

// turnedOff returns the addons that kubeadm-config or cluster.yaml does without.
func (d *diagnosis) turnedOff() (dns, proxy bool) {
	var declared kube.KubeadmSettings
	if d.declared != nil {
		_ = json.Unmarshal(d.declared.ClusterConfiguration, &declared) // it may be empty, and was validated
	}
	return declared.DNS.Disabled || d.kubeadm.DNS.Disabled, declared.Proxy.Disabled || d.kubeadm.Proxy.Disabled
}

func reinstall(addon string) string {
	return fmt.Sprintf("on a control plane, save the ClusterConfiguration of ConfigMap kube-system/kubeadm-config as FILE, "+
		"and run `kubeadm init phase addon %s --config FILE`", addon)
}

const withoutDNS = "pods cannot look up names"

func (d *diagnosis) checkDNS() {
	servers := lists.Filter(d.workloads, isClusterDNS)
	if len(servers) == 0 {
		if d.absenceCounts(kube.Deployments) {
			d.checkDNSIsOff()
		}
		return
	}
	dns := servers[0]
	switch {
	case slices.ContainsFunc(servers, func(w kube.Workload) bool { return w.Ready > 0 }):
	case dns.Kind == kube.Deployments && dns.Desired == 0:
		d.add(checks.DNSDown.Finding(dns.Namespace+"/"+dns.Name, fmt.Sprintf("%s is scaled to zero, so %s", dns, withoutDNS),
			fmt.Sprintf("kubectl -n %s scale deployment %s --replicas=2", dns.Namespace, dns.Name)))
	case !dns.HasStatus, d.waitsForTaint(dns) != nil, d.noPodNetwork(): // the last two have findings of their own
	default:
		starting, why, fix := false, "none of its pods was found", eventsAdvice(dns)
		if pods := d.objects.PodsOf(dns); len(d.nodes) > 0 && !d.schedulable(dns) {
			why = "it selects or tolerates no Node"
		} else if len(pods) > 0 {
			starting, why, fix = d.isStarting(pods[0]), whyUnready(pods[0]), podAdvice(pods[0])
		}
		message := fmt.Sprintf("%s has no ready pod, so %s: %s", dns, withoutDNS, why)
		d.add(softenIfStarting(starting, checks.DNSDown.Finding(dns.Namespace+"/"+dns.Name, message, fix)))
	}
}

// checkDNSIsOff judges a cluster without kubeadm's CoreDNS.
func (d *diagnosis) checkDNSIsOff() {
	const subject = "kube-system/coredns"
	fix := reinstall("coredns") + "; if another DNS server does its work, set dns.disabled there"
	off, _ := d.turnedOff()
	switch other, found := d.firstWorkload(runsCoreDNS); {
	case off:
	case found:
		d.add(warning(checks.DNSDown).Finding(subject, fmt.Sprintf("is not installed, so %s unless %s replaces it", withoutDNS, other), fix))
	default:
		d.add(checks.DNSDown.Finding(subject, "no workload runs CoreDNS, so "+withoutDNS, fix))
	}
}

func (d *diagnosis) noPodNetwork() bool {
	return len(d.nodes) > 0 && !slices.ContainsFunc(d.nodes, func(n *node) bool { return !n.networkDown && !lacksNetwork(n) })
}

const withoutProxy = "Service addresses do not work"

func (d *diagnosis) checkKubeProxy() {
	proxies := lists.Filter(d.workloads, func(w kube.Workload) bool {
		return w.Namespace == metav1.NamespaceSystem && (w.Name == "kube-proxy" || w.Labels["k8s-app"] == "kube-proxy")
	})
	for _, w := range proxies {
		if w.Kind != kube.DaemonSets {
			continue
		}
		if down := d.outageOf(w, (*node).serving); down != nil {
			d.add(down.finding(checks.KubeProxyDown, withoutProxy+" there"))
		} else if len(proxies) == 1 && len(d.nodes) > 0 && w.HasStatus && w.Desired == 0 && d.proxyReplacement() == "" {
			d.add(checks.KubeProxyDown.Finding(w.Namespace+"/"+w.Name,
				fmt.Sprintf("%s runs on no Node, so %s", w, withoutProxy), "correct its node selector, affinity or tolerations"))
		}
	}
	if len(proxies) == 0 && d.absenceCounts(kube.DaemonSets) {
		d.checkProxyIsOff()
	}
}

// checkProxyIsOff judges a cluster without kube-proxy. Before 1.31, only the lack of its ConfigMap tells kubeadm to leave it out.
func (d *diagnosis) checkProxyIsOff() {
	const subject = "kube-system/kube-proxy"
	_, off := d.turnedOff()
	_, err := d.objects.ConfigMap(metav1.NamespaceSystem, "kube-proxy")
	fix := reinstall("kube-proxy") + "; if the network addon does its work, set proxy.disabled there and delete ConfigMap " + subject
	switch replacement := d.proxyReplacement(); {
	case off, replacement != "" && errors.Is(err, kube.ErrNotFound):
	// Calico replaces it only in its eBPF mode. Without the ConfigMap, kube-proxy may have been left out for that.
	case replacement == "", strings.Contains(replacement, "calico") && err == nil:
		d.add(checks.KubeProxyDown.Finding(subject, "there is no kube-proxy although kubeadm-config has it on, so "+withoutProxy, fix))
	default:
		d.add(warning(checks.KubeProxyDown).Finding(subject,
			fmt.Sprintf("there is no kube-proxy although kubeadm-config has it on, so %s unless %s replaces it", withoutProxy, replacement), fix))
	}
}

// proxyReplacement names a DaemonSet that can be set to do kube-proxy's work, or nothing.
func (d *diagnosis) proxyReplacement() string {
	for _, w := range d.workloads {
		if w.Kind == kube.DaemonSets && containsAny(w.Name, "antrea", "calico", "cilium", "kube-router", "ovn") {
			return w.Name
		}
	}
	return ""
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
