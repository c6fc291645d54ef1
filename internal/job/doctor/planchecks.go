package doctor

import (
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/plancheck"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// runPlanChecks runs the checks of `check` on the nodes that the cluster really has.
func (d *diagnosis) runPlanChecks() {
	// These judge cluster.yaml's pools and rules, which the Nodes and the provider's own file have replaced.
	superseded := []string{checks.NoControlPlane.ID, checks.NodeEntryUnused.ID, checks.AddressDisagrees.ID}
	if d.declared == nil {
		superseded = append(superseded, checks.SubnetOverlap.ID)
	}
	if d.partial || slices.ContainsFunc(d.nodes, func(n *node) bool { return n.vm == nil }) {
		superseded = append(superseded, checks.ControlPlaneEven.ID, checks.ControlPlanePlacement.ID)
	}
	byName := map[string]*node{}
	for _, n := range d.nodes {
		byName[n.Name] = n
	}
	plan := d.runningPlan()
	for _, finding := range plancheck.Run(plan, d.now) {
		if slices.Contains(superseded, finding.Check) {
			continue
		}
		if n := byName[finding.Subject]; n != nil && finding.Check == checks.HostnameTwin.ID && n.Spec.ProviderID != "" {
			continue // no namesake can be bound to it any more
		}
		d.add(finding)
		// The provider initialises no Node whose zone it cannot find.
		if n := byName[finding.Subject]; n != nil && finding.Check == checks.ZoneMissing.ID {
			n.explained = true
		}
	}
	d.checkStorageClasses(plan)
	d.reportPlanFindings()
}

// checkStorageClasses judges the live classes. With a vCenter unread, their datastore or policy may be in that one.
func (d *diagnosis) checkStorageClasses(plan *bootstrap.Plan) {
	if d.partial || plan.Cluster.CSI == nil {
		return
	}
	if err := d.objects.Unread(kube.StorageClasses); err != nil {
		d.notChecked(string(kube.StorageClasses), err, "the datastores and storage policies that the classes name")
	}
	for _, finding := range plancheck.StorageClasses(plan, d.objects.StorageClasses...) {
		// cluster.yaml's class of that name may have had the same finding.
		same := func(f bootstrap.Finding) bool { return f.Check == finding.Check && f.Subject == finding.Subject }
		if !slices.ContainsFunc(d.findings, same) {
			d.add(finding)
		}
	}
}

// runningPlan builds a plan from the live Nodes. Each VM is renamed to its Node, so that findings name the Node.
func (d *diagnosis) runningPlan() *bootstrap.Plan {
	plan := &bootstrap.Plan{Cluster: d.effective, Topology: &bootstrap.Topology{VCenters: slices.Clone(d.topology.VCenters)}}
	for i := range plan.Topology.VCenters {
		inventory := &plan.Topology.VCenters[i]
		for j, n := range d.filterInventory(inventory, &d.topology.VCenters[i]) {
			if member := d.plannedNode(n, &inventory.VMs[j], inventory); len(member.IPs) == 0 {
				plan.LeftOut = append(plan.LeftOut, member)
			} else {
				plan.Nodes = append(plan.Nodes, member)
			}
		}
	}
	return plan
}

// filterInventory cuts the copy of an inventory down to the VMs of the returned nodes, in that
// order, and to the other VMs that the cloud provider could take for them.
func (d *diagnosis) filterInventory(inventory, original *bootstrap.Inventory) (nodes []*node) {
	inventory.VMs, inventory.Others, inventory.Datacenters = nil, nil, nil
	isNode := map[string]bool{}
	for _, n := range d.nodes {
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
	if entry, ok := d.provider.entry(original.Server); ok {
		searched = entry.Datacenters
	}
	isOtherVM := map[string]bool{}
	for _, vm := range slices.Concat(original.VMs, original.Others) {
		isOtherVM[vm.Path] = !isNode[vm.Path]
		if isOtherVM[vm.Path] && covers(searched, vm.Datacenter) {
			inventory.Others = append(inventory.Others, vm)
		}
	}
	inventory.MissingPrivileges = slices.DeleteFunc(slices.Clone(original.MissingPrivileges),
		func(m bootstrap.MissingPrivileges) bool { return isOtherVM[m.Object] })
	return nodes
}

func (d *diagnosis) plannedNode(n *node, vm *bootstrap.VM, inventory *bootstrap.Inventory) bootstrap.Node {
	member := bootstrap.Node{Name: n.Name, VM: vm, Inventory: inventory, Pool: &bootstrap.Pool{Role: bootstrap.RoleWorker}}
	if kube.IsControlPlane(n.Node) {
		member.Pool.Role = bootstrap.RoleControlPlane
	}
	member.IPs = kube.ProvidedIPs(n.Node)
	if len(member.IPs) == 0 {
		member.IPs = kube.InternalIPs(n.Node)
	}
	if n.explained {
		member.IPs = nil // they may be another VM's
	}
	if zones := d.effective.Zones; zones != nil {
		member.Zone, _ = inventory.ProviderZone(vm, *zones)
	}
	return member
}

// reportPlanFindings passes on what would stop `apply` and `upgrade`. The running cluster does not suffer, so these are warnings.
func (d *diagnosis) reportPlanFindings() {
	nodeOf := map[string]*node{}
	for _, n := range d.nodes {
		if n.vm != nil && n.vm.inFolders {
			nodeOf[n.vm.Name] = n
		}
	}
	for _, finding := range d.planFindings {
		n := nodeOf[finding.Subject]
		switch {
		case finding.Check == checks.FolderNotFound.ID:
		case finding.Severity != bootstrap.SeverityError || n != nil && n.explained:
			continue
		case n == nil && finding.Check == checks.VMPoweredOff.ID && d.holdsVolumes[finding.Subject]:
			continue // volume-stuck names it, and to power it on is the wrong advice
		case n != nil:
			finding.Subject = n.Name
			fallthrough
		default:
			finding.Severity = bootstrap.SeverityWarning
		}
		d.add(finding)
	}
}
