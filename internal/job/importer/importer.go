// Package importer makes one cluster.yaml from the configuration of a cluster that
// someone else built. Every setting is carried over, has the value that it would
// get anyway, or is the subject of a finding. Secrets are never copied or quoted.
package importer

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// Fixes that several findings share.
const (
	noAction         = "no action is needed"
	importInTreeFile = "see that the file it names is among those imported: it holds the vCenter and the folder"
)

// Import gathers sources. Where two disagree the first counts, and a finding names the other.
type Import struct {
	cluster  bootstrap.Cluster
	findings bootstrap.Findings
	reported map[bootstrap.Finding]bool
	// origins holds where each value of cluster.yaml came from.
	origins map[string]place

	kubeadm, kubeProxy fields
	kubelet            kubeletSettings
	// oneNodesFields holds the kubelet's fields of which a value was left out, as one node's own.
	oneNodesFields map[string]bool
	roles          map[bootstrap.Role]*role
	// endpoints holds addresses of the API server, for a cluster without controlPlaneEndpoint.
	endpoints []string
	families  []bootstrap.Family
	csi       csiFacts
	kubeVIP   foundAddon
	// aliases and authorities are how the addons' pods reach vCenter. The CA files go by their path in the container.
	aliases     []corev1.HostAlias
	authorities map[string]kube.File
	liveNodes   []liveNode
	inTree      bool
	// environmentCAFile is the user's own, which the look-up of VMs uses.
	environmentCAFile string
}

// New returns an import with no source yet.
func New() *Import {
	return &Import{
		cluster: bootstrap.Cluster{APIVersion: bootstrap.APIVersion, Kind: bootstrap.ClusterKind},
		origins: map[string]place{}, kubeadm: fields{}, kubeProxy: fields{}, kubelet: kubeletSettings{},
		roles: map[bootstrap.Role]*role{}, reported: map[bootstrap.Finding]bool{}, authorities: map[string]kube.File{},
		oneNodesFields: map[string]bool{},
	}
}

// place is where a setting is written: a file or an object, and a line if that is known.
type place struct {
	source string
	line   int
}

func (p place) String() string {
	if p.line == 0 {
		return p.source
	}
	return fmt.Sprintf("%s:%d", p.source, p.line)
}

func (p place) at(line int) place { return place{p.source, line} }

func (m *Import) report(finding bootstrap.Finding) {
	if !m.reported[finding] {
		m.findings, m.reported[finding] = append(m.findings, finding), true
	}
}

func (m *Import) notInEffect(subject string, from place, why, fix string) {
	m.report(checks.KeyNotInEffect.Finding(subject, fmt.Sprintf("in %s has no effect: %s", from, why), fix))
}

func (m *Import) notImported(subject string, from place, why, fix string) {
	m.report(checks.NotImported.Finding(subject, fmt.Sprintf("is set in %s, but left out: %s", from, why), fix))
}

func (m *Import) secretLeftOut(subject string, from place) {
	m.notImported(subject, from, "its value may be a secret, and cluster.yaml holds none", "if it is none, add it by hand")
}

func (m *Import) loginLeftOut(server string, from place) {
	m.notImported("the login for "+server, from, "cluster.yaml never holds one",
		"set VSPHERE_USER and VSPHERE_PASSWORD, or vcenters[].credentialsFile; `apply` writes the Secrets from them")
}

// valueNeeded asks for a field of cluster.yaml, once.
func (m *Import) valueNeeded(field, message, fix string) {
	asked := slices.ContainsFunc(m.findings, func(f bootstrap.Finding) bool { return f.Check == checks.ValueNeeded.ID && f.Subject == field })
	if !asked {
		m.report(checks.ValueNeeded.Finding(field, message, fix))
	}
}

// usesInTree reports the in-tree provider once, however many settings ask for it.
func (m *Import) usesInTree(subject string, from place) {
	if m.inTree {
		return
	}
	m.inTree = true
	m.report(checks.InTreeProvider.As(bootstrap.SeverityWarning).Finding(subject,
		fmt.Sprintf("in %s belongs to the in-tree vSphere provider, which Kubernetes 1.30 removed; "+
			"cluster.yaml describes the external one", from),
		"run `kubeadm-vsphere migrate` before the upgrade to 1.30"))
}

// mergeValue gives a field of cluster.yaml its value, unless an earlier source gave it another.
func mergeValue[T comparable](m *Import, field string, target *T, value T, from place) {
	var unset T
	switch {
	case value == unset || value == *target:
	case *target == unset:
		*target, m.origins[field] = value, from
	default:
		m.conflict(field, from)
	}
}

// mergeList sets a list of cluster.yaml, unless an earlier source gave it another value.
func mergeList[T comparable](m *Import, field string, target *[]T, values []T, from place) {
	switch {
	case len(values) == 0 || slices.Equal(values, *target):
	case len(*target) == 0:
		*target, m.origins[field] = values, from
	default:
		m.conflict(field, from)
	}
}

func (m *Import) conflict(field string, from place) {
	m.notImported(field, from, fmt.Sprintf("%s gives it another value, which is kept", m.origins[field]), "check which of the two is in use")
}
