package vcenter

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	govmomi "github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// newVMSpec turns a copy of a template into the VM of an order. The first ownDisks of its disks are known to be the template's.
func (w *Writer) newVMSpec(ctx context.Context, order Order, from *vmState, ownDisks int) (types.VirtualMachineConfigSpec, error) {
	mark := order.Mark
	mark.DiskKeys = nil
	for i, disk := range from.disks() {
		if i < ownDisks {
			mark.DiskKeys = append(mark.DiskKeys, disk.Key)
		}
	}
	spec, err := hardwareSpec(from, &mark)
	if err != nil {
		return spec, err
	}
	spec.InstanceUuid = mark.InstanceUUID
	spec.NumCPUs, spec.MemoryMB = int32(mark.CPUs), mark.MemoryMB
	if from.coresPerSocket > 1 && spec.NumCPUs%from.coresPerSocket != 0 {
		spec.NumCoresPerSocket = new(int32(1)) // a VM whose sockets are not full does not start
	}
	spec.ExtraConfig = settingsSpec(from, mark, nil)
	nics, err := w.nicChanges(ctx, from, order.Networks)
	spec.DeviceChange = append(spec.DeviceChange, nics...)
	return spec, err
}

// hardwareSpec holds what a VM still lacks of its disk's size and of what the CSI driver and cloud-init need.
func hardwareSpec(vm *vmState, mark *bootstrap.Mark) (spec types.VirtualMachineConfigSpec, _ error) {
	if !vm.DiskUUID {
		spec.Flags = &types.VirtualMachineFlagInfo{DiskUuidEnabled: new(true)}
	}
	if vm.hasVAppOptions {
		spec.VAppConfigRemoved = new(true) // cloud-init would take them in place of guestinfo
	}

	// A disk that somebody has attached meanwhile can have a lower key, as on SCSI beside a boot disk on NVMe.
	disks := lists.Filter(vm.disks(), func(disk *types.VirtualDisk) bool { return slices.Contains(mark.DiskKeys, disk.Key) })
	if len(disks) == 0 {
		return spec, diag.WithFix(fmt.Errorf("%s has no disk", vm.Path), "name a template that has an operating system")
	}
	if wantedKB := mark.DiskMB << 10; wantedKB > disks[0].CapacityInKB {
		grown := *disks[0]
		grown.CapacityInKB, grown.CapacityInBytes = wantedKB, wantedKB<<10
		spec.DeviceChange = append(spec.DeviceChange, deviceChange(types.VirtualDeviceConfigSpecOperationEdit, &grown))
	}

	// The boot disk stays on its controller, for which the guest is known to have a driver.
	if !vm.PVSCSI {
		controller, err := vm.devices.CreateSCSIController("pvscsi")
		if err != nil {
			return spec, err
		}
		scsi := controller.(types.BaseVirtualSCSIController).GetVirtualSCSIController()
		if scsi.BusNumber < 0 {
			return spec, diag.WithFix(fmt.Errorf("%s has four SCSI controllers, and none is paravirtual as volumes need", vm.Path),
				"remove one from the template, or make one paravirtual")
		}
		scsi.SharedBus = types.VirtualSCSISharingNoSharing
		spec.DeviceChange = append(spec.DeviceChange, deviceChange(types.VirtualDeviceConfigSpecOperationAdd, controller))
	}
	return spec, nil
}

// firstNICKey and those below it stand for new NICs until vCenter gives them keys. govmomi numbers a new controller from -200 down.
const firstNICKey = -100

func (w *Writer) nicChanges(ctx context.Context, from *vmState, networks []Network) (changes []types.BaseVirtualDeviceConfigSpec, _ error) {
	for _, nic := range from.devices.SelectByType((*types.VirtualEthernetCard)(nil)) {
		changes = append(changes, deviceChange(types.VirtualDeviceConfigSpecOperationRemove, nic))
	}
	for i, network := range networks {
		backing, err := w.backingOf(ctx, network)
		if err != nil {
			return nil, diag.WithFix(fmt.Errorf("read the network %s: %w", network.Path, w.sender.readError(ctx, err)),
				"check that it still exists, and that the account may read it and its switch")
		}
		nic := &types.VirtualVmxnet3{}
		nic.Key, nic.Backing = int32(firstNICKey-i), backing
		changes = append(changes, deviceChange(types.VirtualDeviceConfigSpecOperationAdd, nic))
	}
	return changes, nil
}

// backingOf knows standard and distributed port groups, and NSX segments.
func (w *Writer) backingOf(ctx context.Context, network Network) (backing types.BaseVirtualDeviceBackingInfo, err error) {
	session := w.sender.session
	if !slices.Contains([]string{"Network", "DistributedVirtualPortgroup", "OpaqueNetwork"}, network.Type) {
		return nil, fmt.Errorf("a %q is no port group", network.Type)
	}
	err = session.vimLogin.do(ctx, func() (err error) {
		backing, err = govmomi.NewReference(session.vim, network.reference()).(govmomi.NetworkReference).EthernetCardBackingInfo(ctx)
		return err
	})
	return backing, err
}

// deviceChange has no file operation, so a disk that it removes keeps its files.
func deviceChange(operation types.VirtualDeviceConfigSpecOperation, device types.BaseVirtualDevice) types.BaseVirtualDeviceConfigSpec {
	return &types.VirtualDeviceConfigSpec{Operation: operation, Device: device}
}

// isGuestInfo reports whether a guest can read and write a setting. ESXi ignores case in keys.
func isGuestInfo(key string) bool { return strings.HasPrefix(strings.ToLower(key), "guestinfo.") }

// settingsSpec sets the mark and some guestinfo, and removes all other guestinfo that the VM has.
func settingsSpec(vm *vmState, mark bootstrap.Mark, guestinfo map[string]string) (options []types.BaseOptionValue) {
	settings := map[string]string{markKey: formatMark(mark)}
	for key := range vm.settings {
		if isGuestInfo(key) {
			settings[key] = "" // an empty value removes it
		}
	}
	maps.Copy(settings, guestinfo)
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		options = append(options, &types.OptionValue{Key: key, Value: settings[key]})
	}
	return options
}

func formatMark(mark bootstrap.Mark) string {
	text, _ := json.Marshal(mark) // none of its types can fail
	return string(text)
}
