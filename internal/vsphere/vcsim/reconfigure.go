package vcsim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/vmware/govmomi/vim25/types"
)

// edit is a change to a VM that is being checked. Nothing of it is seen before commit.
type edit struct {
	call
	vm VM
	// governedBy is the path on which privileges count: the VM's, or for a new VM its folder's.
	governedBy string
	// devices holds those that the keys of a spec refer to. For a new VM they are its source's, and copies maps their files to its own.
	devices []types.BaseVirtualDevice
	copies  map[string]string

	// sizes holds the plain disks that are made, grown or detached, and deleted the disks whose files go.
	sizes    map[string]int64
	deleted  []*types.VirtualDisk
	growthMB int64
	// noBootController is set between the removal of the boot disk's controller and the addition of another.
	noBootController bool
	removedNICs      []int
}

func (c call) newEdit(vm VM, governedBy string) *edit {
	return &edit{call: c, vm: vm.copy(), governedBy: governedBy, copies: map[string]string{}, sizes: map[string]int64{}}
}

func (c call) reconfigure(r *types.ReconfigVM_Task) fault {
	m, refusal := c.reach(r.This)
	if refusal != nil {
		return refusal
	}
	e := c.newEdit(m.spec, c.paths[m.Self])
	e.devices = m.Config.Hardware.Device
	if refusal := e.apply(r.Spec); refusal != nil {
		return refusal
	}
	switch {
	case m.spec.Template:
		return &types.NotSupported{}
	case r.Spec.ChangeVersion != "" && r.Spec.ChangeVersion != m.Config.ChangeVersion:
		return &types.ConcurrentAccess{}
	case m.spec.running() && e.vm.CPUs != m.spec.CPUs:
		return &types.CpuHotPlugNotSupported{}
	case m.spec.running() && e.vm.MemoryMB != m.spec.MemoryMB:
		return &types.MemoryHotPlugNotSupported{}
	}
	if refusal := e.checkSpace(); refusal != nil {
		return refusal
	}
	return e.commit(m)
}

// apply ignores the spec's Version, which vCenter reads only when it creates an empty VM.
func (e *edit) apply(spec types.VirtualMachineConfigSpec) fault {
	if refusal := e.needs(e.governedBy, privilegesFor(spec)...); refusal != nil {
		return refusal
	}
	vm := &e.vm
	vm.CPUs, vm.MemoryMB = cmp.Or(int(spec.NumCPUs), vm.CPUs), cmp.Or(spec.MemoryMB, vm.MemoryMB)
	vm.UUID, vm.InstanceUUID = cmp.Or(spec.Uuid, vm.UUID), cmp.Or(spec.InstanceUuid, vm.InstanceUUID)
	vm.Annotation = cmp.Or(spec.Annotation, vm.Annotation)
	vm.VAppConfig = (vm.VAppConfig || spec.VAppConfig != nil) && !isTrue(spec.VAppConfigRemoved)
	if spec.Flags != nil && spec.Flags.DiskUuidEnabled != nil {
		vm.NoDiskUUID = !*spec.Flags.DiskUuidEnabled
	}
	if spec.ChangeTrackingEnabled != nil {
		vm.ChangeTracking = *spec.ChangeTrackingEnabled
	}
	for _, option := range spec.ExtraConfig {
		setting := option.GetOptionValue()
		vm.setExtraConfig(setting.Key, fmt.Sprint(cmp.Or[types.AnyType](setting.Value, "")))
	}
	switch {
	case spec.NumCPUs < 0:
		return &types.InvalidArgument{InvalidProperty: "spec.numCPUs"}
	case spec.MemoryMB < 0 || spec.MemoryMB%4 != 0:
		return &types.InvalidArgument{InvalidProperty: "spec.memoryMB"}
	case spec.InstanceUuid != "" && uuid.Validate(spec.InstanceUuid) != nil:
		return &types.InvalidArgument{InvalidProperty: "spec.instanceUuid"}
	}
	return e.changeDevices(spec.DeviceChange)
}

