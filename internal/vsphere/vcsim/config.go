// Package vcsim is a simulated vCenter for the demo and for tests: govmomi's
// simulator behind TLS, filled from a short description.
//
// Unlike the bare simulator it answers in pages, keeps the searches that this project
// makes within the datacenter, lists vApps in their folder, can deny privileges, takes
// no permission on a datacenter's own folders, and rejects a login in vCenter's words.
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
	// Hostname is what VMware Tools reports; the VM's name by default.
	Hostname string
	// Host is such as /dc1/host/CLUSTER/HOST; by default esx-1 to esx-3 of the cluster "compute" in turn.
	Host string
	// VApp names a vApp in Path's folder that holds the VM; outer/inner nests two.
	VApp string
	NICs []NIC
	// Disks lists the ids of the attached first-class disks.
	Disks []string
	// PlainDisks lists the files of further disks that are not first-class. The VM's own folder is "[shared] NAME".
	PlainDisks []string
	// Hardware is the hardware version; 19 by default.
	Hardware int
	// ExtraConfig holds advanced settings.
	ExtraConfig map[string]string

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
}

// Host is an ESXi host.
type Host struct {
	Path string
	// Version is vCenter's by default.
	Version string
	// Datastores names those that it mounts; "shared" by default. A name that begins with "vsan" is of that type, and others are VMFS.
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
