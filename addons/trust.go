package addons

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/kustomize"
)

// providerThumbprints returns each vCenter's thumbprint in a form that the provider compares.
// An old release knows only SHA-1, and gets that digest of the very certificate that is pinned.
func providerThumbprints(plan *bootstrap.Plan) ([]string, error) {
	cluster := plan.Cluster
	// Without a topology, only the images are asked for.
	needsSHA1 := plan.Topology != nil && providerBefore(cluster, "1.29.2")
	var thumbprints []string
	var problems diag.Problems
	for i, vcenter := range cluster.VCenters {
		thumbprint := vcenter.Thumbprint
		if needsSHA1 && len(strings.Split(thumbprint, ":")) == sha256.Size {
			seen := plan.Topology.VCenters[i].Certificate
			if seen.SHA256 != thumbprint || seen.SHA1 == "" {
				problems = append(problems, kustomize.ProblemAt(cluster, fmt.Sprintf("vcenters[%d].thumbprint", i),
					"is a SHA-256 digest, the cloud provider "+Versions(cluster).Provider+" compares only SHA-1, "+
						"and the topology does not hold that certificate's",
					"save the topology again, or set the SHA-1 thumbprint or caFile"))
			}
			thumbprint = seen.SHA1
		}
		thumbprints = append(thumbprints, thumbprint)
	}
	return thumbprints, problems.Err()
}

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
		case cluster.CSI != nil && len(cluster.VCenters) > 1:
			findings = append(findings, checks.ThumbprintUnused.Finding(vcenter.Server,
				"is one of several vCenters, so the CSI driver's syncer ignores its thumbprint on some starts, exits, and keeps new nodes waiting",
				"set caFile in place of thumbprint"))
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
