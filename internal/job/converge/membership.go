package converge

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

func (d *decision) indexObjects() {
	d.objectOf, d.named = map[string]*corev1.Node{}, map[string]*corev1.Node{}
	if d.Objects == nil {
		return
	}
	for i := range d.Objects.Nodes {
		object := &d.Objects.Nodes[i]
		if d.isReplaced(object) {
			continue
		}
		d.named[object.Name] = object
		for _, spelling := range identity.Spellings(cmp.Or(identity.BoundUUID(object), identity.KubeletUUID(object))) {
			if spelling != "" {
				d.objectOf[spelling] = object
			}
		}
	}
}

// isReplaced is true of the Node that will be gone before any of this work begins.
func (d *decision) isReplaced(object *corev1.Node) bool {
	return d.Replaced != nil && identity.IsVM(object, d.Replaced.UUID)
}

// objectOn returns the Node that is bound to a VM, or nil.
func (d *decision) objectOn(vm *bootstrap.VM) *corev1.Node {
	return d.objectOf[strings.ToLower(vm.UUID)]
}

// checkObject finds where cluster.yaml contradicts a Node. That stops all the work, even for a worker:
// the addons would be rendered for a name or an address that the Node does not have.
func checkObject(node Node) bootstrap.Findings {
	object := node.Object
	switch {
	case object == nil:
		return nil
	case object.Name != node.Name:
		return bootstrap.Findings{checks.ChangeUnsupported.Finding(object.Name,
			fmt.Sprintf("is the Node of the VM %s, which cluster.yaml now names %s; a Node cannot be renamed", node.VM.Path, node.Name),
			fmt.Sprintf("keep its name in cluster.yaml: nodes: [{vm: %q, name: %s}]", node.VM.Path, object.Name))}
	case object.Spec.ProviderID == "" && !kube.HasTaint(object, kube.TaintUninitialized):
		return bootstrap.Findings{checks.ProviderIDMissing.Finding(object.Name,
			"has no provider ID, so it is not yet a node of the external cloud provider",
			"move the cluster over with `kubeadm-vsphere migrate`")}
	}
	return identity.Mismatches(object, node.Node)
}

// checkMembership holds what a node says of itself against what the cluster says of it.
func (d *decision) checkMembership(node Node) bootstrap.Findings {
	one := func(check checks.Check, message, fix string) bootstrap.Findings {
		return bootstrap.Findings{check.Finding(node.Name, message, fix)}
	}
	remove, reset := "`kubeadm-vsphere remove "+node.Name+"`", "`kubeadm-vsphere reset "+node.Name+"`"
	stage, namesake, authority := node.Report.Stage, d.named[node.Name], d.authority()
	switch {
	case d.Objects == nil:
		return nil
	case node.Object == nil && namesake != nil && namesake.Spec.ProviderID+namesake.Status.NodeInfo.SystemUUID != "":
		return one(checks.NodeNameTaken,
			fmt.Sprintf("is already the Node of another VM than %s, and a provider ID cannot be changed", node.VM.Path),
			"if that VM is gone, run "+remove+" first; otherwise give this VM another name")
	case stage == Joined && node.Object == nil:
		return one(checks.NodeInUse, "has joined a cluster, and this one has no Node for it, as after `remove`",
			"to have it join again, run "+reset+"; otherwise move the VM out of the cluster's folders")
	case stage == Initializing:
		return one(checks.NodeInUse, "has an unfinished `init`, and the cluster has been started elsewhere",
			"to have it join, run "+reset)
	case stage == Bare && node.Object != nil && (node.IsControlPlane() || kube.IsControlPlane(node.Object)):
		return one(checks.NodeNameTaken, "is a control plane of the cluster, and has lost its files, so etcd still counts on its old member",
			"run "+remove+", and it joins anew")
	case node.Report.Authority != "" && authority != "" && node.Report.Authority != authority:
		return one(checks.NodeInUse, "has the certificate authority of another cluster",
			"check that this is the VM that you meant; to lose what is on it, run `kubeadm reset` there")
	}
	return nil
}

// authority is that of the first control plane that both the cluster and the node itself count as a member.
func (d *decision) authority() string {
	for _, member := range d.Plan.Nodes {
		if !member.IsControlPlane() {
			break // they come first
		}
		if report := d.Answers[member.Name].Report; report != nil && report.Stage == Joined && d.objectOn(member.VM) != nil {
			return report.Authority
		}
	}
	return ""
}

// checkControlPlanesUp goes by the VMs, since one that is down may have no place in the plan.
// It could hold a cluster that nothing else shows.
func (d *decision) checkControlPlanesUp() {
	planned := map[*bootstrap.VM]bool{}
	for _, member := range d.Plan.Nodes {
		planned[member.VM] = true
	}
	for _, inventory := range d.Plan.Topology.VCenters {
		for i := range inventory.VMs {
			vm := &inventory.VMs[i]
			pool := d.Plan.Cluster.PoolOf(vm.Name)
			if pool == nil || pool.Role != bootstrap.RoleControlPlane || vm.Template || vm.Placeholder || planned[vm] && !vm.Down() {
				continue
			}
			finding := controlPlaneUnreachable(vm.Name)
			if d.Answers == nil { // a plan from a dump is not carried out
				finding.Severity = bootstrap.SeverityWarning
			}
			d.Findings = append(d.Findings, finding)
		}
	}
}

func controlPlaneUnreachable(name string) bootstrap.Finding {
	return checks.ControlPlaneUnreachable.Finding(name, "is a control plane that is down or cannot be asked, so `up` changes nothing",
		"bring it back; or take it out with `kubeadm-vsphere remove`, and move its VM out of the cluster's folders")
}

// DownWorkers has an error for each worker whose VM is down. They do not keep a plan from being made, but it cannot be carried out in full.
func DownWorkers(plan *bootstrap.Plan) (findings bootstrap.Findings) {
	for _, members := range [][]bootstrap.Node{plan.Nodes, plan.LeftOut} {
		for _, member := range members {
			if member.VM.Down() && !member.IsControlPlane() {
				findings = append(findings, checks.HostUnreachable.Finding(cmp.Or(member.Name, member.VM.Name),
					"its VM "+member.VM.Path+" is down, so it was left as it is",
					"bring it back, and run `kubeadm-vsphere up` again; while it is meant to be away, pass --ignore-checks host-unreachable"))
			}
		}
	}
	return findings
}

// SpareDownWorkers turns the plan's errors about workers that are down into warnings, so that the rest of the work goes on.
// No cluster knows these workers, or they would have kept their place.
func SpareDownWorkers(plan *bootstrap.Plan, findings bootstrap.Findings) bootstrap.Findings {
	spared := map[string]bool{}
	for _, member := range plan.LeftOut {
		spared[member.VM.Name] = member.VM.Down() && !member.IsControlPlane()
	}
	for _, member := range plan.Nodes {
		spared[member.VM.Name] = spared[member.VM.Name] || member.VM.Down() && !member.IsControlPlane()
	}
	var result bootstrap.Findings
	for _, finding := range findings {
		switch finding.Check {
		case checks.VMPoweredOff.ID, checks.VMUnreachable.ID, checks.ToolsNotRunning.ID:
			if spared[finding.Subject] && finding.Severity == bootstrap.SeverityError {
				finding.Severity, finding.Fix = bootstrap.SeverityWarning, "bring it back, or move it out of the cluster's folders"
			}
		}
		result = append(result, finding)
	}
	return result
}