// privilegesFor follows the comments on the spec's fields. Each change of a device has its own.
func privilegesFor(spec types.VirtualMachineConfigSpec) []string {
	needed := map[string]bool{
		"VirtualMachine.Config.CPUCount":       spec.NumCPUs != 0,
		"VirtualMachine.Config.Memory":         spec.MemoryMB != 0,
		"VirtualMachine.Config.Annotation":     spec.Annotation != "",
		"VirtualMachine.Config.AdvancedConfig": len(spec.ExtraConfig) > 0,
		"VirtualMachine.Config.Settings":       spec.Flags != nil || spec.Uuid != "" || spec.InstanceUuid != "",
		"VirtualMachine.Config.ChangeTracking": spec.ChangeTrackingEnabled != nil,
		"VApp.ApplicationConfig":               spec.VAppConfig != nil || isTrue(spec.VAppConfigRemoved),
	}
	maps.DeleteFunc(needed, func(_ string, isNeeded bool) bool { return !isNeeded })
	return slices.Sorted(maps.Keys(needed))
}

// setExtraConfig deletes the key if the value is empty.
func (vm *VM) setExtraConfig(key, value string) {
	switch {
	case strings.EqualFold(key, "disk.enableUUID"): // the flag's name in the VMX file
		vm.NoDiskUUID = !strings.EqualFold(value, "true")
	case value == "":
		delete(vm.ExtraConfig, key)
	case vm.ExtraConfig == nil:
		vm.ExtraConfig = map[string]string{key: value}
	default:
		vm.ExtraConfig[key] = value
	}
}

func (e *edit) checkSpace() fault {
	datastore := e.homeOf(e.vm)
	if e.growthMB == 0 || datastore == nil {
		return nil
	}
	if refusal := e.needs(e.paths[datastore.Self], "Datastore.AllocateSpace"); refusal != nil {
		return refusal
	}
	if e.growthMB<<20 > datastore.Summary.FreeSpace {
		return &types.NoDiskSpace{FileFault: types.FileFault{File: e.vm.bootDisk()}, Datastore: datastore.Name}
	}
	return nil
}

func (e *edit) commit(m *machine) fault {
	maps.Copy(e.files, e.sizes)
	if err := e.describe(m, e.vm); err != nil {
		return systemError(err)
	}
	e.allocate(m, e.growthMB)
	for _, disk := range e.deleted {
		delete(e.files, fileOf(disk))
		if disk.VDiskId == nil {
			continue
		}
		if err := e.removeDisk(disk.VDiskId.Id); err != nil {
			return systemError(err)
		}
	}
	return nil
}

// newestHardware maps the start of a host's version to the newest hardware version that it runs.
var newestHardware = []struct {
	host     string
	hardware int
}{{"6.5", 13}, {"6.7", 15}, {"7.0.0", 17}, {"7.0.1", 18}, {"7", 19}, {"8.0.0", 20}, {"8.0.1", 20}, {"", 21}}

func (c call) upgrade(r *types.UpgradeVM_Task) fault {
	m, refusal := c.reach(r.This, "VirtualMachine.Config.UpgradeVirtualHardware")
	if refusal != nil {
		return refusal
	}
	var newest int
	for _, entry := range newestHardware {
		if newest == 0 && strings.HasPrefix(m.host.Summary.Config.Product.Version, entry.host) {
			newest = entry.hardware
		}
	}
	spec := m.spec
	if _, err := fmt.Sscanf(cmp.Or(r.Version, fmt.Sprint("vmx-", newest)), "vmx-%d", &spec.Hardware); err != nil {
		return &types.InvalidArgument{InvalidProperty: "version"}
	}
	switch {
	case spec.Template, spec.Hardware > newest:
		return &types.NotSupported{}
	case spec.power() != types.VirtualMachinePowerStatePoweredOff:
		return wrongPower(m, types.VirtualMachinePowerStatePoweredOff)
	case spec.Hardware <= m.spec.Hardware:
		return &types.AlreadyUpgraded{}
	}
	return systemError(c.describe(m, spec))
}
