package vcenter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/guestinfo"
)

const (
	guestLimit    = 10 * time.Minute
	guestInterval = time.Second

	templateFix = "look at the VM's console; the template needs VMware Tools, and cloud-init with the VMware datasource (docs/templates.md)"
)

// AwaitGuest waits until VMware Tools reports a host name, every static address of the mark, and an address on each NIC with DHCP.
func (w *Writer) AwaitGuest(ctx context.Context, instanceUUID string) error {
	if w.sender.gate.DryRun {
		w.sender.gate.Announce("wait for VMware Tools to report the VM's name and addresses")
		return nil
	}
	ctx, cancel := wait.WithDefaultTimeout(ctx, guestLimit)
	defer cancel()
	vm, err := w.findConfigured(ctx, instanceUUID)
	if err != nil {
		return err
	}
	return w.watchGuest(ctx, vm, []string{"guest.toolsRunningStatus", hostnameProperty, nicsProperty}, func(o object) error {
		return checkGuest(vm, &(&tree{}).machineOf(o).VM)
	})
}

// checkGuest says what a guest has not yet reported.
func checkGuest(vm *vmState, guest *bootstrap.VM) error {
	named := bootstrap.VM{Hostname: vm.Name}
	switch {
	case !guest.ToolsRunning:
		return errors.New("VMware Tools does not run")
	case guest.Hostname == "":
		return errors.New("VMware Tools reports no host name")
	case vm.Mark.HostKey == "" && guest.ShortHostname() != named.ShortHostname():
		// At the first start, Tools can report the template's name before cloud-init has set the VM's.
		return fmt.Errorf("VMware Tools reports the host name %.64q", guest.Hostname)
	}
	macs := vm.macs()
	for i, wanted := range vm.Mark.NICs {
		reported := slices.ContainsFunc(guest.NICs, func(nic bootstrap.NIC) bool {
			return slices.ContainsFunc(nic.Addresses, func(address bootstrap.Address) bool {
				if wanted.Address.IsValid() {
					return address.IP == wanted.Address.Addr()
				}
				// The guest asks for a lease of IPv4 only. An IPv6 address that it gives itself comes sooner.
				return i < len(macs) && strings.EqualFold(nic.MAC, macs[i]) && address.IP.Is4() && address.IP.IsGlobalUnicast()
			})
		})
		switch {
		case reported:
		case wanted.Address.IsValid():
			return fmt.Errorf("VMware Tools does not report the address %s", wanted.Address.Addr())
		default:
			return fmt.Errorf("VMware Tools reports no address from DHCP on %s", wanted.Network)
		}
	}
	return nil
}

// TakeHostKey waits for the SSH host key that the guest publishes, and stores it in the mark, where no guest can change it.
// It does nothing if the mark has one.
func (w *Writer) TakeHostKey(ctx context.Context, instanceUUID string) error {
	ctx, cancel := wait.WithDefaultTimeout(ctx, guestLimit)
	defer cancel()
	const what = "store the SSH host key of "
	vm, err := w.findConfigured(ctx, instanceUUID)
	if err != nil || vm.Mark.HostKey != "" {
		return w.unlessRehearsal(err, what+"the new VM")
	}
	if w.sender.gate.DryRun {
		w.sender.gate.Expect(what + vm.Path)
		return nil
	}
	key, err := w.awaitHostKey(ctx, vm)
	if err != nil {
		return err
	}
	return w.change(ctx, instanceUUID, func(ctx context.Context, vm *vmState) error {
		if err := w.checkConfigured(vm); err != nil || vm.Mark.HostKey != "" {
			return err
		}
		mark := *vm.Mark
		mark.HostKey = key
		setting := &types.OptionValue{Key: markKey, Value: formatMark(mark)}
		return w.sender.reconfigureVM(ctx, what+vm.Path, vm, types.VirtualMachineConfigSpec{ExtraConfig: []types.BaseOptionValue{setting}})
	})
}

func (w *Writer) awaitHostKey(ctx context.Context, vm *vmState) (string, error) {
	var published string
	err := w.watchGuest(ctx, vm, []string{settingsProperty}, func(o object) error {
		if published = settingsOf(o)[guestinfo.HostKey]; published == "" {
			return errors.New("the guest has not published its SSH host key")
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	key, err := guestinfo.ParseHostKey(published)
	if err != nil {
		return "", diag.WithFix(fmt.Errorf("%s has published no usable SSH host key: %w", vm.Path, err), templateFix)
	}
	return key, nil
}

func (w *Writer) findConfigured(ctx context.Context, instanceUUID string) (*vmState, error) {
	vm, err := w.find(ctx, instanceUUID)
	if err != nil {
		return nil, err
	}
	return vm, w.checkConfigured(vm)
}

// watchGuest reads a few properties of a VM, in one call each time, until check passes or the VM no longer runs.
func (w *Writer) watchGuest(ctx context.Context, vm *vmState, paths []string, check func(object) error) error {
	properties := types.PropertySpec{Type: "VirtualMachine", PathSet: append(paths, "runtime.powerState")}
	return wait.Until(ctx, guestInterval, func(ctx context.Context) error {
		found, err := readEach(ctx, w.sender.session, []ref{vm.ref}, properties, func(o object) object { return o })
		if err != nil {
			return unlessHopeless(w.sender.readError(ctx, err))
		}
		if len(found) == 0 || !isPoweredOn(found[0]) {
			return wait.Permanent(diag.WithFix(fmt.Errorf("%s no longer runs", vm.Path),
				"see its events in the vSphere Client, and run the command again"))
		}
		if err := check(found[0]); err != nil {
			return diag.WithFix(fmt.Errorf("%s: %w", vm.Path, err), templateFix)
		}
		return nil
	})
}

func isPoweredOn(vm object) bool {
	return property[types.VirtualMachinePowerState](vm, "runtime.powerState") == types.VirtualMachinePowerStatePoweredOn
}
