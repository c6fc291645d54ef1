package vcenter

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/vmware/govmomi/vapi/library"
	"github.com/vmware/govmomi/vim25/soap"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// The privileges that the requests of a [Writer] take, by the object on which vCenter looks for them.
// A new VM has the permissions of its folder.
var (
	cloneTemplate = []string{"VirtualMachine.Provisioning.DeployTemplate"}
	cloneVM       = []string{"VirtualMachine.Provisioning.Clone"}

	cloneIntoFolder  = []string{"VirtualMachine.Inventory.CreateFromExisting"}
	importIntoFolder = []string{"VApp.Import", "VirtualMachine.Config.AddNewDisk"}
	configureVM      = []string{
		"VirtualMachine.Config.AdvancedConfig", "VirtualMachine.Config.Settings", "VirtualMachine.Config.AddRemoveDevice",
	}
	setCPUs           = []string{"VirtualMachine.Config.CPUCount"}
	setMemory         = []string{"VirtualMachine.Config.Memory"}
	extendDisk        = []string{"VirtualMachine.Config.DiskExtend", "VirtualMachine.Config.EditDevice"}
	upgradeHardware   = []string{"VirtualMachine.Config.UpgradeVirtualHardware"}
	removeVAppOptions = []string{"VApp.ApplicationConfig"}
	replaceClaim      = []string{"VirtualMachine.Config.Annotation"}
	powerOnVM         = []string{"VirtualMachine.Interact.PowerOn"}
	powerOffVM        = []string{"VirtualMachine.Interact.PowerOff"}
	destroyVM         = []string{"VirtualMachine.Inventory.Delete", "VirtualMachine.Config.RemoveDisk"}

	assignToPool   = []string{"Resource.AssignVMToPool"}
	importIntoPool = []string{"VApp.Import"}
	allocateSpace  = []string{"Datastore.AllocateSpace"}
	assignNetwork  = []string{"Network.Assign"}
	editRules      = []string{"Host.Inventory.EditCluster"}
)

// toEditRules is optional, so it is no key of [Site.Missing].
const toEditRules Purpose = "edit DRS rules"

// need is some privileges on one object.
type need struct {
	purpose    Purpose
	object     Object
	privileges []string
}

// readPrivileges fills in what the site says about the user. It asks for all privileges on all objects, which takes one call.
func (r *siteReader) readPrivileges(ctx context.Context, cluster *bootstrap.Cluster, user bootstrap.Account, site *Site) error {
	if user.User == "" {
		site.PrivilegesUnread = "no account is named"
		return nil
	}
	site.User = user.User
	needs := r.needs(cluster, site)
	query := privilegeQuery{objects: map[ref]string{}}
	for _, n := range needs {
		query.objects[n.object.reference()] = n.object.Path
		query.role.privileges = lists.Union(query.role.privileges, n.privileges...)
	}
	answers, err := r.missingPrivilegesOf(ctx, user, []privilegeQuery{query})
	if soap.IsSoapFault(err) {
		site.PrivilegesUnread = err.Error()
		return nil
	}
	if err != nil {
		return fmt.Errorf("read the privileges of %s: %w", user.User, err)
	}

	site.Missing = unmet(needs, answers)
	denied := lists.Map(site.Missing[toEditRules], func(m bootstrap.MissingPrivileges) string { return m.Object })
	for placement, place := range site.Places {
		place.MayEditRules = place.DRS && !slices.Contains(denied, place.Cluster.Path)
		site.Places[placement] = place
	}
	delete(site.Missing, toEditRules)
	return nil
}

// unmet returns what is both needed and lacking, with one entry for each purpose and object.
func unmet(needs []need, lacking []bootstrap.MissingPrivileges) map[Purpose][]bootstrap.MissingPrivileges {
	lackingOn := map[string][]string{}
	for _, answer := range lacking {
		lackingOn[answer.Object] = append(lackingOn[answer.Object], answer.Privileges...)
	}
	byPurpose := map[Purpose]map[string][]string{}
	for _, n := range needs {
		path := n.object.Path
		lacked := lists.Filter(n.privileges, func(privilege string) bool { return slices.Contains(lackingOn[path], privilege) })
		if len(lacked) == 0 {
			continue
		}
		if byPurpose[n.purpose] == nil {
			byPurpose[n.purpose] = map[string][]string{}
		}
		byPurpose[n.purpose][path] = append(byPurpose[n.purpose][path], lacked...)
	}
	missing := map[Purpose][]bootstrap.MissingPrivileges{}
	for purpose, byObject := range byPurpose {
		for _, path := range slices.Sorted(maps.Keys(byObject)) {
			missing[purpose] = append(missing[purpose], bootstrap.MissingPrivileges{Object: path, Privileges: sortedSet(byObject[path])})
		}
	}
	return missing
}

// needs leaves out the objects that were not found.
func (r *siteReader) needs(cluster *bootstrap.Cluster, site *Site) []need {
	var folder Object
	if r.folder != nil {
		folder = r.folder.asObject()
	}
	needs := []need{{ToPowerOn, folder, powerOnVM}, {ToDestroy, folder, slices.Concat(powerOffVM, destroyVM)}}
	for _, pool := range cluster.Pools {
		if pool.Machines != nil {
			needs = append(needs, r.needsToCreate(pool.Machines, folder, site)...)
		}
	}
	for _, place := range site.Places {
		if place.DRS {
			needs = append(needs, need{toEditRules, place.Cluster, editRules})
		}
	}
	return lists.Filter(needs, func(n need) bool { return n.object.Ref != "" })
}

func (r *siteReader) needsToCreate(machines *bootstrap.Machines, folder Object, site *Site) []need {
	var needs []need
	add := func(object Object, privileges []string) { needs = append(needs, need{ToCreate, object, privileges}) }

	if vm := r.vmAt(machines.Template); vm != nil {
		source := Object{Path: vm.Path, Type: vm.ref.Type, Ref: vm.Ref}
		if vm.Template {
			add(source, cloneTemplate)
		} else {
			add(source, cloneVM)
		}
		if hasVAppOptions(r.details[vm.ref]) {
			add(folder, removeVAppOptions)
		}
	}
	template := site.Templates[machines.Template]
	imported := template.LibraryType == library.ItemTypeOVF
	if imported {
		add(folder, importIntoFolder)
	} else {
		add(folder, cloneIntoFolder)
	}
	add(folder, privilegesToShape(machines, template))

	for _, placement := range machines.Placement {
		place := site.Places[placement]
		if imported {
			add(place.ResourcePool, importIntoPool)
		} else {
			add(place.ResourcePool, assignToPool)
		}
		add(place.Datastore, allocateSpace)
		for _, host := range place.Hosts {
			for _, nic := range machines.Networks {
				for _, network := range host.Networks[nic.Name] {
					add(network.Object, assignNetwork)
				}
			}
		}
	}
	return needs
}

// privilegesToShape lists what it takes to turn a copy of the template into one of these machines.
func privilegesToShape(machines *bootstrap.Machines, template Template) []string {
	privileges := slices.Clone(configureVM)
	if template.HardwareVersion < leastHardwareVersion { // or unknown
		privileges = append(privileges, upgradeHardware...)
	}
	if template.LibraryItem != "" { // whether it has vApp options is unknown
		privileges = slices.Concat(privileges, removeVAppOptions, replaceClaim)
	}
	if machines.CPUs != 0 {
		privileges = append(privileges, setCPUs...)
	}
	if machines.Memory != "" {
		privileges = append(privileges, setMemory...)
	}
	if machines.Disk != "" {
		privileges = append(privileges, extendDisk...)
	}
	return privileges
}
