package doctor

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// waitChain lists things that wait for each other, down to the uninitialized taint, and the change that cuts it.
type waitChain struct {
	links []string
	fix   string
}

// prepend returns the chain with a link in front, and with that link's fix.
func (w *waitChain) prepend(link, fix string) *waitChain {
	return &waitChain{append([]string{link}, w.links...), fix}
}

// checkDeadlock looks for a chain from the cloud provider to the taint that only it removes.
func (d *diagnosis) checkDeadlock() {
	if d.provider == nil || !slices.ContainsFunc(d.nodes, (*node).waiting) {
		return
	}
	// The provider's pod counts as ready while it waits for DNS, since it has no probes.
	for _, cycle := range []*waitChain{d.waitsForTaint(d.provider.Workload), d.waitsForDNS()} {
		if cycle != nil {
			d.reportBroken(d.provider, checks.BootstrapDeadlock.Finding(d.provider.subject(),
				fmt.Sprintf("the cloud provider waits for itself:\n- %s\n- only the cloud provider removes that taint",
					strings.Join(cycle.links, "\n- ")),
				d.applyFix(cycle.fix)))
		}
	}
}

// waitsForTaint returns how a workload that can run nowhere waits for a node to be initialised, or nil.
func (d *diagnosis) waitsForTaint(w kube.Workload) *waitChain {
	if w.Ready > 0 {
		return nil
	}
	var found *waitChain
	cni, _ := d.firstWorkload(isNetworkAddon)
	for _, n := range d.selected(w) {
		keys := untoleratedTaints(w, n)
		chain := waitsOn(w, cni, n, keys)
		if chain == nil && len(keys) == 0 && (kube.Ready(n.Node) || w.Pod.HostNetwork) {
			return nil
		}
		found = cmp.Or(found, chain)
	}
	return found
}

// waitsOn is waitsForTaint for one node. cni is the zero Workload where there is no network addon.
func waitsOn(w, cni kube.Workload, n *node, untolerated []string) *waitChain {
	if slices.Contains(untolerated, wellknown.TaintUninitialized) {
		return new(waitChain).prepend(
			fmt.Sprintf("%s does not tolerate the taint %s", w, wellknown.TaintUninitialized),
			"give "+w.String()+" a toleration for "+wellknown.TaintUninitialized+" with operator Exists")
	}
	notReady := kube.ReadyCondition(n.Node).Status == corev1.ConditionFalse
	if cni.Pod == nil || !notReady || cni.String() == w.String() ||
		!slices.Contains(untoleratedTaints(cni, n), wellknown.TaintUninitialized) {
		return nil
	}
	chain := waitsOn(cni, cni, n, []string{wellknown.TaintUninitialized})
	chain = chain.prepend(fmt.Sprintf("Node %s is not Ready without the network addon", n.Name), chain.fix)
	switch {
	case !w.Pod.HostNetwork:
		return chain.prepend(
			fmt.Sprintf("%s needs the pod network", w),
			"set hostNetwork: true and dnsPolicy: Default on the cloud provider, and let it tolerate "+corev1.TaintNodeNotReady)
	case slices.Contains(untolerated, corev1.TaintNodeNotReady):
		return chain.prepend(
			fmt.Sprintf("%s does not tolerate the taint %s", w, corev1.TaintNodeNotReady),
			"give "+w.String()+" a toleration for "+corev1.TaintNodeNotReady+" with operator Exists")
	}
	return nil
}

func (d *diagnosis) waitsForDNS() *waitChain {
	pod := d.provider.Pod
	clusterFirst := pod.DNSPolicy == "" || pod.DNSPolicy == corev1.DNSClusterFirst
	usesClusterDNS := pod.DNSPolicy == corev1.DNSClusterFirstWithHostNet || !pod.HostNetwork && clusterFirst
	name := d.nameToResolve()
	dns, found := d.firstWorkload(isClusterDNS)
	if !usesClusterDNS || name == "" || !found {
		return nil
	}
	chain := d.waitsForTaint(dns)
	if chain == nil {
		return nil
	}
	return chain.prepend(
		fmt.Sprintf("%s asks the cluster's DNS for %s\n- %s has no ready pod", d.provider, name, dns),
		fmt.Sprintf("set dnsPolicy: Default on %s, so that it uses the host's DNS", d.provider))
}

// nameToResolve returns a name that the provider must look up to reach vCenter or the API server, or nothing if it needs none.
func (d *diagnosis) nameToResolve() string {
	var servers []string
	for _, entry := range d.provider.vcenters() {
		servers = append(servers, entry.Server)
	}
	if !d.provider.configured() {
		for _, server := range d.servers() {
			servers = append(servers, server.Server)
		}
	}
	if len(servers) == 0 && len(d.provider.Pod.HostAliases) == 0 {
		return "vCenter's name"
	}
	if endpoint, _ := d.provider.Env("KUBERNETES_SERVICE_HOST"); endpoint != "" {
		servers = append(servers, endpoint)
	}
	for _, server := range servers {
		if _, err := netip.ParseAddr(server); err != nil && !d.provider.alias(server).IsValid() {
			return server
		}
	}
	return ""
}
