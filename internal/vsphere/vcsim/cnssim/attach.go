package cnssim

import (
	"github.com/vmware/govmomi/cns/methods"
	"github.com/vmware/govmomi/cns/types"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/soap"
	vim "github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func (m *manager) CnsAttachVolume(ctx *simulator.Context, r *types.CnsAttachVolume) soap.HasFault {
	task := batch(ctx, "CnsAttachVolume", r.AttachSpecs, m.attach)
	return &methods.CnsAttachVolumeBody{Res: &types.CnsAttachVolumeResponse{Returnval: task}}
}

func (m *manager) attach(spec types.CnsVolumeAttachDetachSpec) outcome {
	id := spec.VolumeId
	vm, refusal := m.reachVM(spec)
	if refusal != nil {
		return refusal
	}
	v, disk := m.find(id)
	if v == nil {
		return notFound(id)
	}
	// Also when this VM is the holder: the driver then reads the disk's UUID from the VM.
	if m.server.DiskHolder(id.Id) != "" {
		return inUse(id)
	}
	if !m.server.Mounts(vm.Host, disk.Datastore) {
		return refused(id, &vim.InaccessibleDatastore{}, vm.Host+" does not mount "+disk.Datastore)
	}
	if err := m.server.AttachDisk(vm.Path, id.Id); err != nil {
		return failed(id, err)
	}
	return &types.CnsVolumeAttachResult{CnsVolumeOperationResult: *done(id), DiskUUID: disk.UUID()}
}

func (m *manager) CnsDetachVolume(ctx *simulator.Context, r *types.CnsDetachVolume) soap.HasFault {
	task := batch(ctx, "CnsDetachVolume", r.DetachSpecs, m.detach)
	return &methods.CnsDetachVolumeBody{Res: &types.CnsDetachVolumeResponse{Returnval: task}}
}

func (m *manager) detach(spec types.CnsVolumeAttachDetachSpec) outcome {
	id := spec.VolumeId
	vm, refusal := m.reachVM(spec)
	if refusal != nil {
		return refusal
	}
	if v, _ := m.find(id); v == nil || m.server.DiskHolder(id.Id) != vm.Path {
		return notFound(id)
	}
	if err := m.server.DetachDisk(vm.Path, id.Id); err != nil {
		return failed(id, err)
	}
	return done(id)
}

// reachVM returns the VM of a spec, or why its devices cannot be changed.
func (m *manager) reachVM(spec types.CnsVolumeAttachDetachSpec) (vcsim.VM, outcome) {
	vm, exists := m.server.VM(m.server.PathOf(spec.Vm))
	if !exists {
		return vm, refused(spec.VolumeId, &vim.ManagedObjectNotFound{Obj: spec.Vm}, "there is no VM "+spec.Vm.Value)
	}
	if !m.server.HostConnected(vm.Host) {
		return vm, refused(spec.VolumeId, &vim.HostNotConnected{}, "Unable to communicate with the remote host, since it is disconnected.")
	}
	return vm, nil
}
