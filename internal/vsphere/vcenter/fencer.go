package vcenter

import (
	"context"
	"fmt"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
)

// Fencer powers off a VM that hangs, whoever has made it. It can send no other write, and is safe for concurrent use.
type Fencer struct{ sender *sender }

// ConnectFencer logs in.
func (a Access) ConnectFencer(ctx context.Context, gate *change.Gate) (*Fencer, error) {
	sender, err := a.connectSender(ctx, gate, fencerCalls)
	if err != nil {
		return nil, err
	}
	return &Fencer{sender}, nil
}

// Close logs out.
func (f *Fencer) Close() { f.sender.session.Close() }

// PowerOff cuts the power of the VM with that Ref, if it still has that BIOS and instance UUID and runs on a connected host.
// One that is off already is no error. The write is sent at most once: a VM that runs afterwards may have been restarted.
func (f *Fencer) PowerOff(ctx context.Context, vm bootstrap.VM) error {
	ctx, cancel := wait.WithDefaultTimeout(ctx, wait.DefaultLimit)
	defer cancel()
	now, err := f.identify(ctx, vm)
	if err != nil || now.Power == bootstrap.PoweredOff {
		return err
	}
	if now.Power != bootstrap.PoweredOn {
		return diag.WithFix(fmt.Errorf("%s is %s, and only a VM that runs is fenced", now.Path, now.Power), "resume it, or power it off")
	}
	failure := f.sender.powerOffVM(ctx, now)
	if isLostReply(failure) || isOvertaken(failure) {
		if now, err := f.identify(ctx, vm); err == nil && now.Power == bootstrap.PoweredOff {
			return nil
		}
	}
	return failure
}

func (f *Fencer) identify(ctx context.Context, vm bootstrap.VM) (*vmState, error) {
	if vm.Ref == "" || vm.UUID == "" || vm.InstanceUUID == "" {
		return nil, fmt.Errorf("the id, the BIOS UUID or the instance UUID of %s is unknown, so it is not powered off", vm.Path)
	}
	now, err := f.sender.readVMState(ctx, ref{Type: "VirtualMachine", Value: vm.Ref})
	switch {
	case err != nil:
		return nil, err
	case now == nil:
		return nil, fmt.Errorf("%s (%s) is gone, or the account may not see it", vm.Path, vm.Ref)
	case !strings.EqualFold(now.UUID, vm.UUID), !strings.EqualFold(now.InstanceUUID, vm.InstanceUUID):
		return nil, fmt.Errorf("%s no longer has the BIOS and instance UUID of %s, so it is not powered off", vm.Ref, vm.Path)
	}
	return now, now.checkReachable()
}
