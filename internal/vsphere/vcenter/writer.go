package vcenter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
)

// Writer changes the VMs that carry one cluster's mark. It is safe for concurrent use.
//
// Every method reads its VM afresh, refuses one that is not the cluster's with vm-not-ours, and does only what is still missing.
type Writer struct {
	sender  *sender
	cluster *bootstrap.Cluster
	// folders holds those of the cluster's that exist. home is the one in which VMs are made, and zero if that does not.
	folders []ref
	home    ref

	mu sync.Mutex
	// rehearsed holds what a dry run has pretended to do to each VM, so that its next steps are judged as a real run's would be.
	rehearsed map[ref][]func(*vmState)
}

// ConnectWriter logs in to the cluster's first vCenter. It fails for a cluster without machines, whose VMs are never changed.
func (a Access) ConnectWriter(ctx context.Context, cluster *bootstrap.Cluster, gate *change.Gate) (*Writer, error) {
	if !cluster.HasMachines() {
		return nil, diag.WithFix(errors.New("no pool of cluster.yaml has machines, so nothing in vCenter is changed"),
			"make the change in vCenter yourself, or add machines to the pool")
	}
	ctx, cancel := wait.WithDefaultTimeout(ctx, wait.DefaultLimit)
	defer cancel()
	sender, err := a.connectSender(ctx, gate, writerCalls)
	if err != nil {
		return nil, err
	}
	w := &Writer{sender: sender, cluster: cluster, rehearsed: map[ref][]func(*vmState){}}
	inventory, err := sender.session.readTree(ctx, readOptions{})
	if err != nil {
		w.Close()
		return nil, sender.readError(ctx, err)
	}
	for _, written := range cluster.VCenters[0].Folders {
		if folder := inventory.folder(written); folder != nil {
			w.folders = append(w.folders, folder.ref)
		}
	}
	if home := inventory.folder(cluster.MachineFolder()); home != nil && home.ref.Type == "Folder" {
		w.home = home.ref
	}
	return w, nil
}

// Close logs out.
func (w *Writer) Close() { w.sender.session.Close() }

// errNoVM is the cause when no VM has an instance UUID.
var errNoVM = errors.New("no VM has the instance UUID")

// change runs a step on one of the cluster's VMs, with a fresh look before each attempt.
func (w *Writer) change(ctx context.Context, instanceUUID string, step func(context.Context, *vmState) error) error {
	ctx, cancel := wait.WithDefaultTimeout(ctx, wait.DefaultLimit)
	defer cancel()
	return converge(ctx, func() error {
		vm, err := w.find(ctx, instanceUUID)
		if err != nil {
			return err
		}
		return step(ctx, vm)
	})
}

// find reads the cluster's VM that has an instance UUID, or that a content library has deployed for it.
func (w *Writer) find(ctx context.Context, instanceUUID string) (*vmState, error) {
	if bootstrap.SwapUUID(instanceUUID) == "" {
		return nil, fmt.Errorf("%q is no instance UUID", instanceUUID)
	}
	refs, err := w.search(ctx, instanceUUID)
	if err == nil && len(refs) == 0 {
		refs, err = w.searchClaims(ctx, instanceUUID)
	}
	if err != nil {
		return nil, err
	}
	var found []*vmState
	for _, r := range refs {
		vm, err := w.sender.readVMState(ctx, r)
		if err != nil {
			return nil, err
		}
		if vm != nil {
			found = append(found, vm)
		}
	}
	switch len(found) {
	case 0:
		return nil, diag.WithFix(fmt.Errorf("%w %s", errNoVM, instanceUUID), "run the command again, which looks at the VMs anew")
	case 1:
		w.replay(found[0])
		return found[0], w.checkOurs(found[0])
	}
	return nil, notOurs(&found[0].VM, "has the same instance UUID as "+found[1].Path)
}

func (w *Writer) search(ctx context.Context, instanceUUID string) (found []ref, err error) {
	s := w.sender.session
	request := types.FindAllByUuid{This: *s.vim.ServiceContent.SearchIndex, Uuid: instanceUUID, VmSearch: true, InstanceUuid: new(true)}
	err = s.vimLogin.do(ctx, func() error {
		reply, err := methods.FindAllByUuid(ctx, s.vim, &request)
		if err == nil {
			found = reply.Returnval
		}
		return err
	})
	return found, w.sender.readError(ctx, err)
}

func (w *Writer) checkOurs(vm *vmState) error {
	switch {
	case !slices.ContainsFunc(vm.above, func(folder ref) bool { return slices.Contains(w.folders, folder) }):
		return notOurs(&vm.VM, "is not below the cluster's folders")
	case w.cluster.Made(&vm.VM), w.claimOn(vm) != "":
		return nil
	case vm.Mark == nil && vm.checkCurrent() != nil:
		return vm.checkCurrent() // its mark may only be out of reach
	}
	return notOurs(&vm.VM, "does not carry the mark of the cluster "+w.cluster.Name)
}

// rehearse notes, in a dry run, the effect that a write would have had.
func (w *Writer) rehearse(vm *vmState, effect func(*vmState)) {
	if w.sender.gate.DryRun {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.rehearsed[vm.ref] = append(w.rehearsed[vm.ref], effect)
	}
}

func (w *Writer) replay(vm *vmState) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, effect := range w.rehearsed[vm.ref] {
		effect(vm)
	}
}

// unlessRehearsal reports a step in place of failing it, if it is a dry run's and the VM is yet to be made.
func (w *Writer) unlessRehearsal(err error, what string) error {
	if w.sender.gate.DryRun && errors.Is(err, errNoVM) {
		w.sender.gate.Expect(what)
		return nil
	}
	return err
}
