package vcsim

import (
	"cmp"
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
	dc, _, _ := strings.Cut(spec.Path, "/vm/")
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
	host, err := inv.host(spec.Host)
	if err != nil {
		return err
	}
	config, err := inv.configOf(m.datacenter, spec)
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
		m.ResourcePool = &inv.poolOf(spec.Host).Self
	}
	m.Summary = types.VirtualMachineSummary{
		Vm: &m.Self,
		Guest: &types.VirtualMachineGuestSummary{
			HostName: guest.HostName, IpAddress: guest.IpAddress, ToolsRunningStatus: guest.ToolsRunningStatus,
		},
		Config: types.VirtualMachineConfigSummary{
			Name: config.Name, Uuid: config.Uuid, InstanceUuid: config.InstanceUuid, Template: config.Template, ManagedBy: config.ManagedBy,
			GuestId: config.GuestId, HwVersion: config.Version, NumCpu: config.Hardware.NumCPU, MemorySizeMB: config.Hardware.MemoryMB,
			VmPathName: config.Files.VmPathName,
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

// The first device keys of each kind, as vSphere numbers them.
const controllerKey, firstDiskKey, firstNICKey = 1000, 2000, 4000

func (inv *inventory) configOf(dc ref, spec VM) (*types.VirtualMachineConfigInfo, error) {
	config := &types.VirtualMachineConfigInfo{
		Name: path.Base(spec.Path), Uuid: spec.UUID, InstanceUuid: uuidFrom(0x50, spec.Path+spec.UUID),
		GuestId: "ubuntu64Guest", Version: fmt.Sprintf("vmx-%02d", cmp.Or(spec.Hardware, 19)), Template: spec.Template,
		Flags:                 types.VirtualMachineFlagInfo{DiskUuidEnabled: new(!spec.NoDiskUUID)},
		ChangeTrackingEnabled: new(spec.ChangeTracking),
		Hardware:              types.VirtualHardware{NumCPU: 4, MemoryMB: 8192},
	}
	home := "[shared] " + config.Name + "/" + config.Name
	config.Files.VmPathName = home + ".vmx"
	if spec.Windows {
		config.GuestId = "windows2019srv_64Guest"
	}
	if spec.Placeholder {
		config.ManagedBy = &types.ManagedByInfo{ExtensionKey: "com.vmware.vcDr", Type: "placeholderVm"}
	}
	for _, name := range slices.Sorted(maps.Keys(spec.ExtraConfig)) {
		config.ExtraConfig = append(config.ExtraConfig, &types.OptionValue{Key: name, Value: spec.ExtraConfig[name]})
	}

	var controller types.BaseVirtualDevice = &types.ParaVirtualSCSIController{}
	if spec.NoPVSCSI {
		controller = &types.VirtualLsiLogicController{}
	}
	controller.GetVirtualDevice().Key = controllerKey
	devices := []types.BaseVirtualDevice{controller, plainDisk(0, home+".vmdk")}
	for i, id := range spec.Disks {
		devices = append(devices, inv.disks[id].device(i+1))
	}
	for i, file := range spec.PlainDisks {
		devices = append(devices, plainDisk(len(spec.Disks)+i+1, file))
	}
	for i, nic := range spec.NICs {
		if nic.Network == "" {
			continue
		}
		backing, err := inv.backing(dc, nic)
		if err != nil {
			return nil, err
		}
		card := &types.VirtualVmxnet3{}
		card.Key, card.MacAddress, card.Backing = int32(firstNICKey+i), spec.mac(i), backing
		devices = append(devices, card)
	}
	config.Hardware.Device = devices
	return config, nil
}

func plainDisk(unit int, file string) *types.VirtualDisk {
	backing := &types.VirtualDiskFlatVer2BackingInfo{DiskMode: "persistent"}
	backing.FileName = file
	return &types.VirtualDisk{
		VirtualDevice: types.VirtualDevice{
			Key: int32(firstDiskKey + unit), ControllerKey: controllerKey, UnitNumber: new(int32(unit)), Backing: backing,
		},
	}
}

func (vm VM) mac(nic int) string {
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
			Network: nic.Network, MacAddress: spec.mac(i), Connected: true, DeviceConfigId: -1, IpConfig: &types.NetIpConfigInfo{},
		}
		if nic.Network != "" {
			info.DeviceConfigId = int32(firstNICKey + i)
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
