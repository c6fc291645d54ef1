package vcenter

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// leastHardwareVersion is what the CSI driver needs.
const leastHardwareVersion = 15

// Configure does all that is left before a new VM's first start, and nothing once its mark lists its disks.
// guestinfo returns the settings for the guest, given the MAC address of each NIC of the mark. It may be called more than once.
func (w *Writer) Configure(
	ctx context.Context, instanceUUID string, guestinfo func(mark bootstrap.Mark, macs []string) (map[string]string, error),
) error {
	whileNew := func(step func(context.Context, *vmState) error) error {
		return w.change(ctx, instanceUUID, func(ctx context.Context, vm *vmState) error {
			if err := w.checkMarked(vm); err != nil || len(vm.Mark.Disks) > 0 {
				return err
			}
			if err := errors.Join(vm.checkCurrent(), vm.checkOff("be given its name and addresses")); err != nil {
				return err
			}
			return step(ctx, vm)
		})
	}
	err := whileNew(w.upgradeHardware)
	if err == nil {
		err = whileNew(func(ctx context.Context, vm *vmState) error { return w.setGuestInfo(ctx, vm, guestinfo) })
	}
	return w.unlessRehearsal(err, "give the new VM its name and addresses")
}

// checkMarked fails for a VM that is only claimed.
func (w *Writer) checkMarked(vm *vmState) error {
	if w.cluster.Made(&vm.VM) {
		return nil
	}
	return diag.WithFix(fmt.Errorf("%s was deployed and has no mark yet", vm.Path), "run `kubeadm-vsphere up`, which finishes it")
}

func (w *Writer) upgradeHardware(ctx context.Context, vm *vmState) error {
	if vm.HardwareVersion >= leastHardwareVersion {
		return nil
	}
	// Not the host's newest, which would keep the VM off older hosts.
	return w.sender.upgradeVM(ctx, vm, "vmx-"+strconv.Itoa(leastHardwareVersion))
}

// setGuestInfo records the VM's disks in the same change, so that a mark with disks proves that the guestinfo is there.
func (w *Writer) setGuestInfo(ctx context.Context, vm *vmState, guestinfo func(bootstrap.Mark, []string) (map[string]string, error)) error {
	const remakeFix = "delete that VM, and run the command again"
	mark := *vm.Mark
	for _, disk := range vm.disks() {
		if w.isOwnDisk(vm, disk) {
			mark.Disks = append(mark.Disks, diskIdentities(disk)[0])
		}
	}
	if len(mark.Disks) == 0 {
		return diag.WithFix(fmt.Errorf("%s has none of the disks that it was made with", vm.Path), remakeFix)
	}
	macs := vm.macs()
	if len(macs) != len(mark.NICs) {
		return diag.WithFix(fmt.Errorf("%s has %d NICs with a MAC address, and was made with %d", vm.Path, len(macs), len(mark.NICs)), remakeFix)
	}
	settings, err := guestinfo(mark, macs)
	if err != nil {
		return err
	}
	for key := range settings {
		if !isGuestInfo(key) {
			return fmt.Errorf("the setting %q for %s is no guestinfo", key, vm.Path)
		}
	}

	// The clone's spec has asked for all of this. Whatever vCenter has passed over there is made up for here.
	spec, err := hardwareSpec(vm, &mark)
	if err != nil {
		return err
	}
	spec.ExtraConfig = settingsSpec(vm, mark, settings)
	w.rehearse(vm, func(vm *vmState) { vm.Mark = &mark })
	return w.sender.reconfigureVM(ctx, "give "+vm.Path+" its name and addresses", vm, spec)
}

// macs is in the order of the devices, which is the one in which they were added.
func (vm *vmState) macs() (macs []string) {
	for _, device := range vm.devices {
		if nic, ok := device.(types.BaseVirtualEthernetCard); ok && nic.GetVirtualEthernetCard().MacAddress != "" {
			macs = append(macs, nic.GetVirtualEthernetCard().MacAddress)
		}
	}
	return macs
}
