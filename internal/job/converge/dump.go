package converge

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// dumpShowsNodes reports whether a dump, which may be partial or another cluster's, tells which VMs have joined.
func (d *decision) dumpShowsNodes() bool {
	const fix = "dump this cluster with `kubectl get nodes,pods,daemonsets,deployments,configmaps -A -o json`"
	known := func(member bootstrap.Node) bool { return d.objectOn(member.VM) != nil }
	isControlPlane := func(object corev1.Node) bool { return kube.IsControlPlane(&object) }
	switch {
	case len(d.Objects.Nodes) == 0:
		d.Findings = append(d.Findings, checks.NotChecked.Finding("nodes",
			"the dump has no Node, which does not prove that there is no cluster, so init, joins and upgrades are not listed", fix))
		return false
	case !slices.ContainsFunc(d.Plan.Nodes, known):
		d.Findings = append(d.Findings, checks.WrongCluster.Finding("nodes", "the dump has no Node that runs on a VM of cluster.yaml", fix))
		return false
	case !slices.ContainsFunc(d.Objects.Nodes, isControlPlane):
		d.Findings = append(d.Findings, checks.NotChecked.Finding("control planes", "the dump has none, so it is partial", fix))
		d.Nodes = lists.Filter(d.Nodes, func(node Node) bool { return node.IsWorker() || node.Object != nil })
	}
	return true
}
