package converge

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/order"
)

// continueCluster decides the work for a cluster that exists.
func (d *decision) continueCluster() {
	for _, node := range d.Nodes {
		if node.Object == nil || node.Report.Stage == Bare || node.Report.Stage == Joining {
			d.Joins = append(d.Joins, node)
			continue
		}
		d.checkRole(node)
		if d.needsUpgrade(node) {
			d.Upgrades = append(d.Upgrades, node)
		}
	}
	slices.SortFunc(d.Upgrades, compareUpgrades)
	d.resumeInit()
	d.findRemovals()
	if d.Answers != nil && !slices.ContainsFunc(d.Nodes, Node.isSettledControlPlane) && d.Findings.Err() == nil {
		d.Findings = append(d.Findings, checks.WrongCluster.Finding(d.Plan.Cluster.ControlPlane.Endpoint,
			"serves a cluster, and no control plane of cluster.yaml is a member of it", "correct vcenters[].folders and pools, or the endpoint"))
	}
}

// compareUpgrades puts an unfinished upgrade first among its kind: it holds the cluster's lock, or keeps a worker out of service.
func compareUpgrades(a, b Node) int {
	switch {
	case a.Pool.Role != b.Pool.Role || a.wasInterrupted() == b.wasInterrupted():
		return order.Compare(order.OfPlanned(a.Node), order.OfPlanned(b.Node))
	case a.wasInterrupted():
		return -1
	}
	return 1
}

func (n Node) isSettledControlPlane() bool {
	return n.IsControlPlane() && n.Object != nil && n.Report.Stage == Joined
}

func (n Node) wasInterrupted() bool { return n.Report.Upgrading || CordonedByUp(n.Object) }

func (d *decision) checkRole(node Node) {
	if kube.IsControlPlane(node.Object) == node.IsControlPlane() {
		return
	}
	d.Findings = append(d.Findings, checks.ChangeUnsupported.Finding(node.Name,
		fmt.Sprintf("has not joined as the %s that pool %s makes it, and a node cannot change its role", node.Pool.Role, node.Pool.Name),
		fmt.Sprintf("put the pools back; then run `kubeadm-vsphere remove %[1]s` and `reset %[1]s`, and change them again", node.Name)))
}

func (w *Work) needsUpgrade(node Node) bool {
	return !sameRelease(node.Object.Status.NodeInfo.KubeletVersion, w.target) || node.Report.Behind || node.wasInterrupted()
}

// noteLeftBehind says that a node which is down has an upgrade to come.
func (w *Work) noteLeftBehind(node Node) {
	if node.Object != nil && w.needsUpgrade(node) {
		w.Findings = append(w.Findings, checks.Drift.Finding(node.Name,
			"is down, so its upgrade from "+node.Object.Status.NodeInfo.KubeletVersion+" to "+w.target+" is left for later",
			"bring it back, and run `kubeadm-vsphere up` again"))
	}
}

// sameRelease counts a version that is not known as the same: a Node that has just been made has none.
func sameRelease(a, b string) bool {
	first, firstErr := version.ParseGeneric(a)
	second, secondErr := version.ParseGeneric(b)
	return firstErr != nil || secondErr != nil || first.EqualTo(second)
}

// MovesCluster reports whether a control plane's upgrade is the first, which also moves the cluster's configuration.
// That holds until one control plane has finished, so a first upgrade that was cut short is resumed as the first.
func (w *Work) MovesCluster(node Node) bool {
	finished := func(n Node) bool { return n.isSettledControlPlane() && !w.needsUpgrade(n) }
	return node.IsControlPlane() && w.Upgrades[0].Name == node.Name && !slices.ContainsFunc(w.Nodes, finished)
}

// UpgradesControlPlane reports whether any control plane is to be upgraded.
func (w *Work) UpgradesControlPlane() bool {
	return slices.ContainsFunc(w.Upgrades, Node.IsControlPlane)
}

// resumeInit goes on with an init that got through kubeadm and no further: its Node is the only control plane,
// and the provider has initialised neither it nor any worker that has joined meanwhile.
func (d *decision) resumeInit() {
	controlPlanes := 0
	for i := range d.Objects.Nodes {
		object := &d.Objects.Nodes[i]
		if !kube.HasTaint(object, kube.TaintUninitialized) {
			return
		}
		if kube.IsControlPlane(object) {
			controlPlanes++
		}
	}
	if controlPlanes > 1 || len(d.Upgrades) > 0 {
		return
	}
	if i := slices.IndexFunc(d.Nodes, Node.isSettledControlPlane); i >= 0 && len(d.Nodes[i].Report.StaleFiles) == 0 {
		starter := d.Nodes[i]
		d.Init = &starter
	}
}

// findRemovals lists the Nodes of no VM in cluster.yaml. With openJoin, such Nodes are as intended, unless their VM is to go.
func (d *decision) findRemovals() {
	planned, surplus := map[*corev1.Node]bool{}, map[*corev1.Node]bool{}
	for _, vm := range d.Surplus {
		surplus[d.objectOn(vm)] = true
	}
	for _, member := range slices.Concat(d.Plan.Nodes, d.Plan.LeftOut) {
		planned[d.objectOn(member.VM)], planned[d.named[member.Name]] = true, true
	}
	for i := range d.Objects.Nodes {
		object := &d.Objects.Nodes[i]
		if surplus[object] || !planned[object] && !d.Plan.Cluster.OpenJoin && !d.isReplaced(object) {
			d.Removals = append(d.Removals, object)
		}
	}
	strangers := lists.Filter(d.Removals, kube.IsControlPlane)
	if len(strangers) > 0 && d.UpgradesControlPlane() {
		d.Findings = append(d.Findings, checks.VersionSkew.Finding(strangers[0].Name,
			"is a control plane that is not in cluster.yaml, so it would stay behind in the upgrade",
			"take it out with `kubeadm-vsphere remove "+strangers[0].Name+"` first, or put its VM back"))
	}
}

// Unpruned has a warning for each Node that is kept because nobody has asked for its removal.
func (w *Work) Unpruned() bootstrap.Findings {
	return lists.Map(w.Removals, func(object *corev1.Node) bootstrap.Finding {
		return checks.Drift.Finding(object.Name, "is a Node whose VM is in no pool of cluster.yaml, and it stays",
			"`kubeadm-vsphere up --prune` removes it; to keep it, put its VM back into the cluster's folders and a pool")
	})
}

// Kept has an error for each Node that is not removed, since a node that may have to take its pods is not Ready.
func Kept(objects []*corev1.Node, unready []string) bootstrap.Findings {
	return lists.Map(objects, func(object *corev1.Node) bootstrap.Finding {
		return checks.RemoveUnsafe.Finding(object.Name, "stays, since these nodes of cluster.yaml are not Ready: "+term.List(unready),
			"mend those, and run `kubeadm-vsphere up --prune` again; or run `kubeadm-vsphere remove "+object.Name+"`")
	})
}
