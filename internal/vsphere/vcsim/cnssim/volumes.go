package cnssim

import (
	"slices"

	"github.com/google/uuid"
	"github.com/vmware/govmomi/cns/methods"
	"github.com/vmware/govmomi/cns/types"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/soap"
	vim "github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func (m *manager) CnsCreateVolume(ctx *simulator.Context, r *types.CnsCreateVolume) soap.HasFault {
	task := batch(ctx, "CnsCreateVolume", r.CreateSpecs, m.create)
	return &methods.CnsCreateVolumeBody{Res: &types.CnsCreateVolumeResponse{Returnval: task}}
}

func (m *manager) create(spec types.CnsVolumeCreateSpec) outcome {
	backing, isBlock := spec.BackingObjectDetails.(*types.CnsBlockBackingDetails)
	switch {
	case !isBlock || backing.BackingDiskUrlPath != "" || spec.VolumeSource != nil:
		return refused(types.CnsVolumeId{}, &vim.NotSupported{}, "the stand-in has no file volumes, in-tree volumes or snapshots")
	case backing.BackingDiskId != "":
		return m.registerDisk(types.CnsVolumeId{Id: backing.BackingDiskId}, spec)
	case backing.CapacityInMb <= 0:
		return refused(types.CnsVolumeId{}, &vim.InvalidArgument{InvalidProperty: "capacityInMb"}, "a volume needs a size")
	}

	id := types.CnsVolumeId{Id: uuid.NewString()}
	if spec.VolumeId != nil {
		id = *spec.VolumeId
	}
	if _, exists := m.server.Disk(id.Id); exists {
		return refused(id, &types.CnsVolumeAlreadyExistsFault{VolumeId: id}, "there is a disk with this id")
	}
	i := slices.IndexFunc(spec.Datastores, func(datastore vim.ManagedObjectReference) bool { return m.suits(datastore, policyOf(spec)) })
	if i < 0 {
		return refused(id, &vim.InvalidArgument{InvalidProperty: "datastores"}, "no datastore was given that exists and satisfies the policy")
	}
	disk := vcsim.Disk{ID: id.Id, Datastore: m.server.PathOf(spec.Datastores[i]), SizeMB: backing.CapacityInMb}
	if err := m.server.PutDisk(disk); err != nil {
		return failed(id, err)
	}
	created := m.add(id, spec)
	created.PlacementResults = []types.CnsPlacementResult{{Datastore: spec.Datastores[i]}}
	return created
}

// registerDisk makes a volume of a disk that exists, as for a PersistentVolume written by hand.
func (m *manager) registerDisk(id types.CnsVolumeId, spec types.CnsVolumeCreateSpec) outcome {
	if _, exists := m.server.Disk(id.Id); !exists {
		return notFound(id)
	}
	if v, _ := m.find(id); v != nil {
		return refused(id, &types.CnsAlreadyRegisteredFault{VolumeId: id}, "the disk is a volume already")
	}
	return m.add(id, spec)
}

func (m *manager) add(id types.CnsVolumeId, spec types.CnsVolumeCreateSpec) *types.CnsVolumeCreateResult {
	m.forget(id) // an earlier disk with this id may have gone with its VM
	m.volumes = append(m.volumes, &volume{id: id.Id, name: spec.Name, policyID: policyOf(spec), metadata: spec.Metadata})
	return &types.CnsVolumeCreateResult{CnsVolumeOperationResult: *done(id), Name: spec.Name}
}

func (m *manager) forget(id types.CnsVolumeId) {
	m.volumes = slices.DeleteFunc(m.volumes, func(v *volume) bool { return v.id == id.Id })
}

func (m *manager) suits(datastore vim.ManagedObjectReference, policyID string) bool {
	path := m.server.PathOf(datastore)
	return datastore.Type == "Datastore" && path != "" && (policyID == "" || m.server.Satisfies(path, policyID))
}

func policyOf(spec types.CnsVolumeCreateSpec) string {
	for _, profile := range spec.Profile {
		if defined, ok := profile.(*vim.VirtualMachineDefinedProfileSpec); ok {
			return defined.ProfileId
		}
	}
	return ""
}

