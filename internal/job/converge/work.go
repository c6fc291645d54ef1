// Package converge works out what separates a cluster from cluster.yaml, going by vCenter, the API server and each node's own report.
package converge

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/order"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
)

// Facts is all that the work is decided from.
type Facts struct {
	Plan *bootstrap.Plan
	// Objects is nil where no control plane has a cluster to show.
	Objects *kube.Snapshot
	// Answers has an entry for each node that was asked, by name. It is nil where the objects are a dump, and no node is asked.
	Answers map[string]Answer
	// Ignored names the checks whose errors keep no node from its work.
	Ignored []string
	// Surplus holds VMs that are to be destroyed, and are not in the plan. Replaced is one whose place a new VM has in the plan.
	Surplus  []*bootstrap.VM
	Replaced *bootstrap.VM
}

// Answer is what came of asking a node for its report.
type Answer struct {
	// Report is nil if there is none, and the findings then say why.
	Report *Report
	// Reached says that the machine has answered at all.
	Reached  bool
	Findings bootstrap.Findings
}

// Node is a planned node, with what is known of it.
type Node struct {
	bootstrap.Node
	// Object is nil until the node has joined. Report is empty where the node was not asked.
	Object *corev1.Node
	Report Report
}

// Work is what brings the nodes to cluster.yaml. Each list is in the order of the work.
type Work struct {
	// Nodes holds all that can be worked on, whether or not they need it.
	Nodes []Node
	// Init is the control plane that starts the cluster, if it has yet to be.
	Init     *Node
	Joins    []Node
	Upgrades []Node
	// Renewals has the control planes first.
	Renewals []Renewal
	// Settings holds the changes to the control plane's settings. Without any, Carried words what its upgrade repairs in kubeadm-config.
	Settings []Change
	Carried  []string
	// Removals holds the Nodes whose VM is not in cluster.yaml.
	Removals []*corev1.Node

	// Findings concerns the cluster or a control plane, so that an error among them stops all the work.
	Findings bootstrap.Findings
	// Skipped says why a worker is not among Nodes. The rest of the work goes on without it.
	Skipped bootstrap.Findings

	target  string
	ignored []string
	// watched says that a new control plane gets a watcher.
	watched bool
}

// decision is one call of Decide.
type decision struct {
	Facts
	*Work
	// objectOf holds the Nodes by their VM's UUID, in lower case and in either byte order.
	objectOf map[string]*corev1.Node
	named    map[string]*corev1.Node
}

// Decide reads nothing and changes nothing.
func Decide(facts Facts) *Work {
	d := &decision{Facts: facts, Work: &Work{target: facts.Plan.Cluster.KubernetesVersion, ignored: facts.Ignored}}
	d.watched = facts.Plan.Cluster.RecoverWatch
	d.indexObjects()
	d.findNodes()
	d.Findings = append(d.Findings, d.checkWatchersAlike()...)
	switch {
	case d.Objects == nil:
		d.startCluster()
	case d.Answers != nil || d.dumpShowsNodes():
		d.continueCluster()
	}
	return d.Work
}

// findNodes leaves out the nodes that cannot be worked on.
func (d *decision) findNodes() {
	for _, member := range d.Plan.Nodes {
		node := Node{Node: member, Object: d.objectOn(member.VM)}
		d.Findings = append(d.Findings, checkObject(node)...)
		if member.VM.Down() {
			d.noteLeftBehind(node)
			continue
		}
		answer, asked := d.Answers[member.Name]
		if asked && answer.Report == nil {
			d.leaveOut(member, answer.Findings)
			continue
		} else if asked {
			node.Report = *answer.Report
		}
		if d.admit(member, answer.Findings) && d.admit(member, d.checkMembership(node)) {
			d.Nodes = append(d.Nodes, node)
		}
	}
	d.checkControlPlanesUp()
}

// leaveOut keeps the findings that say why a node has not answered. Ignoring them does not make up for a control plane's answer.
func (w *Work) leaveOut(node bootstrap.Node, findings bootstrap.Findings) {
	if !node.IsControlPlane() {
		w.Skipped = append(w.Skipped, findings...)
		return
	}
	w.Findings = append(w.Findings, findings...)
	if findings.Ignore(w.ignored).Err() == nil {
		w.Findings = append(w.Findings, controlPlaneUnreachable(node.Name))
	}
}

