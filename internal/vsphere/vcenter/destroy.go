package vcenter

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// ForeignDisks lists the attached disks that are not known to be the VM's own. Only a first-class one has an ID.
func (w *Writer) ForeignDisks(ctx context.Context, instanceUUID string) (foreign []bootstrap.Disk, err error) {
	err = w.change(ctx, instanceUUID, func(_ context.Context, vm *vmState) error {
		if err := vm.checkCurrent(); err != nil {
			return err
		}
		foreign = lists.Map(w.foreignAmong(vm, vm.disks()), describeDisk)
		return nil
	})
	return foreign, err
}

// DetachForeignDisks takes the foreign disks off a VM that is off, and lists them. Their files stay where they are.
// With an error, the list holds those that may have been detached.
func (w *Writer) DetachForeignDisks(ctx context.Context, instanceUUID string) (detached []bootstrap.Disk, err error) {
	err = w.change(ctx, instanceUUID, func(ctx context.Context, vm *vmState) error {
		foreign := w.foreignAmong(vm, vm.disks())
		if err := vm.checkCurrent(); err != nil || len(foreign) == 0 {
			return err
		}
		if err := vm.checkOff("have its disks detached"); err != nil {
			return err
		}
		var spec types.VirtualMachineConfigSpec
		for _, disk := range foreign {
			spec.DeviceChange = append(spec.DeviceChange, deviceChange(types.VirtualDeviceConfigSpecOperationRemove, disk))
		}
		w.rehearse(vm, func(vm *vmState) {
			vm.devices = slices.DeleteFunc(vm.devices, func(device types.BaseVirtualDevice) bool {
				return slices.ContainsFunc(foreign, func(disk *types.VirtualDisk) bool { return disk.Key == device.GetVirtualDevice().Key })
			})
		})
		err := w.sender.reconfigureVM(ctx, "detach "+listFiles(foreign)+" from "+vm.Path, vm, spec)
		if err == nil || isLostReply(err) {
			detached = lists.Union(detached, lists.Map(foreign, describeDisk)...)
		}
		return err
	})
	return detached, err
}

// Destroy deletes a VM and its own disks. It refuses one that is not off, or that holds a foreign disk, if only in a snapshot.
// A VM that is gone is no error.
func (w *Writer) Destroy(ctx context.Context, instanceUUID string) error {
	err := w.change(ctx, instanceUUID, func(ctx context.Context, vm *vmState) error {
		// Destroy_Task takes no changeVersion, and would queue behind a task that attaches a volume.
		if err := w.sender.awaitOtherTasks(ctx, vm.ref); err != nil {
			return err
		}
		vm, err := w.find(ctx, instanceUUID)
		if err != nil {
			return err
		}
		if err := w.checkDestroyable(ctx, vm); err != nil {
			return err
		}
		return w.sender.destroyVM(ctx, vm)
	})
	if errors.Is(err, errNoVM) {
		return nil
	}
	return err
}

func (w *Writer) checkDestroyable(ctx context.Context, vm *vmState) error {
	if err := vm.checkCurrent(); err != nil {
		return err
	}
	if err := vm.checkOff("be destroyed"); err != nil {
		return err
	}
	if foreign := w.foreignAmong(vm, vm.disks()); len(foreign) > 0 {
		return diag.WithFix(fmt.Errorf("%s has disks that it was not made with, which would be deleted with it: %s", vm.Path, listFiles(foreign)),
			"detach them, keeping their files, and run the command again")
	}
	return w.checkSnapshots(ctx, vm, vm.snapshots)
}

func (w *Writer) checkSnapshots(ctx context.Context, vm *vmState, snapshots []types.VirtualMachineSnapshotTree) error {
	const fix = "delete that snapshot in vCenter, and run the command again"
	properties := types.PropertySpec{Type: "VirtualMachineSnapshot", PathSet: []string{devicesProperty}}
	for _, snapshot := range snapshots {
		found, err := readEach(ctx, w.sender.session, []ref{snapshot.Snapshot}, properties, func(o object) []types.BaseVirtualDevice {
			return property[types.ArrayOfVirtualDevice](o, devicesProperty).VirtualDevice
		})
		if err != nil {
			return w.sender.readError(ctx, err)
		}
		devices := slices.Concat(found...)
		if len(devices) == 0 {
			return diag.WithFix(fmt.Errorf("the devices in the snapshot %q of %s cannot be read", snapshot.Name, vm.Path), fix)
		}
		if foreign := w.foreignAmong(vm, disksAmong(devices)); len(foreign) > 0 {
			return diag.WithFix(fmt.Errorf("the snapshot %q of %s holds disks that the VM was not made with, which could be deleted with it: %s",
				snapshot.Name, vm.Path, listFiles(foreign)), fix)
		}
		if err := w.checkSnapshots(ctx, vm, snapshot.ChildSnapshotList); err != nil {
			return err
		}
	}
	return nil
}
