package converge

import (
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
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

// Starting reports whether a control plane's init was cut short, and no control plane has got further. No API server may run yet.
func Starting(plan *bootstrap.Plan, answers map[string]Answer) bool {
	return len(controlPlanesAt(plan, answers, Initializing)) > 0 && len(controlPlanesAt(plan, answers, Joined)) == 0
}

func controlPlanesAt(plan *bootstrap.Plan, answers map[string]Answer, stage Stage) []bootstrap.Node {
	return lists.Filter(plan.ControlPlanes(), func(member bootstrap.Node) bool {
		report := answers[member.Name].Report
		return report != nil && report.Stage == stage
	})
}

// startCluster chooses the first control plane, unless any node has a part of a cluster.
func (d *decision) startCluster() {
	first := slices.IndexFunc(d.Nodes, func(n Node) bool { return n.IsControlPlane() && n.Report.Stage == Initializing })
	if first < 0 {
		first = slices.IndexFunc(d.Nodes, Node.IsControlPlane)
	}
	var used, unknown []string
	for _, member := range d.Plan.Nodes {
		switch answer := d.Answers[member.Name]; {
		case answer.Report == nil && answer.Reached:
			unknown = append(unknown, member.Name)
		case answer.Report == nil, answer.Report.Stage == Bare:
		case answer.Report.Stage != Initializing || first < 0 || member.Name != d.Nodes[first].Name:
			used = append(used, member.Name)
		}
	}
	d.checkNoCluster(used, unknown)
	if first < 0 || d.Findings.Ignore(d.Ignored).Err() != nil {
		return
	}
	starter := d.Nodes[first]
	d.Init = &starter
	d.Joins = lists.Filter(d.Nodes, func(n Node) bool { return n.Name != starter.Name })
}

// checkNoCluster takes the nodes on which kubeadm has run, and those that have answered and not said whether it has.
func (d *decision) checkNoCluster(used, unknown []string) {
	refuse := func(message, fix string) {
		d.Findings = append(d.Findings, checks.ClusterExists.Finding(d.Plan.Cluster.Name, message+", so no new cluster is started", fix))
	}
	switch members := controlPlanesAt(d.Plan, d.Answers, Joined); {
	case len(members) > 0:
		refuse("has the control plane "+members[0].Name+", but none has an admin.conf", "pass the cluster's --kubeconfig")
	case len(used) > 0:
		refuse("has no control plane that shows a cluster, but kubeadm has already run on "+term.List(used),
			"check vcenters[].folders and pools in cluster.yaml; if the control plane is lost, `kubeadm-vsphere restore FILE` rebuilds it "+
				"from a backup; to start over and lose that cluster, run `kubeadm reset` on those VMs, and then `kubeadm-vsphere reset` for each")
	case len(unknown) > 0:
		refuse("may exist already, since "+term.List(unknown)+" could not say whether kubeadm has run there", "mend that first")
	}
}
