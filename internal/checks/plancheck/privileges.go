package plancheck

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// privilegesMissing gives one finding for each set of privileges, since one missing role is one cause.
func privilegesMissing(plan *bootstrap.Plan, inventory bootstrap.Inventory) bootstrap.Findings {
	if len(inventory.MissingPrivileges) == 0 {
		return nil
	}
	unused, spare := optionalPrivilegePaths(plan, inventory)
	objects, needed := map[string][]string{}, map[string]bool{}
	for _, missing := range inventory.MissingPrivileges {
		privileges, object := strings.Join(missing.Privileges, ", "), missing.Object
		if unused[object] {
			continue
		}
		needed[privileges] = needed[privileges] || !spare[object]
		if object == "/" {
			object = "the vCenter's root folder"
		}
		objects[privileges] = append(objects[privileges], object)
	}
	var findings bootstrap.Findings
	for _, privileges := range slices.Sorted(maps.Keys(objects)) {
		check := checks.PrivilegeMissing
		message := fmt.Sprintf("on %s, %s lacks %s on %s", inventory.Server, inventory.AddonUser, privileges, term.List(objects[privileges]))
		if !needed[privileges] {
			check, message = check.As(bootstrap.SeverityWarning), message+", so the CSI driver puts volumes only on the other datastores"
		}
		findings = append(findings, check.Finding(inventory.AddonUser, message,
			"grant it; `kubeadm-vsphere check --print-roles` prints the commands"))
	}
	return findings
}

// optionalPrivilegePaths returns the paths on which the CSI driver needs no privileges. unused holds the VMs that are
// not nodes, and the datastores that only some hosts mount, such as boot disks. spare holds the shared datastores
// that no StorageClass names, as long as the driver may use another shared one.
func optionalPrivilegePaths(plan *bootstrap.Plan, inventory bootstrap.Inventory) (unused, spare map[string]bool) {
	unused, spare = map[string]bool{}, map[string]bool{}
	for _, vm := range inventory.VMs {
		unused[vm.Path] = true
	}
	for _, node := range members(plan) {
		unused[node.VM.Path] = false
	}
	denied := map[string]bool{}
	for _, missing := range inventory.MissingPrivileges {
		denied[missing.Object] = true
	}
	all := segments(plan)
	for _, datastore := range inventory.Datastores {
		unused[datastore.Path] = len(all) > 0
		spare[datastore.Path] = len(all) > 0 && !slices.ContainsFunc(plan.Cluster.CSI.StorageClasses, func(class bootstrap.StorageClass) bool {
			return class.Datastore == datastore.Name || class.Datastore == datastore.Path
		})
	}
	for _, hosts := range all {
		shared := lists.Filter(inventory.Datastores, func(d bootstrap.Datastore) bool { return len(hosts.lacking(d.URL)) == 0 })
		hasRoom := slices.ContainsFunc(shared, func(d bootstrap.Datastore) bool { return !denied[d.Path] })
		for _, datastore := range shared {
			unused[datastore.Path], spare[datastore.Path] = false, spare[datastore.Path] && hasRoom
		}
	}
	return unused, spare
}
