package vcsim

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"
)

const addRemoveDevice = "VirtualMachine.Config.AddRemoveDevice"

// changeDevices takes NICs, SCSI controllers and disks. A change that the simulator cannot keep is NotSupported.
func (e *edit) changeDevices(changes []types.BaseVirtualDeviceConfigSpec) fault {
	var newKeys []int32
	for i, given := range changes {
		change := given.GetVirtualDeviceConfigSpec()
		var refusal fault
		switch {
		case change.Device == nil:
			refusal = invalidDevice("device")
		case change.Operation != types.VirtualDeviceConfigSpecOperationAdd:
			refusal = e.changeDevice(change)
		case slices.Contains(newKeys, change.Device.GetVirtualDevice().Key):
			refusal = invalidDevice("key")
		default:
			newKeys = append(newKeys, change.Device.GetVirtualDevice().Key)
			refusal = e.addDevice(change)
		}
		if invalid, ok := refusal.(*types.InvalidDeviceSpec); ok {
			invalid.DeviceIndex = int32(i)
		}
		if refusal != nil {
			return refusal
		}
	}
	if e.noBootController {
		return invalidDevice("controllerKey")
	}
	var kept []NIC
	for i, nic := range e.vm.NICs {
		if !slices.Contains(e.removedNICs, i) {
			nic.MAC = e.vm.MAC(i) // its index may change
			kept = append(kept, nic)
		}
	}
	e.vm.NICs = kept
	return nil
}

func invalidDevice(property string) fault {
	return &types.InvalidDeviceSpec{InvalidVmConfig: types.InvalidVmConfig{Property: property}}
}

func (e *edit) addDevice(change *types.VirtualDeviceConfigSpec) fault {
	switch device := change.Device.(type) {
	case types.BaseVirtualEthernetCard:
		e.vm.NICs = append(e.vm.NICs, NIC{MAC: newMAC()})
		return cmp.Or(e.needs(e.governedBy, addRemoveDevice), e.plug(&e.vm.NICs[len(e.vm.NICs)-1], device.GetVirtualEthernetCard()))
	case *types.ParaVirtualSCSIController:
		return cmp.Or(e.needs(e.governedBy, addRemoveDevice), e.addController(device))
	case *types.VirtualDisk:
		if change.FileOperation == types.VirtualDeviceConfigSpecFileOperationCreate {
			e.createDisk(sizeOf(device))
			return e.needs(e.governedBy, "VirtualMachine.Config.AddNewDisk")
		}
	}
	return &types.NotSupported{}
}

// changeDevice edits or removes the device with the key of the one in the spec.
func (e *edit) changeDevice(change *types.VirtualDeviceConfigSpec) fault {
	key := change.Device.GetVirtualDevice().Key
	remove := change.Operation == types.VirtualDeviceConfigSpecOperationRemove
	switch existing := object.VirtualDeviceList(e.devices).FindByKey(key).(type) {
	case types.BaseVirtualEthernetCard:
		if remove {
			e.removedNICs = append(e.removedNICs, int(key-firstNICKey))
			return e.needs(e.governedBy, addRemoveDevice)
		}
		if card, ok := change.Device.(types.BaseVirtualEthernetCard); ok {
			refusal := e.needs(e.governedBy, "VirtualMachine.Config.EditDevice")
			return cmp.Or(refusal, e.plug(&e.vm.NICs[key-firstNICKey], card.GetVirtualEthernetCard()))
		}
	case types.BaseVirtualSCSIController:
		if !remove {
			return &types.NotSupported{}
		}
		e.noBootController = e.noBootController || key == controllerKey
		e.vm.MorePVSCSI = slices.DeleteFunc(e.vm.MorePVSCSI, func(bus int32) bool { return controllerKey+bus == key })
		return e.needs(e.governedBy, addRemoveDevice)
	case *types.VirtualDisk:
		if remove {
			return cmp.Or(e.needs(e.governedBy, "VirtualMachine.Config.RemoveDisk"), e.detachDisk(existing, change.FileOperation))
		}
		if disk, ok := change.Device.(*types.VirtualDisk); ok {
			return e.resizeDisk(existing, disk)
		}
	}
	return invalidDevice("key")
}

