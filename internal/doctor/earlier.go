package doctor

import (
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
)

// checkAsBeforeInit runs the checks of `check` on the nodes that the cluster really has.
func (e *exam) checkAsBeforeInit() {
	// These judge cluster.yaml's pools and rules, which the Nodes and the provider's own file have replaced.
	superseded := []string{checks.NoControlPlane.ID, checks.NodeEntryUnused.ID, checks.AddressDisagrees.ID}
	if e.declared == nil {
		superseded = append(superseded, checks.SubnetOverlap.ID)
	}
	if e.partial || slices.ContainsFunc(e.nodes, func(n *node) bool { return n.vm == nil }) {
		superseded = append(superseded, checks.ControlPlaneEven.ID, checks.ControlPlanePlacement.ID)
	}
	byName := map[string]*node{}
	for _, n := range e.nodes {
		byName[n.Name] = n
	}
	for _, finding := range checks.Run(e.runningPlan(), e.now) {
		if slices.Contains(superseded, finding.Check) {
			continue
		}
		e.add(finding)
		// The provider initialises no Node whose zone it cannot find.
		if n := byName[finding.Subject]; n != nil && finding.Check == checks.ZoneMissing.ID {
			n.explained = true
		}
	}
	e.checkPlannable()
}

// runningPlan is the plan that the Nodes stand for. Its copy of each VM has the Node's name, which findings then carry.
func (e *exam) runningPlan() *bootstrap.Plan {
	topology := &bootstrap.Topology{VCenters: slices.Clone(e.topology.VCenters)}
	plan := &bootstrap.Plan{Cluster: e.effective, Topology: topology}
	nodeOn := map[*bootstrap.VM]*node{}
	for _, n := range e.nodes {
		if n.vm != nil {
			nodeOn[n.vm.VM] = n
		}
	}
	for i := range topology.VCenters {
		original, inventory := &e.topology.VCenters[i], &topology.VCenters[i]
		inventory.VMs, inventory.Others = slices.Concat(original.VMs, original.Others), nil
		strangers := map[string]bool{}
		for j := range inventory.VMs {
			vm := &inventory.VMs[j]
			n := nodeOn[vmAt(original, j)]
			if n == nil {
				strangers[vm.Path] = true
				continue
			}
			vm.Name = n.Name
			if member := e.member(n, vm, inventory); n.explained || len(member.IPs) == 0 {
				plan.LeftOut = append(plan.LeftOut, member)
			} else {
				plan.Nodes = append(plan.Nodes, member)
			}
		}
		inventory.MissingPrivileges = slices.DeleteFunc(slices.Clone(original.MissingPrivileges), func(m bootstrap.MissingPrivileges) bool { return strangers[m.Object] })
	}
	return plan
}

// vmAt counts through the VMs inside the folders and then the others.
func vmAt(inventory *bootstrap.Inventory, i int) *bootstrap.VM {
	if i < len(inventory.VMs) {
		return &inventory.VMs[i]
	}
	return &inventory.Others[i-len(inventory.VMs)]
}

func (e *exam) member(n *node, vm *bootstrap.VM, inventory *bootstrap.Inventory) bootstrap.Node {
	member := bootstrap.Node{Name: n.Name, VM: vm, Inventory: inventory, Pool: &bootstrap.Pool{Role: bootstrap.RoleWorker}}
	if kube.IsControlPlane(n.Node) {
		member.Pool.Role = bootstrap.RoleControlPlane
	}
	if member.IPs = kube.ProvidedIPs(n.Node); len(member.IPs) == 0 {
		member.IPs = kube.InternalIPs(n.Node)
	}
	if n.explained {
		member.IPs = nil // they may be another VM's
	}
	if zones := e.effective.Zones; zones != nil {
		member.Zone, _ = inventory.ProviderZone(vm, *zones)
	}
	return member
}

// checkPlannable passes on what would stop `apply` and `upgrade`. The running cluster does not suffer, so these are warnings.
func (e *exam) checkPlannable() {
	nodeOf := map[string]*node{}
	for _, n := range e.nodes {
		if n.vm != nil && n.vm.inFolders {
			nodeOf[n.vm.Name] = n
		}
	}
	for _, finding := range e.unplanned {
		n := nodeOf[finding.Subject]
		switch {
		case finding.Check == checks.FolderNotFound.ID:
		case finding.Severity != bootstrap.SeverityError || n != nil && n.explained:
			continue
		case n != nil:
			finding.Subject = n.Name
			fallthrough
		default:
			finding.Severity = bootstrap.SeverityWarning
		}
		e.add(finding)
	}
}
