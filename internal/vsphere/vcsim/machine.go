package vcsim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// machine is a VM in the registry, with the description that its properties follow from.
type machine struct {
	*simulator.VirtualMachine
	spec       VM
	datacenter ref
	// siblings is the list in its folder or vApp that holds it.
	siblings *[]ref
	// host lists it among its VMs.
	host *simulator.HostSystem
	// allocatedMB is what clients have taken from its datastore.
	allocatedMB int64
}

// machine returns the VM with that reference, or nil.
func (inv *inventory) machine(vm ref) *machine {
	if i := slices.IndexFunc(inv.machines, func(m *machine) bool { return m.Self == key(vm) }); i >= 0 {
		return inv.machines[i]
	}
	return nil
}

func (vm VM) datacenter() string {
	dc, _, _ := strings.Cut(vm.Path, "/vm/")
	return dc
}

// home is the name of the VM's own files, without their ending.
func (vm VM) home() string {
	name := path.Base(vm.Path)
	return "[" + path.Base(vm.Datastore) + "] " + name + "/" + name
}

func (vm VM) bootDisk() string { return vm.home() + ".vmdk" }

// copy returns a description that can be changed without changing the one that callers hold.
func (vm VM) copy() VM {
	vm.NICs, vm.Disks, vm.PlainDisks = slices.Clone(vm.NICs), slices.Clone(vm.Disks), slices.Clone(vm.PlainDisks)
	vm.MorePVSCSI, vm.ExtraConfig = slices.Clone(vm.MorePVSCSI), maps.Clone(vm.ExtraConfig)
	return vm
}

func (vm VM) withDefaults() VM {
	if vm.InstanceUUID == "" {
		vm.InstanceUUID = uuidFrom(0x50, vm.Path+vm.UUID)
	}
	vm.CPUs, vm.MemoryMB, vm.DiskMB = cmp.Or(vm.CPUs, 4), cmp.Or(vm.MemoryMB, 8192), cmp.Or(vm.DiskMB, 20480)
	vm.Hardware, vm.Datastore = cmp.Or(vm.Hardware, 19), cmp.Or(vm.Datastore, "shared")
	return vm
}

func (inv *inventory) addVM(spec VM) error {
	folder, err := inv.vmFolder(path.Dir(spec.Path))
	if err != nil {
		return err
	}
	at := path.Join(path.Dir(spec.Path), spec.VApp, path.Base(spec.Path))
	if inv.objects[at] != nil || inv.byPath[spec.Path] != nil {
		return fmt.Errorf("%s exists", spec.Path)
	}
	dc := spec.datacenter()
	if spec.Template && spec.NICs == nil {
		spec.NICs = On(defaultNetwork)
	}
	spec.Host = cmp.Or(spec.Host, fmt.Sprintf("%s/host/compute/esx-%d", dc, len(inv.machines)%3+1))
	spec.UUID = cmp.Or(spec.UUID, uuidFrom(0x42, spec.Path))

	m := &machine{VirtualMachine: &simulator.VirtualMachine{}, datacenter: inv.objects[dc].Reference(), siblings: &folder.ChildEntity}
	if err := inv.describe(m, spec); err != nil {
		return err
	}
	var parent mo.Entity = folder
	if spec.VApp != "" {
		app := inv.vApp(folder, inv.poolOf(spec.Host), spec.VApp)
		parent, m.siblings, m.ParentVApp, m.ResourcePool = nil, &app.Vm, &app.Self, &app.Self
	}
	inv.add(at, m.VirtualMachine, parent, m.siblings)
	inv.listOnHost(m)
	inv.machines, inv.byPath[spec.Path] = append(inv.machines, m), m
	return nil
}

// destroy removes a VM from the inventory and from rules, and deletes every disk that is attached to it.
func (inv *inventory) destroy(m *machine) error {
	inv.removeVM(m)
	inv.dropFromRules(m)
	inv.allocate(m, -m.allocatedMB)
	for _, file := range m.spec.PlainDisks {
		delete(inv.files, file)
	}
	var errs []error
	for _, id := range m.spec.Disks {
		errs = append(errs, inv.removeDisk(id))
	}
	return errors.Join(errs...)
}

func (inv *inventory) removeVM(m *machine) {
	inv.machines = without(inv.machines, m)
	inv.unindex(m)
	simulator.RemoveReference(m.siblings, m.Self)
	simulator.RemoveReference(&m.host.Vm, m.Self)
	delete(inv.objects, inv.paths[m.Self])
	delete(inv.paths, m.Self)
	delete(inv.byPath, m.spec.Path)
	inv.registry.Remove(&simulator.Context{Map: inv.registry}, m.Self)
}

func (inv *inventory) unindex(m *machine) {
	uuid := strings.ToLower(m.Summary.Config.Uuid)
	inv.byUUID[uuid] = without(inv.byUUID[uuid], m)
}

func without(machines []*machine, m *machine) []*machine {
	return slices.DeleteFunc(machines, func(other *machine) bool { return other == m })
}

func (inv *inventory) poolOf(host string) *simulator.ResourcePool {
	return inv.objects[path.Dir(host)+"/Resources"].(*simulator.ResourcePool)
}