// plug connects a NIC to the network of a card in a spec.
func (e *edit) plug(nic *NIC, card *types.VirtualEthernetCard) fault {
	network := e.networkOn(e.vm.Host, card.Backing)
	if network == nil {
		return invalidDevice("backing")
	}
	nic.Network, nic.Distributed = network.nicName(), network.Distributed
	nic.Unplugged = card.Connectable != nil && !card.Connectable.StartConnected
	if card.AddressType == string(types.VirtualEthernetCardMacTypeManual) {
		nic.MAC = card.MacAddress
	}
	return e.needs(network.Path, "Network.Assign")
}

// checkNetworks refuses a NIC that a clone inherits, if its new host lacks the network.
func (e *edit) checkNetworks() fault {
	for _, nic := range e.vm.NICs {
		network := e.networkAt(e.vm.networkPath(nic))
		if nic.Network != "" && (network == nil || e.networkOn(e.vm.Host, network.backing) == nil) {
			return &types.CannotAccessNetwork{CannotAccessVmDevice: types.CannotAccessVmDevice{Backing: nic.Network}}
		}
	}
	return nil
}

func (e *edit) addController(controller *types.ParaVirtualSCSIController) fault {
	switch bus := controller.BusNumber; {
	case controller.SharedBus == "":
		return invalidDevice("sharedBus")
	case bus == 0 && e.noBootController:
		e.vm.NoPVSCSI, e.noBootController = false, false
	case bus < 1 || bus > 3 || slices.Contains(e.vm.MorePVSCSI, bus):
		return invalidDevice("busNumber")
	default:
		e.vm.MorePVSCSI = append(e.vm.MorePVSCSI, bus)
	}
	return nil
}

func sizeOf(disk *types.VirtualDisk) (megabytes int64) {
	return max(disk.CapacityInBytes>>20, disk.CapacityInKB>>10)
}

// createDisk adds a plain disk in the VM's folder, and returns its file.
func (e *edit) createDisk(sizeMB int64) string {
	for number := 1; ; number++ {
		file := fmt.Sprintf("%s_%d.vmdk", e.vm.home(), number)
		if _, exists := e.files[file]; !exists && !slices.Contains(e.vm.PlainDisks, file) {
			e.vm.PlainDisks, e.sizes[file] = append(e.vm.PlainDisks, file), sizeMB
			e.growthMB += sizeMB
			return file
		}
	}
}

func (e *edit) ownFile(disk *types.VirtualDisk) string {
	return cmp.Or(e.copies[fileOf(disk)], fileOf(disk))
}

func (e *edit) resizeDisk(existing, wanted *types.VirtualDisk) fault {
	file, growthMB := e.ownFile(existing), sizeOf(wanted)-sizeOf(existing)
	shrinks := func(to, from int64) bool { return to != 0 && to < from }
	switch {
	case shrinks(wanted.CapacityInKB, existing.CapacityInKB), shrinks(wanted.CapacityInBytes, existing.CapacityInBytes), growthMB < 0:
		return invalidDevice("capacityInKB")
	case growthMB == 0:
		return e.needs(e.governedBy, "VirtualMachine.Config.EditDevice")
	case file == e.vm.bootDisk():
		e.vm.DiskMB += growthMB
	case slices.Contains(e.vm.PlainDisks, file):
		e.sizes[file] = sizeOf(wanted)
	default:
		return &types.NotSupported{}
	}
	e.growthMB += growthMB
	return e.needs(e.governedBy, "VirtualMachine.Config.DiskExtend", "VirtualMachine.Config.EditDevice")
}

// detachDisk keeps the disk's file unless the operation destroys it.
func (e *edit) detachDisk(disk *types.VirtualDisk, operation types.VirtualDeviceConfigSpecFileOperation) fault {
	file := e.ownFile(disk)
	if file == e.vm.bootDisk() {
		return &types.NotSupported{}
	}
	e.vm.PlainDisks = slices.DeleteFunc(e.vm.PlainDisks, func(other string) bool { return other == file })
	if file != fileOf(disk) { // a clone leaves it out, and the source's stays
		e.growthMB -= e.sizes[file]
		delete(e.sizes, file)
		return nil
	}
	if disk.VDiskId != nil {
		e.vm.Disks = slices.DeleteFunc(e.vm.Disks, func(id string) bool { return id == disk.VDiskId.Id })
	} else {
		e.sizes[file] = sizeOf(disk)
	}
	if operation == types.VirtualDeviceConfigSpecFileOperationDestroy {
		e.deleted = append(e.deleted, disk)
	}
	return nil
}
