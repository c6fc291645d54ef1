package vcenter

import (
	"context"
	"fmt"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// PowerOn starts a VM that [Writer.Configure] has made ready.
func (w *Writer) PowerOn(ctx context.Context, instanceUUID string) error {
	err := w.change(ctx, instanceUUID, func(ctx context.Context, vm *vmState) error {
		if err := w.checkConfigured(vm); err != nil {
			return err
		}
		if err := vm.checkReachable(); err != nil || vm.Power == bootstrap.PoweredOn {
			return err
		}
		return w.sender.powerOnVM(ctx, vm)
	})
	return w.unlessRehearsal(err, "power on the new VM")
}

func (w *Writer) checkConfigured(vm *vmState) error {
	if err := w.checkMarked(vm); err != nil || len(vm.Mark.Disks) > 0 {
		return err
	}
	return diag.WithFix(fmt.Errorf("%s has not been given its name and addresses", vm.Path), "run `kubeadm-vsphere up`, which finishes it")
}

// PowerOff cuts a VM's power. It does not ask the guest.
func (w *Writer) PowerOff(ctx context.Context, instanceUUID string) error {
	return w.change(ctx, instanceUUID, func(ctx context.Context, vm *vmState) error {
		if err := vm.checkReachable(); err != nil || vm.Power == bootstrap.PoweredOff {
			return err
		}
		w.rehearse(vm, func(vm *vmState) { vm.Power = bootstrap.PoweredOff })
		return w.sender.powerOffVM(ctx, vm)
	})
}
