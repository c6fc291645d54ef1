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
)

// cloneLimit allows for a large disk that is copied between datastores, beside others.
const cloneLimit = 30 * time.Minute

// Clone makes the VM of an order, powered off and marked. Afterwards exactly one VM has the mark's instance UUID.
// If an earlier run has made it or is still making it, that one is taken.
func (w *Writer) Clone(ctx context.Context, order Order) error {
	if err := w.checkOrder(order); err != nil {
		return err
	}
	ctx, cancel := wait.WithDefaultTimeout(ctx, cloneLimit)
	defer cancel()
	create := w.cloneTemplate
	if order.Template.LibraryItem != "" {
		create = w.deployItem
	}
	if err := converge(ctx, func() error { return create(ctx, order) }); err != nil || w.sender.gate.DryRun {
		return err
	}
	vm, err := w.find(ctx, order.Mark.InstanceUUID)
	if errors.Is(err, errNoVM) || err == nil && !w.cluster.Made(&vm.VM) {
		return diag.WithFix(fmt.Errorf("vCenter has made %s without the instance UUID %s and its mark", order.Name, order.Mark.InstanceUUID),
			"delete that VM, and run the command again")
	}
	return err
}

// checkOrder refuses an order whose VM would not count as the cluster's, and so could never be destroyed again.
func (w *Writer) checkOrder(order Order) error {
	future := bootstrap.VM{InstanceUUID: order.Mark.InstanceUUID, Mark: parseMark(formatMark(order.Mark))}
	switch {
	case !w.cluster.Made(&future), len(order.Mark.Disks) > 0, order.Mark.HostKey != "":
		return fmt.Errorf("the order for %s has no mark of a new VM of the cluster %s", order.Name, w.cluster.Name)
	case len(order.Networks) == 0, len(order.Networks) != len(order.Mark.NICs):
		return fmt.Errorf("the order for %s has %d networks for %d NICs", order.Name, len(order.Networks), len(order.Mark.NICs))
	case w.home == ref{}:
		return diag.WithFix(fmt.Errorf("%s is no VM folder, or the account may not see it", w.cluster.MachineFolder()),
			"make that folder in vCenter, or put another first in vcenters[].folders")
	}
	return nil
}

func (w *Writer) cloneTemplate(ctx context.Context, order Order) error {
	source := ref{Type: "VirtualMachine", Value: order.Template.Ref}
	// A clone's task belongs to the template and does not name the new VM, so any of them may be an earlier run's.
	if err := w.sender.awaitOtherTasks(ctx, source); err != nil {
		return err
	}
	if vm, err := w.findOrdered(ctx, order); err != nil || vm != nil {
		if err == nil && !w.cluster.Made(&vm.VM) {
			return w.markDeployed(ctx, order, vm, 1) // cluster.yaml named a library's item then
		}
		return err
	}
	template, err := w.sender.readVMState(ctx, source)
	if err != nil {
		return err
	}
	if template == nil {
		return diag.WithFix(fmt.Errorf("the template %s is gone", order.Mark.Template), "restore it, or name another in cluster.yaml")
	}
	if err := errors.Join(template.checkCurrent(), template.checkOff("be cloned")); err != nil {
		return err
	}
	config, err := w.newVMSpec(ctx, order, template, len(template.disks()))
	if err != nil {
		return err
	}
	spec := types.VirtualMachineCloneSpec{Location: w.locationOf(order, template), Config: &config}
	what := fmt.Sprintf("clone %s from %s", order.Name, order.Mark.Template)
	return w.sender.cloneVM(ctx, what, types.CloneVM_Task{This: source, Folder: w.home, Name: order.Name, Spec: spec})
}

func (w *Writer) locationOf(order Order, template *vmState) types.VirtualMachineRelocateSpec {
	const fullClone = string(types.VirtualMachineRelocateDiskMoveOptionsMoveAllDiskBackingsAndDisallowSharing)
	datastore := order.Place.Datastore.reference()
	location := types.VirtualMachineRelocateSpec{
		Folder: new(w.home), Pool: new(order.Place.ResourcePool.reference()), Host: new(order.Host.reference()),
		Datastore: &datastore, DiskMoveType: fullClone,
	}
	// The edit that grows a disk names its file on the template's datastore. These leave no doubt where each is to go.
	for _, disk := range template.disks() {
		locator := types.VirtualMachineRelocateSpecDiskLocator{DiskId: disk.Key, Datastore: datastore, DiskMoveType: fullClone}
		location.Disk = append(location.Disk, locator)
	}
	return location
}

func (o Object) reference() ref { return ref{Type: o.Type, Value: o.Ref} }

// findOrdered returns the VM that was made for an order, if any. It refuses another VM that has the order's name or identity.
func (w *Writer) findOrdered(ctx context.Context, order Order) (*vmState, error) {
	residents, err := w.residents(ctx)
	if err != nil {
		return nil, err
	}
	named := slices.IndexFunc(residents, func(r resident) bool { return strings.EqualFold(r.name, order.Name) })
	if named >= 0 {
		if err := w.awaitWhole(ctx, residents[named].ref); err != nil {
			return nil, err
		}
	}
	vm, err := w.find(ctx, order.Mark.InstanceUUID)
	switch {
	case err == nil && vm.Name != order.Name:
		return nil, diag.WithFix(fmt.Errorf("%s has the instance UUID that was chosen for %s", vm.Path, order.Name),
			"run the command again, which looks at the VMs anew")
	case !errors.Is(err, errNoVM):
		return vm, err
	case named < 0:
		return nil, nil
	}

	other, err := w.sender.readVMState(ctx, residents[named].ref)
	if err != nil || other == nil { // vCenter removes the VM of a task that has failed
		return nil, err
	}
	if err := w.checkOurs(other); err != nil {
		return nil, err
	}
	return nil, diag.WithFix(fmt.Errorf("another run has made %s meanwhile", other.Path), "run the command again, which goes on with that VM")
}

// awaitWhole waits for a VM that is still being made, since it shows up in its folder before that has ended.
func (w *Writer) awaitWhole(ctx context.Context, r ref) error {
	if err := w.sender.awaitOtherTasks(ctx, r); err != nil {
		return err
	}
	// The account may see no task of a content library's.
	return wait.Until(ctx, time.Second, func(ctx context.Context) error {
		vm, err := w.sender.readVMState(ctx, r)
		if err != nil || vm == nil {
			return unlessHopeless(err)
		}
		unconfigured := vm.changeVersion == "" && vm.Connection == bootstrap.Connected
		if unconfigured || vm.locked && w.claimOn(vm) != "" {
			return diag.WithFix(fmt.Errorf("%s is still being made", vm.Path), stillRunningFix)
		}
		return nil
	})
}