// admit keeps a node's findings, and reports whether they let the work on it go ahead.
func (w *Work) admit(node bootstrap.Node, findings bootstrap.Findings) bool {
	admitted := findings.Ignore(w.ignored).Err() == nil
	if admitted || node.IsControlPlane() {
		w.Findings = lists.Union(w.Findings, findings...)
	} else {
		w.Skipped = lists.Union(w.Skipped, findings...)
	}
	return admitted
}

// Refuse takes a node out of the work, if there is an error among its findings.
func (w *Work) Refuse(node Node, findings bootstrap.Findings) {
	if w.admit(node.Node, findings) {
		return
	}
	for _, list := range []*[]Node{&w.Nodes, &w.Joins, &w.Upgrades} {
		*list = lists.Filter(*list, func(other Node) bool { return other.Name != node.Name })
	}
	w.Removals = lists.Filter(w.Removals, func(object *corev1.Node) bool { return object.Name != node.Name })
}

// Unanswered says what is wrong with the nodes, if anything is with a control plane.
func Unanswered(facts Facts) bootstrap.Findings {
	d := &decision{Facts: facts, Work: &Work{ignored: facts.Ignored}}
	d.findNodes()
	if d.Findings.Err() == nil {
		return nil
	}
	return slices.Concat(d.Findings, d.Skipped)
}

// AddClusterFindings keeps findings that concern all nodes alike.
func (w *Work) AddClusterFindings(findings bootstrap.Findings) {
	w.Findings = lists.Union(w.Findings, findings...)
}

// Others names the plan's nodes, with or without a place in it, that are not among these.
func Others(plan *bootstrap.Plan, nodes []bootstrap.Node) (names []string) {
	included := sets.New(lists.Map(nodes, func(n bootstrap.Node) string { return n.Name })...)
	for _, member := range slices.Concat(plan.Nodes, plan.LeftOut) {
		if !included.Has(member.Name) {
			names = append(names, cmp.Or(member.Name, member.VM.Name))
		}
	}
	return names
}

// Keeper returns a control plane that has the cluster's keys by the time of the joins.
func (w *Work) Keeper() Node {
	if w.Init != nil {
		return *w.Init
	}
	return w.Nodes[slices.IndexFunc(w.Nodes, Node.isSettledControlPlane)] // without one, Decide has refused
}

// KubeletSettings has an entry for each node that has joined, with the settings that it lacks.
func (w *Work) KubeletSettings() map[string][]reconfig.SettingChange {
	pending := map[string][]reconfig.SettingChange{}
	for _, node := range w.Nodes {
		if node.Report.Stage == Joined {
			pending[node.Name] = node.Report.Kubelet
		}
	}
	return pending
}

// Unplanned makes a node of a Node that is not in the plan. It has only a name and a role.
func Unplanned(object *corev1.Node) Node {
	return Node{Node: bootstrap.Node{Name: object.Name, Pool: &bootstrap.Pool{Role: order.Of(object).Role}}, Object: object}
}

// Planned is the node as the plan has it.
func (n Node) Planned() bootstrap.Node { return n.Node }

// IsWorker is the opposite of IsControlPlane, for filters.
func (n Node) IsWorker() bool { return !n.IsControlPlane() }

// NeedsHost reports whether the node's host is yet to be prepared.
func (n Node) NeedsHost() bool { return len(n.Report.HostSteps) > 0 }

// NeedsMoreThanProgram reports whether preparing the host takes more than a copy of this program.
func (n Node) NeedsMoreThanProgram() bool {
	return slices.ContainsFunc(n.Report.HostSteps, func(step string) bool { return step != InstallProgram })
}

// NeedsUnits reports whether a node that has joined lacks a systemd unit that cluster.yaml asks for, or has an outdated or surplus one.
func (n Node) NeedsUnits() bool {
	return len(n.Report.Units)+len(n.Report.OutdatedUnits)+len(n.Report.SurplusUnits) > 0 || n.Report.Backups != ""
}
