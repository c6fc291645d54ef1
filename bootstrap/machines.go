package bootstrap

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Machines describes the VMs of a pool.
type Machines struct {
	// How many VMs the pool has. The number of each, from 1, stands for the * of the pool's first glob. Others' VMs in the pool count too.
	Count *int `json:"count"` // a pointer, so that a missing count is not 0
	// The inventory path of a template, or library:LIBRARY/ITEM for one in a content library.
	Template string `json:"template"`
	// The number of CPUs; the template's by default.
	CPUs int `json:"cpus,omitempty"`
	// The memory, such as 16Gi; the template's by default.
	Memory string `json:"memory,omitempty"`
	// The size of the first disk, such as 80Gi; the template's by default. It cannot be smaller than that.
	Disk string `json:"disk,omitempty"`
	// Where the VMs run. Several entries are used in turn.
	Placement []Placement `json:"placement"`
	// The VMs' networks, with one NIC for each. They take the place of the template's.
	Networks []MachineNetwork `json:"networks"`
}

// Placement is where a VM runs.
type Placement struct {
	// The inventory path of a compute cluster, such as /dc1/host/east, or of a host that is in none.
	Cluster string `json:"cluster"`
	// The name or inventory path of a datastore.
	Datastore string `json:"datastore"`
	// A resource pool of that cluster, by name or inventory path; the cluster's own by default.
	ResourcePool string `json:"resourcePool,omitempty"`
	// A host of that cluster, by name or inventory path. By default the VMs are spread over all.
	Host string `json:"host,omitempty"`
}

// MachineNetwork is one NIC of a pool's VMs.
type MachineNetwork struct {
	// The port group's name, or its inventory path where several have that name.
	Name string `json:"name"`
	// A range of static addresses, such as 192.0.2.21-192.0.2.40. A new VM takes the lowest that is free. Without it, the NIC uses DHCP.
	Addresses string `json:"addresses,omitempty"`
	// The prefix length of those addresses, such as 24.
	Prefix int `json:"prefix,omitempty"`
	// The default gateway.
	Gateway netip.Addr `json:"gateway,omitzero"`
	// The name servers.
	DNS []netip.Addr `json:"dns,omitempty"`
}

const libraryPrefix = "library:"

// LibraryItem returns the names of the content library and of the item in it, if the template is one.
func (m *Machines) LibraryItem() (library, item string, ok bool) {
	rest, ok := strings.CutPrefix(m.Template, libraryPrefix)
	if !ok {
		return "", "", false
	}
	library, item, _ = strings.Cut(rest, "/")
	return library, item, true
}

// MemoryMB is Memory in MiB, or 0 for the template's.
func (m *Machines) MemoryMB() int64 { return mebibytes(m.Memory) }

// DiskMB is Disk in MiB, or 0 for the template's.
func (m *Machines) DiskMB() int64 { return mebibytes(m.Disk) }

func mebibytes(size string) int64 {
	quantity, _ := resource.ParseQuantity(size) // loading has refused what is no size
	return quantity.Value() >> 20
}

// Range returns the first and the last of the static addresses. Neither is valid for a NIC with DHCP.
func (n MachineNetwork) Range() (first, last netip.Addr) {
	from, to, isRange := strings.Cut(n.Addresses, "-")
	if !isRange {
		to = from
	}
	first, _ = netip.ParseAddr(strings.TrimSpace(from)) // loading has refused what is no address
	last, _ = netip.ParseAddr(strings.TrimSpace(to))
	return first, last
}

// HasMachines reports whether any pool has machines.
func (c *Cluster) HasMachines() bool {
	return slices.ContainsFunc(c.Pools, func(pool Pool) bool { return pool.Machines != nil })
}

// MachineFolder is the folder, in the first vCenter, in which VMs are made.
func (c *Cluster) MachineFolder() string { return c.VCenters[0].Folders[0] }

// MachineName is the name of the pool's VM with that number.
func (p *Pool) MachineName(number int) string {
	return strings.Replace(p.VMs[0], "*", strconv.Itoa(number), 1)
}

// MachineNumber is the inverse of [Pool.MachineName], and 0 for any other name.
func (p *Pool) MachineNumber(name string) int {
	before, after, _ := strings.Cut(p.VMs[0], "*")
	number, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(name, before), after))
	if err != nil || number < 1 || p.MachineName(number) != name {
		return 0
	}
	return number
}
