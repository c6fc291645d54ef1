package plancheck

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

func noControlPlane(plan *bootstrap.Plan) bootstrap.Findings {
	if slices.ContainsFunc(members(plan), bootstrap.Node.IsControlPlane) || anyFolderMissing(plan) {
		return nil
	}
	var globs []string
	for _, pool := range plan.Cluster.Pools {
		if pool.Role == bootstrap.RoleControlPlane && pool.Machines != nil {
			return bootstrap.Findings{checks.NoControlPlane.Finding("pools", "the pool "+pool.Name+" has no VM yet",
				"with a count above 0, `kubeadm-vsphere plan` checks its machines, and `up` makes them")}
		}
		if pool.Role == bootstrap.RoleControlPlane {
			globs = append(globs, pool.VMs...)
		}
	}
	if len(globs) == 0 {
		return bootstrap.Findings{checks.NoControlPlane.Finding("pools", "no pool has the role control-plane",
			"add role: control-plane to the pool of the control plane VMs")}
	}
	return bootstrap.Findings{checks.NoControlPlane.Finding("pools",
		fmt.Sprintf("no VM in the cluster's folders joins a control-plane pool (%s)", strings.Join(globs, ", ")),
		"correct the pool's vms, and put it before any pool whose globs also match; VMs that this account may not see count as absent")}
}

func anyFolderMissing(plan *bootstrap.Plan) bool {
	return slices.ContainsFunc(plan.Topology.VCenters, func(inventory bootstrap.Inventory) bool { return len(inventory.MissingFolders) > 0 })
}

func overridesUnused(plan *bootstrap.Plan) bootstrap.Findings {
	if len(plan.Cluster.Nodes) == 0 || anyFolderMissing(plan) {
		return nil
	}
	known := map[string]bool{}
	for _, node := range members(plan) {
		known[node.VM.Name], known[node.VM.Path] = true, true
	}
	var findings bootstrap.Findings
	for _, entry := range plan.Cluster.Nodes {
		if !known[entry.VM] && !isToBeMade(plan.Cluster, path.Base(entry.VM)) {
			findings = append(findings, checks.NodeEntryUnused.Finding(entry.VM,
				"is listed under nodes, but is no VM of any pool, so the entry has no effect",
				"correct its name or path, or remove the entry"))
		}
	}
	return findings
}

// realVMs lists all the topology's real VMs, inside the folders or not. The provider searches every vCenter.
func realVMs(plan *bootstrap.Plan) []*bootstrap.VM {
	var found []*bootstrap.VM
	for _, inventory := range plan.Topology.VCenters {
		for _, vms := range [][]bootstrap.VM{inventory.VMs, inventory.Others} {
			for i := range vms {
				if vm := &vms[i]; !vm.Template && !vm.Placeholder {
					found = append(found, vm)
				}
			}
		}
	}
	return found
}

func uuidDuplicates(plan *bootstrap.Plan) bootstrap.Findings {
	holders := map[string][]*bootstrap.VM{}
	for _, vm := range realVMs(plan) {
		uuid := strings.ToLower(vm.UUID)
		holders[uuid] = append(holders[uuid], vm)
	}
	var findings bootstrap.Findings
	for _, node := range members(plan) {
		uuid := strings.ToLower(node.VM.UUID)
		if len(holders[uuid]) < 2 {
			continue
		}
		var vms []string
		for _, vm := range holders[uuid] {
			vms = append(vms, fmt.Sprintf("%s (instance UUID %s)", vm.Path, cmp.Or(vm.InstanceUUID, "unknown")))
		}
		delete(holders, uuid)
		findings = append(findings, checks.UUIDDuplicate.Finding(node.VM.Name,
			fmt.Sprintf("its BIOS UUID %s belongs to %d VMs, and the addons take whichever vCenter returns, even one that is off: %s",
				uuid, len(vms), term.List(vms)),
			"give the copy a new UUID (govc vm.change -vm PATH -uuid NEW, while it is off), or remove it from the inventory"))
	}
	return findings
}

func duplicateHostnames(plan *bootstrap.Plan) bootstrap.Findings {
	isMember := map[*bootstrap.VM]bool{}
	for _, node := range members(plan) {
		isMember[node.VM] = true
	}
	twinsOf := map[string][]string{}
	for _, vm := range realVMs(plan) {
		if name := vm.ShortHostname(); name != "" && !isMember[vm] {
			twinsOf[name] = append(twinsOf[name], vm.Path)
		}
	}
	var findings bootstrap.Findings
	for _, node := range plan.Nodes {
		if twins := twinsOf[node.VM.ShortHostname()]; len(twins) > 0 {
			findings = append(findings, checks.HostnameTwin.Finding(node.VM.Name,
				fmt.Sprintf("its host name %s is also reported by %s; a kubelet without --provider-id could be bound to that VM",
					node.VM.Hostname, term.List(twins)),
				"join this node only with the rendered files, which pin its provider ID, or make the host names unique"))
		}
	}
	return findings
}

func datacenterNames(plan *bootstrap.Plan) bootstrap.Findings {
	var findings bootstrap.Findings
	for _, inventory := range plan.Topology.VCenters {
		for _, datacenter := range inventory.Datacenters {
			if before, _, found := strings.Cut(datacenter, ","); found {
				findings = append(findings, checks.DatacenterName.Finding(datacenter,
					fmt.Sprintf("the path %s holds a comma; the cloud provider and the CSI driver would split it there and look for %s",
						datacenter, before),
					"rename the datacenter or its folder in vCenter"))
			}
		}
	}
	return findings
}

// isToBeMade reports whether a pool's machines include a VM of that name.
func isToBeMade(cluster *bootstrap.Cluster, name string) bool {
	pool := cluster.PoolOf(name)
	if pool == nil || pool.Machines == nil {
		return false
	}
	number := pool.MachineNumber(name)
	return number > 0 && number <= *pool.Machines.Count
}
