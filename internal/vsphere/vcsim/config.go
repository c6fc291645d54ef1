// Package vcsim is a simulated vCenter for the demo and for tests: govmomi's
// simulator behind TLS, filled from a short description.
//
// Unlike the bare simulator it answers in pages, keeps the searches that this project
// makes within the datacenter, lists vApps in their folder, can deny privileges, takes
// no permission on a datacenter's own folders, and rejects a login in vCenter's words.
//
// It has its own clone, reconfigure, upgrade, power, destroy, DRS rules and content library,
// which refuse what vCenter's API reference says that vCenter refuses. No guest boots unless
// Config.Guests plays one. WaitForUpdates reports changes of tasks, and not of VMs.
package vcsim

import (
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/vmware/govmomi/simulator"
)

// The account of a Config that lists none.
const (
	User     = "k8s@vsphere.local"
	Password = "Simulated-Pass-1"
)

// Config describes a vCenter. Datacenters, folders, clusters, hosts and
// networks come into being when something names them. Objects are named by
// inventory path, with a name's slash written as %2f.
type Config struct {
	VMs []VM
	// Folders lists VM folders that exist even when empty.
	Folders []string
	// Hosts describes those that are not ordinary.
	Hosts []Host
	// Clusters, Datastores and Networks describe those that are not ordinary, or that nothing else names.
	Clusters   []Cluster
	Datastores []Datastore
	Networks   []Network
	// Library holds the items of the content libraries.
	Library []LibraryItem
	// Guests plays the guests of the VMs that clients power on, as CloudInitStandIn does.
	Guests Guests
	// Tags maps an object's path to category and tag.
	Tags     map[string]map[string]string
	Accounts []Account
	// StoragePolicies names those besides DefaultPolicy. Every datastore satisfies them.
	StoragePolicies []string
	// Services adds endpoints that the demo does without, such as cnssim.Service.
	Services []Service
	// Version is vCenter's; 8.0.3 by default.
	Version string

	// Listener is where to serve; a free port of 127.0.0.1 by default.
	Listener net.Listener
	// Names lists DNS names and addresses for the certificate, besides those of loopback.
	Names []string
	// NotAfter is when the certificate expires; in two years by default.
	NotAfter time.Time
}

// Service makes a SOAP endpoint. Its calls run without the server's lock, so they may use the server's methods.
type Service func(*Server) *simulator.Registry

// VM is a virtual machine. The zero value of every field but Path suits a healthy node.
type VM struct {
	// Path is such as /dc1/vm/k8s/prod/cp-1. What precedes /vm/ is the datacenter.
	Path string
	// UUID is the BIOS UUID; derived from Path by default.
	UUID string
	// InstanceUUID is vCenter's own id of the VM; derived from Path and UUID by default.
	InstanceUUID string
	// Hostname is what VMware Tools reports; the VM's name by default.
	Hostname string
	// Host is such as /dc1/host/CLUSTER/HOST; by default esx-1 to esx-3 of the cluster "compute" in turn.
	Host string
	// VApp names a vApp in Path's folder that holds the VM; outer/inner nests two.
	VApp string
	// ResourcePool is a path such as /dc1/host/CLUSTER/Resources/NAME; the cluster's own by default.
	ResourcePool string
	// Datastore names the one that holds its own files; "shared" by default.
	Datastore string
	// CPUs, MemoryMB and DiskMB, the size of the boot disk, are 4, 8192 and 20480 by default.
	CPUs             int
	MemoryMB, DiskMB int64
	// NICs is one on "VM Network" by default for a template.
	NICs []NIC
	// Disks lists the ids of the attached first-class disks.
	Disks []string
	// PlainDisks lists the files of further disks that are not first-class. The VM's own folder is "[shared] NAME".
	PlainDisks []string
	// Hardware is the hardware version; 19 by default.
	Hardware int
	// ExtraConfig holds advanced settings.
	ExtraConfig map[string]string
	Annotation  string
	// VAppConfig gives it vApp options, as a VM from an OVA has.
	VAppConfig bool
	// MorePVSCSI lists the buses, from 1, of further paravirtual controllers.
	MorePVSCSI []int32

	PoweredOff, Suspended, NoTools       bool
	NoDiskUUID, NoPVSCSI, ChangeTracking bool
	Template, Placeholder                bool
	// Windows is the guest's system, in place of Linux.
	Windows bool
	// HalfMade leaves configuration and host unset, as during a clone.
	HalfMade bool
}

// NIC is a virtual NIC or, without a network, an interface that only the guest has.
type NIC struct {
	Network string
	// IPs holds addresses with their prefix length, in the order of VMware Tools.
	IPs []string
	// DHCP says that they are leased. VMware Tools reports that only on Windows.
	DHCP bool
	// Distributed makes the network a distributed port group.
	Distributed bool
	// MAC is derived from the VM's Path by default.
	MAC string
	// Unplugged says that it is not connected when the VM starts.
	Unplugged bool
}

// Cluster is a compute cluster.
type Cluster struct {
	Path string
	DRS  bool
	// ResourcePools names those below its own; outer/inner nests two.
	ResourcePools []string
}

// Datastore is mounted by each host of its datacenter that does not list its own.
type Datastore struct {
	// Path is such as /dc1/datastore/fast.
	Path string
	// FreeMB is 2 TiB by default. A clone takes the whole size of its disks.
	FreeMB int64
}

// Network is a port group.
type Network struct {
	// Path is such as /dc1/network/k8s.
	Path        string
	Distributed bool
	// Hosts lists the paths of those that have it; all of the datacenter by default.
	Hosts []string
}

// LibraryItem is an item of a content library.
type LibraryItem struct {
	Library, Name string
	// OVF makes it an OVF package, whose VMs have vApp options and, by default, hardware version 10. Otherwise it is a VM template.
	OVF bool
	// VM is what a deployment makes. A VM template is also in the inventory, at /dc1/vm/LIBRARY/NAME unless VM has a Path.
	VM VM
}

// Host is an ESXi host.
type Host struct {
	Path string
	// Version is vCenter's by default.
	Version string
	// Datastores names those that it mounts; "shared" and those of Config.Datastores by default.
	// A name that begins with "vsan" is of that type, and others are VMFS.
	Datastores                  []string
	Disconnected, InMaintenance bool
}

// Account is a login.
type Account struct {
	User, Password string
	// Denied maps a path to the privileges that the account lacks there and below.
	Denied map[string][]string
}

// On returns the NICs of a VM that has just one.
func On(network string, ips ...string) []NIC { return []NIC{{Network: network, IPs: ips}} }

// Fleet returns alike VMs whose paths are prefix and a number from 1, with addresses from subnet.
func Fleet(prefix string, count int, subnet netip.Prefix) []VM {
	vms, address := make([]VM, count), subnet.Addr()
	for i := range vms {
		address = address.Next()
		vms[i] = VM{Path: fmt.Sprint(prefix, i+1), NICs: On("k8s", netip.PrefixFrom(address, subnet.Bits()).String())}
	}
	return vms
}

// uuidFrom derives a UUID with the first byte that vCenter gives that kind.
func uuidFrom(first byte, seed string) string {
	sum := sha256.Sum256([]byte(seed))
	sum[0] = first
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}
