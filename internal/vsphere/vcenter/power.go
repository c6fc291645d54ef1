package vcenter

import (
	"context"
	"errors"
	"fmt"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// PowerOn starts a VM that [Writer.Configure] has made ready.
// If DRS finds no host for a VM in the cluster's own rule, it turns that rule off, until the next [Writer.KeepApart].
func (w *Writer) PowerOn(ctx context.Context, instanceUUID string) error {
	err := w.powerOn(ctx, instanceUUID)
	if foundNoHost(err) {
		switch inRule, failure := w.turnRuleOff(ctx, instanceUUID); {
		case failure != nil:
			return errors.Join(err, failure)
		case inRule:
			return w.powerOn(ctx, instanceUUID)
		}
	}
	return w.unlessRehearsal(err, "power on the new VM")
}

// foundNoHost knows a rule's violation, and the faults in which DRS wraps one for each host.
func foundNoHost(err error) bool {
	return isFault(err, &types.RuleViolation{}, &types.GenericDrsFault{}, &types.NoCompatibleHost{})
}

func (w *Writer) powerOn(ctx context.Context, instanceUUID string) error {
	return w.change(ctx, instanceUUID, func(ctx context.Context, vm *vmState) error {
		if err := w.checkConfigured(vm); err != nil {
			return err
		}
		if err := vm.checkReachable(); err != nil || vm.Power == bootstrap.PoweredOn {
			return err
		}
		return w.sender.powerOnVM(ctx, vm)
	})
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
