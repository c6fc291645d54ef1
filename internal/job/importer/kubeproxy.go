package importer

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	kubeproxy "k8s.io/kube-proxy/config/v1alpha1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// defaultProxy holds what kubeadm writes where it was told nothing.
var defaultProxy = map[string]string{
	"bindAddress": `"0.0.0.0"`, "clientConnection.kubeconfig": `"/var/lib/kube-proxy/kubeconfig.conf"`,
	"logging.options.json.infoBufferSize": `"0"`, "logging.options.text.infoBufferSize": `"0"`,
}

// zeroCounts lists the fields in which kube-proxy tells zero from unset.
var zeroCounts = []string{
	"conntrack.maxPerCore", "conntrack.min", "conntrack.tcpCloseWaitTimeout", "conntrack.tcpEstablishedTimeout",
	"iptables.localhostNodePorts", "iptables.masqueradeBit", "nftables.masqueradeBit", "oomScoreAdj",
}

func (m *Import) addKubeProxy(d document) {
	// Releases before 1.26 wrote it into every cluster.
	if value, from := d.cut("udpIdleTimeout"); value != nil && value.Value != "0s" {
		m.notImported("udpIdleTimeout", from, "it served the userspace mode, which is gone", noAction)
	}
	settings := decode[kubeproxy.KubeProxyConfiguration](m, d, "kube-proxy")
	m.dropOneNodesProxyFields(d, settings)
	m.mergeFields("kubeProxy", m.kubeProxy, settings, d)
}

// finishKubeProxy leaves out the defaults, and the pods' subnets, which kubeadm copies there.
func (m *Import) finishKubeProxy() {
	m.kubeProxy.drop(defaultProxy)
	maps.DeleteFunc(m.kubeProxy, func(name string, value json.RawMessage) bool {
		zero := slices.Contains([]string{"0", "false", `""`, `"0s"`, "[]"}, string(value))
		return zero && !slices.Contains(zeroCounts, name) && !strings.HasPrefix(name, "featureGates.")
	})
	m.kubeProxy.drop(map[string]string{"clusterCIDR": string(encode(lists.Join(m.cluster.Network.PodSubnets, ",")))})
	m.cluster.KubeProxy = m.kubeProxy.nested()
}
