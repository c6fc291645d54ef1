package vcenter

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/vmware/govmomi/vapi/library"
	vapi "github.com/vmware/govmomi/vapi/vcenter"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
)

// nameTaken matches the ways in which a content library says so. govmomi passes on only the text of its errors.
var nameTaken = regexp.MustCompile(`already_exists|DuplicateName|[Nn]ame .* already exists`)

// deployItem makes a VM from a content library in two steps: a deployment that claims it, and then its mark.
func (w *Writer) deployItem(ctx context.Context, order Order) error {
	// On a VM that has stood for a while, a disk beyond those that the item is known to have may be somebody's.
	ownDisks := max(1, len(order.Template.DisksMB))
	vm, err := w.findOrdered(ctx, order)
	if err == nil && vm == nil {
		failure := w.deploy(ctx, order)
		if w.sender.gate.DryRun {
			return failure
		}
		if vm, err = w.findDeployed(ctx, order, failure); err == nil && failure == nil {
			ownDisks = len(vm.disks())
		}
	}
	if err != nil || w.cluster.Made(&vm.VM) {
		return err
	}
	return w.markDeployed(ctx, order, vm, ownDisks)
}

// findDeployed returns the VM after a deployment, which may have ended with a failure.
func (w *Writer) findDeployed(ctx context.Context, order Order, failure error) (vm *vmState, _ error) {
	taken := failure != nil && nameTaken.MatchString(failure.Error())
	if failure != nil && !taken && !isLostReply(failure) {
		return nil, failure
	}
	// A deployment has no task to ask about. One that is under way holds the name, so that a second one is refused.
	err := wait.Until(ctx, time.Second, func(ctx context.Context) (err error) {
		switch vm, err = w.findOrdered(ctx, order); {
		case err != nil || vm != nil:
			return wait.Permanent(err)
		case taken:
			return diag.WithFix(fmt.Errorf("the name %s is taken, and no VM shows up under it", order.Name),
				"see in the vSphere Client whether a deployment still runs, or what else in the folder has that name")
		case failure != nil:
			return wait.Permanent(failure)
		}
		return wait.Permanent(fmt.Errorf("the content library reports %s as deployed, and the folder does not hold it", order.Name))
	})
	return vm, err
}

func (w *Writer) markDeployed(ctx context.Context, order Order, vm *vmState, ownDisks int) error {
	if err := errors.Join(vm.checkCurrent(), vm.checkOff("be set up")); err != nil {
		return err
	}
	spec, err := w.newVMSpec(ctx, order, vm, ownDisks)
	if err != nil {
		return err
	}
	spec.Annotation = "Made by kubeadm-vsphere for the cluster " + w.cluster.Name + "." // empty notes would not be sent
	return w.sender.reconfigureVM(ctx, "give "+vm.Path+" its identity, mark and hardware", vm, spec)
}

func (w *Writer) deploy(ctx context.Context, order Order) error {
	s, claim := w.sender, claimPrefix(w.cluster, order.Name)+order.Mark.InstanceUUID
	return s.send(ctx, fmt.Sprintf("deploy %s from %s", order.Name, order.Mark.Template), func(ctx context.Context) error {
		err := s.session.restLogin.do(ctx, func() error {
			s.restWrites.SessionID(s.session.rest.SessionID())
			switch order.Template.LibraryType {
			case library.ItemTypeOVF:
				return w.deployOVF(ctx, order, claim)
			case library.ItemTypeVMTX:
				return w.deployVMTemplate(ctx, order, claim)
			}
			return diag.WithFix(fmt.Errorf("it is of the type %q", order.Template.LibraryType), "name an OVF template or a VM template")
		})
		if isLostReply(err) {
			pause(ctx, lostReplyPause)
		}
		return err
	})
}

func (w *Writer) deployOVF(ctx context.Context, order Order, claim string) error {
	item := order.Template.LibraryItem
	target := vapi.Target{ResourcePoolID: order.Place.ResourcePool.Ref, HostID: order.Host.Ref, FolderID: w.home.Value}
	described, err := vapi.NewManager(w.sender.session.rest).FilterLibraryItem(ctx, item, vapi.FilterRequest{Target: target})
	if err != nil {
		return err
	}
	spec := vapi.DeploymentSpec{Name: order.Name, Annotation: claim, AcceptAllEULA: true, DefaultDatastoreID: order.Place.Datastore.Ref}
	// The item's NICs are replaced later. Unmapped, they would land on a network that the account may be unable to assign.
	for _, name := range described.Networks {
		spec.NetworkMappings = append(spec.NetworkMappings, vapi.NetworkMapping{Key: name, Value: order.Networks[0].Ref})
	}
	_, err = vapi.NewManager(w.sender.restWrites).DeployLibraryItem(ctx, item, vapi.Deploy{DeploymentSpec: spec, Target: target})
	if failure, ok := errors.AsType[*vapi.DeploymentError](err); ok && failure == nil {
		return errors.New("the deployment has failed, and vCenter gives no reason")
	}
	return err
}

func (w *Writer) deployVMTemplate(ctx context.Context, order Order, claim string) error {
	storage := &vapi.DiskStorage{Datastore: order.Place.Datastore.Ref}
	_, err := vapi.NewManager(w.sender.restWrites).DeployTemplateLibraryItem(ctx, order.Template.LibraryItem, vapi.DeployTemplate{
		Name: order.Name, Description: claim, DiskStorage: storage, VMHomeStorage: storage,
		Placement: &vapi.Placement{ResourcePool: order.Place.ResourcePool.Ref, Host: order.Host.Ref, Folder: w.home.Value},
	})
	return err
}