func (m *manager) CnsDeleteVolume(ctx *simulator.Context, r *types.CnsDeleteVolume) soap.HasFault {
	task := batch(ctx, "CnsDeleteVolume", r.VolumeIds, func(id types.CnsVolumeId) outcome { return m.delete(id, r.DeleteDisk) })
	return &methods.CnsDeleteVolumeBody{Res: &types.CnsDeleteVolumeResponse{Returnval: task}}
}

func (m *manager) delete(id types.CnsVolumeId, withDisk bool) outcome {
	if v, _ := m.find(id); v == nil {
		return notFound(id)
	}
	if withDisk {
		if m.server.DiskHolder(id.Id) != "" {
			return inUse(id)
		}
		if err := m.server.DeleteDisk(id.Id); err != nil {
			return failed(id, err)
		}
	}
	m.forget(id)
	return done(id)
}

func (m *manager) CnsExtendVolume(ctx *simulator.Context, r *types.CnsExtendVolume) soap.HasFault {
	task := batch(ctx, "CnsExtendVolume", r.ExtendSpecs, m.extend)
	return &methods.CnsExtendVolumeBody{Res: &types.CnsExtendVolumeResponse{Returnval: task}}
}

func (m *manager) extend(spec types.CnsVolumeExtendSpec) outcome {
	v, disk := m.find(spec.VolumeId)
	if v == nil {
		return notFound(spec.VolumeId)
	}
	if spec.CapacityInMb < disk.SizeMB {
		return refused(spec.VolumeId, &vim.InvalidArgument{InvalidProperty: "capacityInMb"}, "a volume cannot shrink")
	}
	disk.SizeMB = spec.CapacityInMb
	if err := m.server.PutDisk(disk); err != nil {
		return failed(spec.VolumeId, err)
	}
	return done(spec.VolumeId)
}

func (m *manager) CnsUpdateVolumeMetadata(ctx *simulator.Context, r *types.CnsUpdateVolumeMetadata) soap.HasFault {
	task := batch(ctx, "CnsUpdateVolumeMetadata", r.UpdateSpecs, m.updateMetadata)
	return &methods.CnsUpdateVolumeBody{Res: &types.CnsUpdateVolumeMetadataResponse{Returnval: task}}
}

// updateMetadata adds, replaces or deletes the entities and clusters that are named, and keeps the others.
func (m *manager) updateMetadata(spec types.CnsVolumeMetadataUpdateSpec) outcome {
	v, _ := m.find(spec.VolumeId)
	if v == nil {
		return notFound(spec.VolumeId)
	}
	// Earlier answers, which tasks keep, share the old lists.
	entities, clusters := slices.Clone(v.metadata.EntityMetadata), slices.Clone(v.metadata.ContainerClusterArray)
	for _, entity := range spec.Metadata.EntityMetadata {
		entities = slices.DeleteFunc(entities, func(old types.BaseCnsEntityMetadata) bool { return keyOf(old) == keyOf(entity) })
		if !entity.GetCnsEntityMetadata().Delete {
			entities = append(entities, entity)
		}
	}
	for _, cluster := range spec.Metadata.ContainerClusterArray {
		clusters = slices.DeleteFunc(clusters, func(old types.CnsContainerCluster) bool { return old.ClusterId == cluster.ClusterId })
		if !cluster.Delete {
			clusters = append(clusters, cluster)
		}
	}
	v.metadata = types.CnsVolumeMetadata{
		ContainerCluster: spec.Metadata.ContainerCluster, EntityMetadata: entities, ContainerClusterArray: clusters,
	}
	return done(spec.VolumeId)
}

type entityKey struct{ cluster, kind, namespace, name string }

func keyOf(entity types.BaseCnsEntityMetadata) entityKey {
	key := entityKey{cluster: entity.GetCnsEntityMetadata().ClusterID, name: entity.GetCnsEntityMetadata().EntityName}
	if object, ok := entity.(*types.CnsKubernetesEntityMetadata); ok {
		key.kind, key.namespace = object.EntityType, object.Namespace
	}
	return key
}
