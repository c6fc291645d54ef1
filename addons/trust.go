package addons

import (
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// trustFindings warns of thumbprints that this tool honours and the addons will not.
func trustFindings(cluster *bootstrap.Cluster) bootstrap.Findings {
	var findings bootstrap.Findings
	for _, vcenter := range cluster.VCenters {
		switch {
		case vcenter.Thumbprint == "":
		case proxied(cluster, vcenter):
			findings = append(findings, checks.ThumbprintUnused.Finding(vcenter.Server,
				"is reached through httpProxy, where the addons ignore a thumbprint and trust only public authorities",
				"set caFile in place of thumbprint, or add the server to httpProxy.noProxy"))
		case strings.Contains(vcenter.Server, ":"):
			findings = append(findings, checks.ThumbprintUnused.Finding(vcenter.Server,
				"is an IPv6 address, for which the cloud provider does not find the thumbprint",
				"set caFile in place of thumbprint, or give server a name and address this address"))
		}
	}
	return findings
}

func proxied(cluster *bootstrap.Cluster, vcenter bootstrap.VCenter) bool {
	if cluster.HTTPProxy == nil {
		return false
	}
	config := httpproxy.Config{HTTPSProxy: cluster.HTTPProxy.URL, NoProxy: strings.Join(noProxy(&bootstrap.Plan{Cluster: cluster}), ",")}
	proxy, err := config.ProxyFunc()(&url.URL{Scheme: "https", Host: vcenter.HostPort()})
	return err == nil && proxy != nil
}
