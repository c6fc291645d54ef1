package cnssim

import (
	"cmp"
	"slices"

	"github.com/vmware/govmomi/cns/methods"
	"github.com/vmware/govmomi/cns/types"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/soap"
	vim "github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

const defaultPage = 100

func (m *manager) CnsQueryAllVolume(r *types.CnsQueryAllVolume) soap.HasFault {
	volumes, fault := m.query(r.Filter)
	if fault != nil {
		return &methods.CnsQueryAllVolumeBody{Fault_: fault}
	}
	all := page(volumes, &types.CnsCursor{Limit: int64(len(volumes))})
	return &methods.CnsQueryAllVolumeBody{Res: &types.CnsQueryAllVolumeResponse{Returnval: all}}
}

func (m *manager) CnsQueryVolume(r *types.CnsQueryVolume) soap.HasFault {
	var filter types.CnsQueryFilter
	if r.Filter != nil {
		filter = *r.Filter.GetCnsQueryFilter()
	}
	volumes, fault := m.query(filter)
	if fault != nil {
		return &methods.CnsQueryVolumeBody{Fault_: fault}
	}
	return &methods.CnsQueryVolumeBody{Res: &types.CnsQueryVolumeResponse{Returnval: page(volumes, filter.Cursor)}}
}

func (m *manager) CnsQueryAsync(ctx *simulator.Context, r *types.CnsQueryAsync) soap.HasFault {
	volumes, fault := m.query(r.Filter)
	if fault != nil {
		return &methods.CnsQueryAsyncBody{Fault_: fault}
	}
	found := &types.CnsAsyncQueryResult{QueryResult: page(volumes, r.Filter.Cursor)}
	task := taskWith(ctx, "CnsQueryAsync", &types.CnsVolumeOperationBatchResult{VolumeResults: []outcome{found}})
	return &methods.CnsQueryAsyncBody{Res: &types.CnsQueryAsyncResponse{Returnval: task}}
}

// CnsQuerySnapshots finds none. The driver asks before it extends or deletes a volume.
func (*manager) CnsQuerySnapshots(ctx *simulator.Context, _ *types.CnsQuerySnapshots) soap.HasFault {
	task := taskWith(ctx, "CnsQuerySnapshots", &types.CnsSnapshotQueryResult{})
	return &methods.CnsQuerySnapshotsBody{Res: &types.CnsQuerySnapshotsResponse{Returnval: task}}
}

// query returns the volumes that pass a filter, oldest first. It refuses a filter that it would have to ignore.
func (m *manager) query(filter types.CnsQueryFilter) ([]types.CnsVolume, *soap.Fault) {
	states := filter.ComplianceStatus + filter.DatastoreAccessibilityStatus + filter.HealthStatus
	if states != "" || filter.StoragePolicyId != "" || len(filter.Labels) > 0 || len(filter.Datastores) > 0 {
		return nil, simulator.Fault("the stand-in filters only by id, name and cluster", &vim.NotSupported{})
	}
	var found []types.CnsVolume
	for _, v := range m.volumes {
		if disk, exists := m.server.Disk(v.id); exists && v.passes(filter) {
			found = append(found, v.describe(disk))
		}
	}
	return found, nil
}

func (v *volume) passes(filter types.CnsQueryFilter) bool {
	wanted := func(cluster types.CnsContainerCluster) bool {
		return slices.Contains(filter.ContainerClusterIds, cluster.ClusterId)
	}
	inCluster := wanted(v.metadata.ContainerCluster) || slices.ContainsFunc(v.metadata.ContainerClusterArray, wanted)
	return (len(filter.VolumeIds) == 0 || slices.Contains(filter.VolumeIds, types.CnsVolumeId{Id: v.id})) &&
		(len(filter.Names) == 0 || slices.Contains(filter.Names, v.name)) &&
		(len(filter.ContainerClusterIds) == 0 || inCluster)
}

func (v *volume) describe(disk vcsim.Disk) types.CnsVolume {
	backing := &types.CnsBlockBackingDetails{BackingDiskId: disk.ID, BackingDiskPath: disk.Backing()}
	backing.CapacityInMb = disk.SizeMB
	return types.CnsVolume{
		VolumeId: types.CnsVolumeId{Id: v.id}, Name: v.name, VolumeType: string(types.CnsVolumeTypeBlock),
		DatastoreUrl: vcsim.DatastoreURL(disk.Datastore), StoragePolicyId: v.policyID, Metadata: v.metadata, BackingObjectDetails: backing,
	}
}

// page answers with the cursor of the next page. The driver stops when its offset is the total.
func page(volumes []types.CnsVolume, cursor *types.CnsCursor) types.CnsQueryResult {
	cursor = cmp.Or(cursor, &types.CnsCursor{})
	total, limit := int64(len(volumes)), cmp.Or(max(cursor.Limit, 0), defaultPage)
	start := min(max(cursor.Offset, 0), total)
	end := start + min(limit, total-start)
	return types.CnsQueryResult{Volumes: volumes[start:end], Cursor: types.CnsCursor{Offset: end, Limit: limit, TotalRecords: total}}
}
