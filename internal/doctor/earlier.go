package doctor

import (
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/plancheck"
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
	for _, finding := range plancheck.Run(e.runningPlan(), e.now) {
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
	plan := &bootstrap.Plan{Cluster: e.effective, Topology: &bootstrap.Topology{VCenters: slices.Clone(e.topology.VCenters)}}
	for i := range plan.Topology.VCenters {
		inventory := &plan.Topology.VCenters[i]
		for j, n := range e.narrow(inventory, &e.topology.VCenters[i]) {
			if member := e.member(n, &inventory.VMs[j], inventory); len(member.IPs) == 0 {
				plan.LeftOut = append(plan.LeftOut, member)
			} else {
				plan.Nodes = append(plan.Nodes, member)
			}
		}
	}
	return plan
}

// narrow cuts the copy of an inventory down to the VMs of the returned nodes, in that
// order, and to the other VMs that the cloud provider could take for them.
func (e *exam) narrow(inventory, original *bootstrap.Inventory) (nodes []*node) {
	inventory.VMs, inventory.Others, inventory.Datacenters = nil, nil, nil
	isNode := map[string]bool{}
	for _, n := range e.nodes {
		if n.vm == nil || n.vm.inventory != original || isNode[n.vm.Path] {
			continue
		}
		vm := *n.vm.VM
		vm.Name, isNode[vm.Path] = n.Name, true
		nodes, inventory.VMs = append(nodes, n), append(inventory.VMs, vm)
		if !slices.Contains(inventory.Datacenters, vm.Datacenter) {
			inventory.Datacenters = append(inventory.Datacenters, vm.Datacenter)
		}
	}

	searched := original.Datacenters
	if entry, ok := e.provider.entry(original.Server); ok {
		searched = entry.Datacenters
	}
	isStranger := map[string]bool{}
	for _, vm := range slices.Concat(original.VMs, original.Others) {
		if isStranger[vm.Path] = !isNode[vm.Path]; isStranger[vm.Path] && covers(searched, vm.Datacenter) {
			inventory.Others = append(inventory.Others, vm)
		}
	}
	inventory.MissingPrivileges = slices.DeleteFunc(slices.Clone(original.MissingPrivileges), func(m bootstrap.MissingPrivileges) bool { return isStranger[m.Object] })
	return nodes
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
		case n == nil && finding.Check == checks.VMPoweredOff.ID && len(e.objects.AttachmentsOf(finding.Subject)) > 0:
			continue // volume-stuck names it, and to power it on is the wrong advice
		case n != nil:
			finding.Subject = n.Name
			fallthrough
		default:
			finding.Severity = bootstrap.SeverityWarning
		}
		e.add(finding)
	}
}
