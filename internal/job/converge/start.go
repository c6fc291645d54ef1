package converge

import (
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// AnyReport reports whether any node has said that of itself.
func AnyReport(answers map[string]Answer, holds func(Report) bool) bool {
	for _, answer := range answers {
		if answer.Report != nil && holds(*answer.Report) {
			return true
		}
	}
	return false
}

// startCluster chooses the first control plane, unless any node has a part of a cluster.
func (d *decision) startCluster() {
	first := slices.IndexFunc(d.Nodes, func(n Node) bool { return n.IsControlPlane() && n.Report.Stage == Initializing })
	if first < 0 {
		first = slices.IndexFunc(d.Nodes, Node.IsControlPlane)
	}
	var used []string
	for _, member := range d.Plan.Nodes {
		report := d.Answers[member.Name].Report
		resumed := first >= 0 && member.Name == d.Nodes[first].Name && report.Stage == Initializing
		if report != nil && report.Stage != Bare && !resumed {
			used = append(used, member.Name)
		}
	}
	if len(used) > 0 {
		d.Findings = append(d.Findings, checks.ClusterExists.Finding(d.Plan.Cluster.Name,
			"no control plane shows a cluster, but kubeadm has already run on "+term.List(used)+", so no new cluster is started",
			"check vcenters[].folders and pools in cluster.yaml; to start over and lose that cluster, run `kubeadm reset` on those VMs"))
	}
	if first < 0 || d.Findings.Ignore(d.Ignored).Err() != nil {
		return
	}
	starter := d.Nodes[first]
	d.Init = &starter
	d.Joins = lists.Filter(d.Nodes, func(n Node) bool { return n.Name != starter.Name })
}
