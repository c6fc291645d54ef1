package bootstrap

import (
	"net/netip"
	"time"
)

// Topology is a snapshot of what the vCenters know about a cluster.
//
// Objects are named by inventory path, in which vCenter writes a name's slash
// as %2f and its percent sign as %25. Every list is sorted by path, except
// NICs and their addresses, which keep the order of VMware Tools.
type Topology struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// VCenters follows the order of cluster.yaml.
	VCenters []Inventory `json:"vcenters"`
}

// Inventory is one vCenter's part of a topology.
type Inventory struct {
	Server string `json:"server"`
	Port   int    `json:"port,omitempty"`
	// Version is vCenter's, such as 8.0.3, and APIVersion that of its API, such as 8.0.3.0.
	Version     string      `json:"version,omitempty"`
	APIVersion  string      `json:"apiVersion,omitempty"`
	Certificate Certificate `json:"certificate,omitzero"`
	// Datacenters holds the paths of those with a folder of the cluster, and of those that cluster.yaml names.
	Datacenters []string `json:"datacenters,omitempty"`
	// MissingDatacenters lists those that cluster.yaml names and that do not exist or are not visible.
	MissingDatacenters []string `json:"missingDatacenters,omitempty"`
	// Folders lists the folders that were read, and MissingFolders those that do not exist or are not visible.
	Folders        []string `json:"folders,omitempty"`
	MissingFolders []string `json:"missingFolders,omitempty"`
	// VMs holds everything below the folders, whether or not it can be a node.
	VMs []VM `json:"vms,omitempty"`
	// Others holds the VMs outside the folders that bear on the cluster: those with
	// the BIOS UUID or short host name of one inside, and those that hold its address or the API endpoint.
	Others []VM   `json:"others,omitempty"`
	Hosts  []Host `json:"hosts,omitempty"`
	// Categories lists the tag categories that were asked for and exist, and MissingCategories the rest.
	Categories        []string `json:"categories,omitempty"`
	MissingCategories []string `json:"missingCategories,omitempty"`
	// Tags holds the tags of those categories, by the path of the object that they are attached to.
	Tags map[string][]Tag `json:"tags,omitempty"`

	// The rest is read only for a cluster with CSI.

	Datastores []Datastore `json:"datastores,omitempty"`
	// StoragePolicies holds the names of all. Every vCenter has some, so it is empty only if they could not be read.
	StoragePolicies []string `json:"storagePolicies,omitempty"`
	// MisplacedTags lists where the topology tags of the VMs' hosts are also attached, though no host can be below.
	MisplacedTags []MisplacedTag `json:"misplacedTags,omitempty"`
	// AddonUser is the account whose privileges were read. It is empty if none were.
	AddonUser         string              `json:"addonUser,omitempty"`
	MissingPrivileges []MissingPrivileges `json:"missingPrivileges,omitempty"`
}

// Certificate describes the TLS certificate that a vCenter presented.
type Certificate struct {
	SHA256   string    `json:"sha256,omitempty"`
	SHA1     string    `json:"sha1,omitempty"`
	NotAfter time.Time `json:"notAfter,omitzero"`
}

// VM is a virtual machine. A field that vCenter left unset is empty.
type VM struct {
	// Name is as vCenter displays it, without escapes.
	Name string `json:"name"`
	Path string `json:"path"`
	// Ref is the managed object id, such as vm-42.
	Ref string `json:"ref,omitempty"`
	// Datacenter, Host and ResourcePool are paths.
	Datacenter   string `json:"datacenter,omitempty"`
	Host         string `json:"host,omitempty"`
	ResourcePool string `json:"resourcePool,omitempty"`
	// UUID is the BIOS UUID in lower case.
	UUID         string `json:"uuid,omitempty"`
	InstanceUUID string `json:"instanceUUID,omitempty"`
	// Hostname is as VMware Tools reports it.
	Hostname     string     `json:"hostname,omitempty"`
	Power        Power      `json:"power,omitempty"`
	Connection   Connection `json:"connection,omitempty"`
	ToolsRunning bool       `json:"toolsRunning,omitempty"`
	Template     bool       `json:"template,omitempty"`
	// Placeholder marks a stand-in for a VM at another site, as Site Recovery Manager makes them.
	Placeholder bool  `json:"placeholder,omitempty"`
	NICs        []NIC `json:"nics,omitempty"`
	// LastKnown keeps a member in the plan while it is down. It comes from [Topology.WithKnown], never from vCenter.
	LastKnown *KnownNode `json:"lastKnown,omitempty"`
	// Mark is read only for a cluster with machines. It may be another cluster's, or a copy: see [Cluster.Made].
	Mark *Mark `json:"mark,omitempty"`
	// CPUs and MemoryMB need only be read for control planes.
	CPUs     int `json:"cpus,omitempty"`
	MemoryMB int `json:"memoryMB,omitempty"`

	// The rest is read only where CSI or a day-2 command needs it.

	HardwareVersion int  `json:"hardwareVersion,omitempty"`
	DiskUUID        bool `json:"diskUUID,omitempty"`
	PVSCSI          bool `json:"pvscsi,omitempty"`
	ChangeTracking  bool `json:"changeTracking,omitempty"`
	// Disks lists the attached first-class disks, which are CSI's volumes.
	Disks []Disk `json:"disks,omitempty"`
	// PlainDisks lists the other disks. It is read only for a cluster with machines, and for a VM looked up by its UUID or host name.
	PlainDisks []PlainDisk `json:"plainDisks,omitempty"`
}

