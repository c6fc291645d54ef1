package importer

import (
	"encoding/json"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// perNode reports what the bundle gives each node itself: its name, its address and its provider ID.
func (m *Import) perNode(subject string, from place) {
	m.notImported(subject, from, "it belongs to one node, and each gets its own from its VM",
		"to keep a Node's name or address, add it under nodes; --from-cluster does that for all")
}

// oneNodesValue reports a value with which the other nodes would fail, and which nothing replaces.
func (m *Import) oneNodesValue(subject string, from place) {
	m.notImported(subject, from, "its value fits one node alone, so the default takes its place",
		"if the default will not do, set a value that fits every node, such as 0.0.0.0 for an address; "+
			"a kubelet can also have its own in a pool of one VM")
}

// namesOneNode reports whether a list of addresses, host:port pairs or URLs has a host that is not the same on every node.
func namesOneNode(list string) bool {
	return slices.ContainsFunc(strings.Split(list, ","), func(host string) bool {
		host = strings.TrimSpace(host)
		if _, rest, isURL := strings.Cut(host, "://"); isURL {
			host = strings.TrimSuffix(rest, "/")
		}
		if bare, _, err := net.SplitHostPort(host); err == nil {
			host = bare
		}
		if ip, err := netip.ParseAddr(host); err == nil {
			return !ip.IsUnspecified() && !ip.IsLoopback()
		}
		// The kubelet fills in $(NAME) on each node.
		return host != "" && host != "localhost" && !strings.Contains(host, "$(")
	})
}

var (
	// memberFlags say which member of etcd this is. kubeadm works them out on each node.
	memberFlags = []string{"name", "initial-cluster", "initial-cluster-state"}
	addressFlag = regexp.MustCompile(`^((\w+-)*bind-address|address|listen-.*-urls|advertise-client-urls|initial-advertise-peer-urls)$`)
)

// isOneNodesFlag judges a flag of the control plane, etcd or an addon.
func isOneNodesFlag(name, value string) bool {
	return slices.Contains(memberFlags, name) && !strings.Contains(value, "$(") || addressFlag.MatchString(name) && namesOneNode(value)
}

// isOneNodesVariable knows the variables that stand for etcd's flags.
func isOneNodesVariable(variable corev1.EnvVar) bool {
	name, forEtcd := strings.CutPrefix(variable.Name, "ETCD_")
	return forEtcd && variable.ValueFrom == nil && isOneNodesFlag(strings.ToLower(strings.ReplaceAll(name, "_", "-")), variable.Value)
}

// dropHalfKeyPair takes out a certificate without its key, or the reverse. With one alone the kubelet does not start.
func (m *Import) dropHalfKeyPair(settings kubeletSettings) {
	const certificate, key = "tlsCertFile", "tlsPrivateKeyFile"
	for name, other := range map[string]string{certificate: key, key: certificate} {
		if setting, set := settings[name]; set && settings[other].value == "" && m.oneNodesFields[other] {
			m.oneNodesValue(name, setting.from)
			delete(settings, name)
		}
	}
}

// isOneNodesLabel knows the labels with a node's name, and those with its place, which the provider sets.
func isOneNodesLabel(key string) bool {
	return slices.Contains([]string{
		corev1.LabelHostname, corev1.LabelTopologyZone, corev1.LabelTopologyRegion,
		corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion,
	}, key)
}

// dropOneNodesProxyFields takes a node's own addresses out of kube-proxy's settings.
func (m *Import) dropOneNodesProxyFields(d document, settings fields) {
	if take[string](settings, "hostnameOverride") != "" {
		m.perNode("hostnameOverride", d.place("hostnameOverride"))
	}
	for _, name := range []string{"bindAddress", "healthzBindAddress", "metricsBindAddress", "winkernel.sourceVip"} {
		if namesOneNode(kubelet.Value(settings[name]).Text()) {
			m.oneNodesValue(name, d.place(name))
			delete(settings, name)
		}
	}
	const name = "nodePortAddresses"
	var subnets []netip.Prefix
	if json.Unmarshal(settings[name], &subnets) == nil && isOneNodesAddresses(subnets) {
		m.oneNodesValue(name, d.place(name))
		delete(settings, name)
	}
}

// isOneNodesAddresses reports whether subnets are, loopback aside, no more than one address of each IP family.
func isOneNodesAddresses(subnets []netip.Prefix) bool {
	subnets = lists.Filter(subnets, func(subnet netip.Prefix) bool { return !subnet.Addr().IsLoopback() })
	families := lists.SortedSet(lists.Map(subnets, func(subnet netip.Prefix) int { return subnet.Addr().BitLen() }))
	return len(subnets) > 0 && len(subnets) == len(families) &&
		!slices.ContainsFunc(subnets, func(subnet netip.Prefix) bool { return !subnet.IsSingleIP() })
}
