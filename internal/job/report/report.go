// Package report makes the file that a user sends to the maintainers: versions, findings and the topology, with names replaced.
//
// Nothing gets into it by default. Each field is copied by a line that says how, so a new field is left out.
// Of free text, only the words of a vocabulary stay, so a name that nobody has listed is replaced too.
package report

import (
	"errors"
	"net/netip"
	"runtime"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/build"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const (
	// Kind tells a report from other files.
	Kind    = "Report"
	version = 1

	header = "# Made by `kubeadm-vsphere doctor --report`. Read it before you send it.\n" +
		"# Names and addresses are made up. Equal ones stay equal, and addresses stay in their subnets.\n"
)

// Input is what a run has seen. Any part may be missing.
type Input struct {
	Cluster  *bootstrap.Cluster
	Objects  *kube.Snapshot
	Topology *bootstrap.Topology
	// VMOf holds each Node's VM, where that was found.
	VMOf map[string]*bootstrap.VM
	// Logins holds the accounts that were sent to a vCenter, whose answer may repeat them.
	Logins   []bootstrap.Account
	Findings bootstrap.Findings
	// Err is what the run ended with.
	Err error
}

type file struct {
	Kind     string              `json:"kind"`
	Version  int                 `json:"version"`
	Versions versions            `json:"versions"`
	Error    *failure            `json:"error,omitempty"`
	Findings bootstrap.Findings  `json:"findings,omitempty"`
	Keys     []string            `json:"keys,omitempty"`
	Nodes    []node              `json:"nodes,omitempty"`
	Topology *bootstrap.Topology `json:"topology,omitempty"`
}

type versions struct {
	Program  string `json:"program"`
	Platform string `json:"platform"`
	// Kubernetes is that of cluster.yaml.
	Kubernetes    string `json:"kubernetes,omitempty"`
	CloudProvider string `json:"cloudProvider,omitempty"`
	CSIDriver     string `json:"csiDriver,omitempty"`
}

type failure struct {
	Message string `json:"message"`
	Fix     string `json:"fix,omitempty"`
}

type node struct {
	Name         string       `json:"name"`
	ControlPlane bool         `json:"controlPlane,omitempty"`
	Ready        bool         `json:"ready"`
	VM           string       `json:"vm,omitempty"`
	ProviderID   string       `json:"providerID,omitempty"`
	SystemUUID   string       `json:"systemUUID,omitempty"`
	IPs          []netip.Addr `json:"ips,omitempty"`
	Kubelet      string       `json:"kubelet,omitempty"`
	Runtime      string       `json:"runtime,omitempty"`
	OS           string       `json:"os,omitempty"`
	Kernel       string       `json:"kernel,omitempty"`
}

// Marshal returns the report as YAML.
func Marshal(in Input) ([]byte, error) {
	r := newReplacer()
	out := file{Kind: Kind, Version: version, Versions: versions{Program: build.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}}

	// Text comes last, once every name is known.
	r.learnLogins(in.Logins)
	if in.Topology != nil && len(in.Topology.VCenters) > 0 {
		out.Topology = r.topology(in.Topology)
	}
	if in.Cluster != nil {
		r.learnCluster(in.Cluster)
		out.Versions.Kubernetes, out.Keys = versionIn(in.Cluster.KubernetesVersion), keysOf(in.Cluster)
	}
	if in.Objects != nil {
		r.learnObjects(in.Objects)
		out.Versions.CloudProvider, out.Versions.CSIDriver = addonVersion(in.Objects.Provider()), addonVersion(in.Objects.CSIController())
		out.Nodes = lists.Map(in.Objects.Nodes, func(n corev1.Node) node { return r.node(&n, in.VMOf[n.Name]) })
	}
	out.Findings = lists.Map(in.Findings, r.finding)
	if _, amongFindings := errors.AsType[*bootstrap.Refusal](in.Err); in.Err != nil && !amongFindings {
		out.Error = &failure{Message: r.text(in.Err.Error()), Fix: r.text(diag.Fix(in.Err))}
	}

	text, err := toyaml.Ordered(&out)
	return append([]byte(header), text...), err
}

func (r *replacer) finding(f bootstrap.Finding) bootstrap.Finding {
	return bootstrap.Finding{Check: f.Check, Severity: f.Severity, Subject: r.text(f.Subject), Message: r.text(f.Message), Fix: r.text(f.Fix)}
}

func (r *replacer) node(n *corev1.Node, vm *bootstrap.VM) node {
	info := n.Status.NodeInfo
	out := node{
		Name:         r.name(nodeKind, n.Name),
		ControlPlane: kube.IsControlPlane(n),
		Ready:        kube.Ready(n),
		ProviderID:   r.text(n.Spec.ProviderID),
		SystemUUID:   r.name(idKind, info.SystemUUID),
		IPs:          lists.Map(kube.InternalIPs(n), r.address),
		Kubelet:      versionIn(info.KubeletVersion),
		Runtime:      r.product(info.ContainerRuntimeVersion),
		OS:           r.product(info.OSImage),
		Kernel:       versionIn(info.KernelVersion),
	}
	if vm != nil {
		out.VM = r.path(vmKind, vm.Path)
	}
	return out
}

func addonVersion(addon *kube.Addon) string {
	if addon == nil {
		return ""
	}
	if release := versionIn(addon.Tag()); release != "" {
		return release
	}
	return "unknown"
}
