package importer

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// Result is an imported cluster. It keeps what the sources say even where that is not valid; a finding then asks for the value.
type Result struct {
	Cluster  *bootstrap.Cluster
	Findings bootstrap.Findings
}

// Finish decides what depends on several sources. Call it once, last.
func (m *Import) Finish() (Result, error) {
	m.finishControlPlane()
	m.finishVCenters()
	m.finishAliases()
	m.finishFamilies()
	m.finishClusterID()
	m.finishTopology()
	if err := m.finishAddons(); err != nil {
		return Result{}, err
	}
	m.finishKubeadm()
	m.finishKubeProxy()
	m.finishNodes()
	m.reportExternalIPs()
	m.finishPools()
	m.hideReplacedEntries()
	m.cluster.Kubelet = m.kubeletJSON(m.kubelet)
	if err := m.validate(); err != nil {
		return Result{}, err
	}
	return Result{&m.cluster, m.findings}, nil
}

func (m *Import) finishControlPlane() {
	cluster := &m.cluster
	if _, read := m.origins["clusterConfiguration"]; read && cluster.Name == "" {
		cluster.Name = "kubernetes" // kubeadm's default
	}
	if cluster.ControlPlane.Endpoint == "" && len(m.endpoints) > 0 {
		cluster.ControlPlane.Endpoint = m.endpoints[0]
	}
	i := slices.IndexFunc(m.liveNodes, func(node liveNode) bool { return kube.IsControlPlane(node.Node) })
	if i >= 0 && cluster.KubernetesVersion == "" {
		cluster.KubernetesVersion = m.liveNodes[i].Status.NodeInfo.KubeletVersion
	}
}

// endpointAddress is not valid where the endpoint is a name.
func (m *Import) endpointAddress() netip.Addr {
	// The endpoint's port is optional.
	address, _ := netip.ParseAddr(cmp.Or(m.cluster.ControlPlane.Host(), m.cluster.ControlPlane.Endpoint))
	return address
}

var placeholder = regexp.MustCompile(`%%\w+%%|\{\{.*\}\}|\$\{?[A-Z_]+|<[\w -]+>`)

func (m *Import) finishVCenters() {
	if m.cluster.VCenters == nil {
		m.cluster.VCenters = []bootstrap.VCenter{}
	}
	for i, vcenter := range m.cluster.VCenters {
		field := fmt.Sprintf("vcenters[%d]", i)
		if file, mounted := m.authorities[vcenter.CAFile]; mounted {
			m.valueNeeded(field+".caFile", "is a path in an addon's container", "save "+file.String()+" beside cluster.yaml, and name that file")
		} else if _, err := input.ReadFile(vcenter.CAFile); vcenter.CAFile != "" && err != nil {
			m.valueNeeded(field+".caFile",
				"is a path on a node or in a container, and not on this machine",
				"copy the file beside cluster.yaml, and name the copy")
		}
		if slices.ContainsFunc(vcenter.Folders, placeholder.MatchString) {
			m.valueNeeded(field+".folders", "holds a placeholder that was never filled in", "write the folder's real path")
		}
		if slices.ContainsFunc(vcenter.Datacenters, placeholder.MatchString) {
			m.valueNeeded(field+".datacenters", "holds a placeholder that was never filled in", "write the datacenter's real name")
		}
	}
}

// finishFamilies compares the provider's IP families with the service subnets, which decide them in cluster.yaml.
func (m *Import) finishFamilies() {
	if network := m.cluster.Network; len(m.families) > 0 && !slices.Equal(m.families, network.Families()) {
		m.valueNeeded("network.serviceSubnets",
			fmt.Sprintf("gives the nodes the IP families %v, but the provider in %s has %v", network.Families(), m.origins["ipFamily"], m.families),
			"write the cluster's service subnets, the primary family first")
	}
}

// validate loads the result as every other command would.
func (m *Import) validate() error {
	text, err := m.cluster.Marshal()
	if err != nil {
		return err
	}
	cluster, err := bootstrap.Parse("cluster.yaml", text)
	if err == nil && cluster.Minor() >= release.OldestRendered {
		_, err = templates.Build(cluster)
	}
	problems, wrong := errors.AsType[diag.Problems](err)
	if !wrong {
		return err
	}
	for _, problem := range problems {
		message := problem.Message
		if message == input.Required {
			message = "is not in these sources"
		}
		m.valueNeeded(problem.Field, message, cmp.Or(problem.Fix, "correct the value"))
	}
	return nil
}
