package bootstrap

import (
	"net/netip"
	"strings"
)

// MarkVersion is the version of the [Mark] that this release writes.
const MarkVersion = 1

// Mark is the record on a VM that this tool has made. It is kept in an advanced setting that no guest can write.
type Mark struct {
	Version int `json:"version"`
	// Cluster and Endpoint are the name and the endpoint of the cluster that the VM was made for.
	Cluster  string `json:"cluster"`
	Endpoint string `json:"endpoint"`
	// InstanceUUID is the VM's own. A clone inherits the mark and gets another instance UUID, which voids it.
	InstanceUUID string `json:"instanceUUID"`

	// These are as cluster.yaml asked for them. A size of 0 is the template's.

	Template  string      `json:"template"`
	CPUs      int         `json:"cpus,omitempty"`
	MemoryMB  int64       `json:"memoryMB,omitempty"`
	DiskMB    int64       `json:"diskMB,omitempty"`
	Placement Placement   `json:"placement"`
	NICs      []MarkedNIC `json:"nics"`

	// DiskKeys holds the device keys of the disks that came from the template. It tells them from later ones while Disks is empty.
	DiskKeys []int32 `json:"diskKeys,omitempty"`
	// Disks identifies those that the VM was made with. It is empty until the VM is ready for its first start.
	Disks []string `json:"disks,omitempty"`
	// HostKey is the SSH host key that the guest published at its first start, as its type and its base64 text.
	HostKey string `json:"hostKey,omitempty"`
}

// MarkedNIC is a NIC as the guest was told to set it up.
type MarkedNIC struct {
	// Network is as cluster.yaml names it.
	Network string `json:"network"`
	// Address is not valid for a NIC with DHCP.
	Address netip.Prefix `json:"address,omitzero"`
	Gateway netip.Addr   `json:"gateway,omitzero"`
	DNS     []netip.Addr `json:"dns,omitempty"`
}

// Made reports whether this tool made the VM for this cluster. No other VM is ever reconfigured, powered on or destroyed.
func (c *Cluster) Made(vm *VM) bool {
	mark := vm.Mark
	return mark != nil && mark.Version >= 1 && mark.Version <= MarkVersion && !vm.Template && !vm.Placeholder &&
		mark.Cluster == c.Name && mark.Endpoint == c.ControlPlane.Endpoint &&
		vm.InstanceUUID != "" && strings.EqualFold(mark.InstanceUUID, vm.InstanceUUID)
}

// Unfinished reports whether the VM is one of this cluster's that has not yet been seen to start. Nothing was ever sent to it.
func (c *Cluster) Unfinished(vm *VM) bool { return c.Made(vm) && vm.Mark.HostKey == "" }
