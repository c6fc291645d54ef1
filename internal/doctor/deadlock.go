package doctor

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
)

// wait is a chain of things that wait for each other, down to the uninitialized taint, and the change that cuts it.
type wait struct {
	links []string
	fix   string
}

// after puts a link in front, whose fix is the nearer one.
func (w *wait) after(fix, format string, args ...any) *wait {
	return &wait{append([]string{fmt.Sprintf(format, args...)}, w.links...), fix}
}

// checkDeadlock looks for a chain from the cloud provider to the taint that only it removes.
func (e *exam) checkDeadlock() {
	if e.provider == nil || !slices.ContainsFunc(e.nodes, (*node).waiting) {
		return
	}
	// The provider's pod counts as ready while it waits for DNS, since it has no probes.
	for _, cycle := range []*wait{e.waitsForTaint(e.provider.Workload), e.waitsForDNS()} {
		if cycle != nil {
			e.fault(e.provider, checks.BootstrapDeadlock, e.provider.subject(), e.applyFix(cycle.fix),
				"the cloud provider waits for itself:\n- %s\n- only the cloud provider removes that taint", strings.Join(cycle.links, "\n- "))
		}
	}
}

// waitsForTaint returns how a workload that can run nowhere waits for a node to be initialised, or nil.
func (e *exam) waitsForTaint(w kube.Workload) *wait {
	if w.Ready > 0 {
		return nil
	}
	var found *wait
	for _, n := range e.selected(w) {
		keys := barriers(w, n)
		chain := e.waitsOn(w, n, keys)
		if chain == nil && len(keys) == 0 && (kube.Ready(n.Node) || w.Pod.HostNetwork) {
			return nil
		}
		if found == nil {
			found = chain
		}
	}
	return found
}

func (e *exam) waitsOn(w kube.Workload, n *node, barriers []string) *wait {
	if slices.Contains(barriers, kube.TaintUninitialized) {
		return new(wait).after("give "+w.String()+" a toleration for "+kube.TaintUninitialized+" with operator Exists",
			"%s does not tolerate the taint %s", w, kube.TaintUninitialized)
	}
	cni, found := e.networkAddon()
	if !found || kube.ReadyCondition(n.Node).Status != corev1.ConditionFalse || cni.String() == w.String() || !barredUntilInitialised(cni, n) {
		return nil
	}
	chain := e.waitsOn(cni, n, []string{kube.TaintUninitialized})
	chain = chain.after(chain.fix, "Node %s is not Ready without the network addon", n.Name)
	switch {
	case !w.Pod.HostNetwork:
		return chain.after("set hostNetwork: true and dnsPolicy: Default on the cloud provider, and let it tolerate "+corev1.TaintNodeNotReady, "%s needs the pod network", w)
	case slices.Contains(barriers, corev1.TaintNodeNotReady):
		return chain.after("give "+w.String()+" a toleration for "+corev1.TaintNodeNotReady+" with operator Exists", "%s does not tolerate the taint %s", w, corev1.TaintNodeNotReady)
	}
	return nil
}

func barredUntilInitialised(w kube.Workload, n *node) bool {
	return slices.Contains(barriers(w, n), kube.TaintUninitialized)
}

func (e *exam) waitsForDNS() *wait {
	pod := e.provider.Pod
	usesClusterDNS := pod.DNSPolicy == corev1.DNSClusterFirstWithHostNet || !pod.HostNetwork && (pod.DNSPolicy == "" || pod.DNSPolicy == corev1.DNSClusterFirst)
	name := e.nameToResolve()
	dns, found := e.clusterDNS()
	if !usesClusterDNS || name == "" || !found {
		return nil
	}
	chain := e.waitsForTaint(dns)
	if chain == nil {
		return nil
	}
	return chain.after(fmt.Sprintf("set dnsPolicy: Default on %s, so that it uses the host's DNS", e.provider),
		"%s asks the cluster's DNS for %s\n- %s has no ready pod", e.provider, name, dns)
}

// nameToResolve returns a name that the provider must look up to reach vCenter or the API server, or nothing if it needs none.
func (e *exam) nameToResolve() string {
	var servers []string
	for _, entry := range e.provider.vcenters() {
		servers = append(servers, entry.Server)
	}
	if !e.provider.configured() {
		for _, server := range e.servers() {
			servers = append(servers, server.Server)
		}
	}
	if len(servers) == 0 && len(e.provider.Pod.HostAliases) == 0 {
		return "vCenter's name"
	}
	if endpoint, _ := e.provider.Env("KUBERNETES_SERVICE_HOST"); endpoint != "" {
		servers = append(servers, endpoint)
	}
	for _, server := range servers {
		if _, err := netip.ParseAddr(server); err != nil && !e.provider.alias(server).IsValid() {
			return server
		}
	}
	return ""
}
