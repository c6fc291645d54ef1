// Package cnssim is a stand-in for vCenter's Cloud Native Storage, with the calls that the vSphere CSI driver makes for
// block volumes. A volume is a first-class disk of the simulator, so an attached one is a device of its VM, which
// govmomi's own stand-in does not do. It has no snapshots and no file volumes, and a query returns every field.
//
// It is apart from vcsim so that the product, which holds vcsim for its demo, does not link it.
package cnssim

import (
	"slices"

	"github.com/vmware/govmomi/cns"
	"github.com/vmware/govmomi/cns/types"
	"github.com/vmware/govmomi/simulator"
	vim "github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

// Service is an entry for vcsim.Config.Services.
func Service(server *vcsim.Server) *simulator.Registry {
	registry := simulator.NewRegistry()
	registry.Namespace, registry.Path = cns.Namespace, cns.Path
	registry.Put(&manager{server: server})
	return registry
}

// manager answers the calls. The simulator finds its methods by name, and runs one at a time.
type manager struct {
	server  *vcsim.Server
	volumes []*volume
}

// volume is what CNS knows about a disk. It lasts no longer than the disk.
type volume struct {
	id, name, policyID string
	metadata           types.CnsVolumeMetadata
}

func (*manager) Reference() vim.ManagedObjectReference { return cns.CnsVolumeManagerInstance }

// find returns a volume and its disk, or nil.
func (m *manager) find(id types.CnsVolumeId) (*volume, vcsim.Disk) {
	disk, exists := m.server.Disk(id.Id)
	i := slices.IndexFunc(m.volumes, func(v *volume) bool { return v.id == id.Id })
	if !exists || i < 0 {
		return nil, vcsim.Disk{}
	}
	return m.volumes[i], disk
}

// outcome is the result for one volume. CNS reports a refusal there, in a task that succeeds.
type outcome = types.BaseCnsVolumeOperationResult

func done(id types.CnsVolumeId) *types.CnsVolumeOperationResult {
	return &types.CnsVolumeOperationResult{VolumeId: id}
}

func refused(id types.CnsVolumeId, fault vim.BaseMethodFault, message string) outcome {
	return &types.CnsVolumeOperationResult{VolumeId: id, Fault: &vim.LocalizedMethodFault{Fault: fault, LocalizedMessage: message}}
}

// notFound and inUse are in vCenter's words, which the driver passes on and doctor looks for.
func notFound(id types.CnsVolumeId) outcome {
	return refused(id, &vim.NotFound{}, "The object or item referred to could not be found.")
}

func inUse(id types.CnsVolumeId) outcome {
	return refused(id, &vim.ResourceInUse{Name: "volume"}, "The resource 'volume' is in use.")
}

func failed(id types.CnsVolumeId, err error) outcome {
	return refused(id, &types.CnsFault{Reason: err.Error()}, err.Error())
}

// batch carries out each spec, and returns a task with the outcomes.
func batch[Spec any](ctx *simulator.Context, name string, specs []Spec, do func(Spec) outcome) vim.ManagedObjectReference {
	result := &types.CnsVolumeOperationBatchResult{}
	for _, spec := range specs {
		result.VolumeResults = append(result.VolumeResults, do(spec))
	}
	return taskWith(ctx, name, result)
}

func taskWith(ctx *simulator.Context, name string, result vim.AnyType) vim.ManagedObjectReference {
	finish := func(*simulator.Task) (vim.AnyType, vim.BaseMethodFault) { return result, nil }
	return simulator.CreateTask(cns.CnsVolumeManagerInstance, name, finish).Run(ctx)
}