// Power is a VM's power state.
type Power string

// The power states.
const (
	PoweredOn  Power = "poweredOn"
	PoweredOff Power = "poweredOff"
	Suspended  Power = "suspended"
)

// Connection is vCenter's connection state for a VM or a host.
type Connection string

// Connected is the only state in which what vCenter reports is current.
const Connected Connection = "connected"

// NIC is a network interface as VMware Tools reports it.
type NIC struct {
	// Network is the port group's name.
	Network string `json:"network,omitempty"`
	MAC     string `json:"mac,omitempty"`
	// Virtual is false for an interface that only the guest has, such as a container bridge.
	Virtual   bool      `json:"virtual,omitempty"`
	Addresses []Address `json:"addresses,omitempty"`
}

// Address is one address of a NIC.
type Address struct {
	IP netip.Addr `json:"ip"`
	// Bits is the prefix length, or 0 where it is not known.
	Bits int  `json:"bits,omitempty"`
	DHCP bool `json:"dhcp,omitempty"`
}

// NetworkAddress is an address on a port group. No two VMs should have the same.
type NetworkAddress struct {
	Network string
	IP      netip.Addr
}

// NetworkAddresses lists the global unicast addresses of a VM's virtual NICs.
func (vm *VM) NetworkAddresses() []NetworkAddress {
	var held []NetworkAddress
	for _, nic := range vm.NICs {
		for _, address := range nic.Addresses {
			if nic.Virtual && address.IP.IsGlobalUnicast() {
				held = append(held, NetworkAddress{nic.Network, address.IP})
			}
		}
	}
	return held
}

// Subnet is the address's own subnet, or the address alone where that is not known.
func (a Address) Subnet() netip.Prefix {
	if subnet, err := a.IP.Prefix(a.Bits); err == nil && a.Bits > 0 {
		return subnet
	}
	return hostPrefix(a.IP)
}

// Disk is a first-class disk.
type Disk struct {
	// ID is the volume handle of its PersistentVolume.
	ID   string `json:"id"`
	File string `json:"file,omitempty"`
}

// PlainDisk is a disk that is not first-class.
type PlainDisk struct {
	File string `json:"file"`
	// Own marks the VM's first disk, and those that were made for the VM. The rest were attached to it.
	Own bool `json:"own,omitempty"`
}

// Host is an ESXi host that runs a VM of the topology, is in a placement of machines or, with CSI topology, is in the zone of one.
type Host struct {
	Name       string     `json:"name"`
	Path       string     `json:"path"`
	Version    string     `json:"version,omitempty"`
	Connection Connection `json:"connection,omitempty"`
	// InMaintenance is read only with CSI topology.
	InMaintenance bool `json:"inMaintenance,omitempty"`
	// Datastores holds the URLs of those of the inventory that it mounts.
	Datastores []string `json:"datastores,omitempty"`
}

// Tag is a vSphere tag.
type Tag struct {
	Category string `json:"category"`
	Name     string `json:"name"`
}

// MisplacedTag is a tag on an object that is no datacenter, host folder, compute cluster or host.
type MisplacedTag struct {
	Category string `json:"category"`
	Name     string `json:"name"`
	// Kind is the object's type in vCenter, such as Datastore. Object is its path or, if that cannot be read, its id.
	Kind   string `json:"kind"`
	Object string `json:"object"`
}

// Datastore is a datastore that the host of a VM of the topology mounts.
type Datastore struct {
	Name string `json:"name"`
	Path string `json:"path"`
	URL  string `json:"url"`
	// Type is vCenter's, such as VMFS, NFS or vsan. It is empty where it is not known.
	Type string `json:"type,omitempty"`
}

// MissingPrivileges lists what the CSI driver needs on an object and its account lacks.
type MissingPrivileges struct {
	// Object is the path of a VM, host or datastore, or / for the vCenter itself.
	Object     string   `json:"object"`
	Privileges []string `json:"privileges"`
}
