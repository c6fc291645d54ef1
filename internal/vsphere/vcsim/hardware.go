package vcsim

import (
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strconv"

	"github.com/vmware/govmomi/vim25/types"
)

// The first device keys of each kind, as vSphere numbers them.
const controllerKey, firstDiskKey, firstNICKey = 1000, 2000, 4000

const firstNICUnit = 7

// configOf returns the configuration that a VM would have with that description.
func (inv *inventory) configOf(m *machine, spec VM) (*types.VirtualMachineConfigInfo, error) {
	config := &types.VirtualMachineConfigInfo{
		Name: path.Base(spec.Path), Uuid: spec.UUID, InstanceUuid: spec.InstanceUUID, Annotation: spec.Annotation,
		GuestId: "ubuntu64Guest", Version: fmt.Sprintf("vmx-%02d", spec.Hardware), Template: spec.Template,
		Flags:                 types.VirtualMachineFlagInfo{DiskUuidEnabled: new(!spec.NoDiskUUID)},
		ChangeTrackingEnabled: new(spec.ChangeTracking),
		Hardware:              types.VirtualHardware{NumCPU: int32(spec.CPUs), MemoryMB: int32(spec.MemoryMB)},
	}
	config.Files.VmPathName = spec.home() + ".vmx"
	if spec.Windows {
		config.GuestId = "windows2019srv_64Guest"
	}
	if spec.Placeholder {
		config.ManagedBy = &types.ManagedByInfo{ExtensionKey: "com.vmware.vcDr", Type: "placeholderVm"}
	}
	if spec.VAppConfig {
		config.VAppConfig = &types.VmConfigInfo{Property: []types.VAppPropertyInfo{{Id: "instance-id", Type: "string", DefaultValue: "id-ovf"}}}
	}
	for _, name := range slices.Sorted(maps.Keys(spec.ExtraConfig)) {
		config.ExtraConfig = append(config.ExtraConfig, &types.OptionValue{Key: name, Value: spec.ExtraConfig[name]})
	}
	cards, err := inv.cardsOf(spec)
	config.Hardware.Device = slices.Concat(controllersOf(spec), inv.disksOf(spec, m.Config), cards)
	if m.Config != nil {
		config.ChangeVersion = m.Config.ChangeVersion
	}
	if !reflect.DeepEqual(config, m.Config) { // what VMware Tools reports is no change of the configuration
		config.ChangeVersion = strconv.Itoa(int(inv.nextSerial()))
	}
	return config, err
}

func controllersOf(spec VM) []types.BaseVirtualDevice {
	on := func(bus int32) types.VirtualSCSIController {
		controller := types.VirtualSCSIController{SharedBus: types.VirtualSCSISharingNoSharing, ScsiCtlrUnitNumber: 7}
		controller.Key, controller.BusNumber = controllerKey+bus, bus
		return controller
	}
	controllers := []types.BaseVirtualDevice{&types.ParaVirtualSCSIController{VirtualSCSIController: on(0)}}
	if spec.NoPVSCSI {
		controllers[0] = &types.VirtualLsiLogicController{VirtualSCSIController: on(0)}
	}
	for _, bus := range spec.MorePVSCSI {
		controllers = append(controllers, &types.ParaVirtualSCSIController{VirtualSCSIController: on(bus)})
	}
	return controllers
}

// disksOf returns a VM's disks. One that the earlier configuration has keeps its unit, and so its key.
func (inv *inventory) disksOf(spec VM, earlier *types.VirtualMachineConfigInfo) []types.BaseVirtualDevice {
	var units []string // the file at each unit
	if earlier != nil {
		for _, device := range earlier.Hardware.Device {
			if disk, ok := device.(*types.VirtualDisk); ok {
				unit := int(*disk.UnitNumber)
				units = append(units, make([]string, max(0, unit+1-len(units)))...)
				units[unit] = fileOf(disk)
			}
		}
	}
	unitOf := func(file string) int {
		if !slices.Contains(units, file) {
			units = append(units, file)
		}
		return slices.Index(units, file)
	}

	boot := spec.bootDisk()
	disks := []types.BaseVirtualDevice{plainDisk(unitOf(boot), boot, diskUUID(spec.UUID), spec.DiskMB)}
	for _, id := range spec.Disks {
		disk := inv.disks[id]
		disks = append(disks, disk.device(unitOf(disk.Backing())))
	}
	for _, file := range spec.PlainDisks {
		disks = append(disks, plainDisk(unitOf(file), file, diskUUID(spec.UUID+file), inv.fileMB(file)))
	}
	return disks
}

func plainDisk(unit int, file, uuid string, sizeMB int64) *types.VirtualDisk {
	backing := &types.VirtualDiskFlatVer2BackingInfo{DiskMode: "persistent", Uuid: uuid}
	backing.FileName = file
	return &types.VirtualDisk{
		VirtualDevice: types.VirtualDevice{
			Key: int32(firstDiskKey + unit), ControllerKey: controllerKey, UnitNumber: new(int32(unit)), Backing: backing,
		},
		CapacityInKB: sizeMB << 10, CapacityInBytes: sizeMB << 20,
	}
}

func fileOf(disk *types.VirtualDisk) string {
	if backing, ok := disk.Backing.(types.BaseVirtualDeviceFileBackingInfo); ok {
		return backing.GetVirtualDeviceFileBackingInfo().FileName
	}
	return ""
}

func (inv *inventory) cardsOf(spec VM) ([]types.BaseVirtualDevice, error) {
	var cards []types.BaseVirtualDevice
	for i, nic := range spec.NICs {
		if nic.Network == "" {
			continue
		}
		network, err := inv.network(Network{Path: spec.networkPath(nic), Distributed: nic.Distributed})
		if err != nil {
			return nil, err
		}
		card := &types.VirtualVmxnet3{}
		card.Key, card.MacAddress, card.Backing = int32(firstNICKey+i), spec.MAC(i), network.backing
		card.UnitNumber = new(int32(firstNICUnit + i))
		card.Connectable = &types.VirtualDeviceConnectInfo{StartConnected: !nic.Unplugged, Connected: !nic.Unplugged && spec.running()}
		cards = append(cards, card)
	}
	return cards, nil
}

func (vm VM) running() bool { return vm.power() == types.VirtualMachinePowerStatePoweredOn }