// describe sets all of a VM's properties. After an error they are as they were.
func (inv *inventory) describe(m *machine, spec VM) error {
	spec = spec.withDefaults()
	host, err := inv.host(spec.Host)
	if err != nil {
		return err
	}
	pool := inv.poolOf(spec.Host)
	if spec.ResourcePool != "" {
		var exists bool
		if pool, exists = inv.objects[spec.ResourcePool].(*simulator.ResourcePool); !exists {
			return fmt.Errorf("no resource pool %s", spec.ResourcePool)
		}
	}
	config, err := inv.configOf(m, spec)
	if err != nil {
		return err
	}
	guest, err := guestOf(spec)
	if err != nil {
		return err
	}

	inv.unindex(m)
	m.spec, m.Config, m.Guest, m.Datastore = spec, config, guest, host.Datastore
	m.Network = nil
	for _, nic := range spec.NICs {
		if nic.Network != "" {
			m.Network = lists.Union(m.Network, inv.objects[inv.paths[m.datacenter]+"/network/"+nic.Network].Reference())
		}
	}
	m.Runtime = types.VirtualMachineRuntimeInfo{Host: &host.Self, PowerState: spec.power(), ConnectionState: "connected"}
	if host.Runtime.ConnectionState != types.HostSystemConnectionStateConnected {
		m.Runtime.ConnectionState = "disconnected"
	}
	if m.ParentVApp == nil && !spec.Template {
		m.ResourcePool = &pool.Self
	}
	m.Summary = types.VirtualMachineSummary{
		Vm: &m.Self,
		Guest: &types.VirtualMachineGuestSummary{
			HostName: guest.HostName, IpAddress: guest.IpAddress, ToolsRunningStatus: guest.ToolsRunningStatus,
		},
		Config: types.VirtualMachineConfigSummary{
			Name: config.Name, Uuid: config.Uuid, InstanceUuid: config.InstanceUuid, Template: config.Template, ManagedBy: config.ManagedBy,
			GuestId: config.GuestId, HwVersion: config.Version, NumCpu: config.Hardware.NumCPU, MemorySizeMB: config.Hardware.MemoryMB,
			VmPathName: config.Files.VmPathName, Annotation: config.Annotation,
		},
	}
	if spec.HalfMade {
		m.Config, m.Runtime.Host, m.ResourcePool, m.Summary.Config = nil, nil, nil, types.VirtualMachineConfigSummary{}
	} else {
		uuid := strings.ToLower(spec.UUID)
		inv.byUUID[uuid] = append(inv.byUUID[uuid], m)
	}
	m.Summary.Runtime = m.Runtime
	return nil
}

// listOnHost puts a VM among those of the host that it is described with, and of no other.
func (inv *inventory) listOnHost(m *machine) {
	host := inv.objects[m.spec.Host].(*simulator.HostSystem)
	if m.host == host {
		return
	}
	if m.host != nil {
		simulator.RemoveReference(&m.host.Vm, m.Self)
	}
	m.host, host.Vm = host, append(host.Vm, m.Self)
}

func (vm VM) power() types.VirtualMachinePowerState {
	switch {
	case vm.PoweredOff, vm.Template, vm.Placeholder, vm.HalfMade:
		return types.VirtualMachinePowerStatePoweredOff
	case vm.Suspended:
		return types.VirtualMachinePowerStateSuspended
	}
	return types.VirtualMachinePowerStatePoweredOn
}

// MAC is the address of the NIC with that index.
func (vm VM) MAC(nic int) string {
	if given := vm.NICs[nic].MAC; given != "" {
		return given
	}
	digits := uuidFrom(0, fmt.Sprint(vm.Path, nic))
	return "00:50:56:" + digits[2:4] + ":" + digits[4:6] + ":" + digits[6:8]
}

// guestOf is what VMware Tools reports: nothing, unless it runs.
func guestOf(spec VM) (*types.GuestInfo, error) {
	guest := &types.GuestInfo{
		HostName: cmp.Or(spec.Hostname, path.Base(spec.Path)), GuestState: "running", ToolsRunningStatus: "guestToolsRunning",
	}
	for i, nic := range spec.NICs {
		info := types.GuestNicInfo{
			MacAddress: spec.MAC(i), Connected: !nic.Unplugged, DeviceConfigId: -1, IpConfig: &types.NetIpConfigInfo{},
		}
		if nic.Network != "" {
			info.Network, info.DeviceConfigId = path.Base(nic.Network), int32(firstNICKey+i)
		}
		for _, text := range nic.IPs {
			prefix, err := netip.ParsePrefix(text)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", spec.Path, err)
			}
			address := types.NetIpConfigInfoIpAddress{IpAddress: prefix.Addr().String(), PrefixLength: int32(prefix.Bits()), State: "preferred"}
			if nic.DHCP && spec.Windows {
				address.Origin = "dhcp"
			}
			info.IpAddress, info.IpConfig.IpAddress = append(info.IpAddress, address.IpAddress), append(info.IpConfig.IpAddress, address)
			guest.IpAddress = cmp.Or(guest.IpAddress, address.IpAddress)
		}
		guest.Net = append(guest.Net, info)
	}
	if spec.NoTools || spec.power() != types.VirtualMachinePowerStatePoweredOn {
		return &types.GuestInfo{GuestState: "notRunning", ToolsRunningStatus: "guestToolsNotRunning"}, nil
	}
	return guest, nil
}
