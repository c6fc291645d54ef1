package vcenter

import (
	"net/netip"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// Site is what the first vCenter has of the things that machines names. Objects are named by inventory path.
type Site struct {
	// Templates holds those that were found, by their text in cluster.yaml.
	Templates map[string]Template
	// TemplateProblems says of each of the others why not, such as "does not exist, or this account may not see it".
	TemplateProblems map[string]string
	// TemplateChoices holds the paths of the inventory's VM templates.
	TemplateChoices []string
	// Places has an entry for each placement of cluster.yaml.
	Places map[bootstrap.Placement]Place
	// Held names a VM, anywhere in the vCenter, for each address that VMware Tools reports or a mark records.
	Held map[netip.Addr]string
	// Instances names the VM that has an instance UUID, for all VMs of the vCenter.
	Instances map[string]string
	// Made holds the paths of the VMs, anywhere in the vCenter, that this tool has made for the cluster and seen start.
	Made []string
	// Taken holds the names of all that lies directly in the folder in which VMs are made.
	Taken []string
	// Unmarked gives, by name, the instance UUID that was chosen for a VM there which a content library has deployed
	// for this cluster, and which has no mark yet. [Writer.Clone] finishes such a VM, and [Writer.Destroy] takes that UUID.
	Unmarked map[string]string

	// User is the account whose privileges were read. PrivilegesUnread says why they could not be, if so.
	User             string
	PrivilegesUnread string
	// Missing lists what that account lacks for each kind of change.
	Missing map[Purpose][]bootstrap.MissingPrivileges
}

// Purpose is a kind of change that takes privileges.
type Purpose string

// The purposes.
const (
	ToCreate  Purpose = "make VMs"
	ToPowerOn Purpose = "power on VMs"
	ToDestroy Purpose = "destroy VMs"
)

// Template is a VM template, a VM, or an item of a content library. What vCenter does not report of it is zero.
type Template struct {
	// Ref is the managed object id of one in the inventory. LibraryItem is the id of one in a library, and LibraryType its type there.
	Ref, LibraryItem, LibraryType string
	// Running marks a VM that is no template, and is not powered off.
	Running         bool
	CPUs            int
	MemoryMB        int64
	HardwareVersion int
	// DisksMB holds the size of each disk, the boot disk first.
	DisksMB []int64
}

// Place is what a placement leads to.
type Place struct {
	// Problem says what of the placement was not found, such as `has no datastore "fast"`. The rest is then incomplete.
	Problem string
	// Choices holds what vCenter has in the place of what was not found.
	Choices []string

	Datacenter            string
	Cluster, ResourcePool Object
	Datastore             Object
	// FreeMB is nil where vCenter reports no free space.
	FreeMB *int64
	// Hosts holds the cluster's, or the one that the placement names.
	Hosts []PlaceHost

	// DRS says that the cluster has it on, and MayEditRules that the account has the privilege for its rules.
	DRS, MayEditRules bool
	// Rule holds the ids of the VMs in the DRS rule that [RuleName] names. It is nil if there is none, and empty if it is not in effect.
	Rule []string
}

// Object is something in the inventory.
type Object struct {
	Path string
	// Type and Ref are its managed object type and id, such as Datastore and datastore-12.
	Type, Ref string
}

// PlaceHost is an ESXi host on which a VM could be made.
type PlaceHost struct {
	Object
	// Usable says that it is connected and on, is not in maintenance, and mounts the placement's datastore.
	Usable bool
	// Networks holds, for each network as cluster.yaml names it, those of the host that have that name or path.
	Networks map[string][]Network
	// NetworkChoices holds the names of all the networks that it reports.
	NetworkChoices []string
}

// Network is a port group.
type Network struct {
	Object
	// Name is as VMware Tools will report it.
	Name string
}

// RuleName is the name of the DRS rule that keeps a cluster's control planes apart.
func RuleName(cluster *bootstrap.Cluster) string {
	return "kubeadm-vsphere-" + cluster.Name + "-control-planes"
}

// Order is a VM to make.
type Order struct {
	Name string
	// Mark goes onto the VM, whose instance UUID, sizes and NICs it gives.
	Mark     bootstrap.Mark
	Template Template
	Place    Place
	Host     Object
	// Networks has an entry for each NIC of the mark.
	Networks []Network
}
