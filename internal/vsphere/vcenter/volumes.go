package vcenter

import (
	"context"
	"fmt"

	"github.com/vmware/govmomi/cns"
	"github.com/vmware/govmomi/cns/methods"
	"github.com/vmware/govmomi/cns/types"
	"github.com/vmware/govmomi/vim25/soap"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
)

// Volume is a container volume, as the CSI driver has registered it.
type Volume struct {
	ID, Name string
	// Clusters holds the CSI cluster IDs of its users.
	Clusters []string
}

// Volumes lists the container volumes of every vCenter. The account needs the privilege Cns.Searchable.
func (all Sessions) Volumes(ctx context.Context) (volumes []Volume, _ error) {
	ctx, cancel := wait.WithDefaultTimeout(ctx, wait.DefaultLimit)
	defer cancel()
	for _, s := range all {
		var own []Volume
		err := s.vimLogin.do(ctx, func() (err error) {
			own, err = s.volumes(ctx)
			return err
		})
		if err != nil {
			return nil, wrapError(ctx, s.server, fmt.Errorf("list the container volumes: %w", err))
		}
		volumes = append(volumes, own...)
	}
	return volumes, nil
}

func (s *Session) volumes(ctx context.Context) (volumes []Volume, _ error) {
	const pageSize = 500
	client, cursor := s.newVolumeClient(), types.CnsCursor{Limit: pageSize}
	for {
		query := &types.CnsQueryVolume{This: cns.CnsVolumeManagerInstance, Filter: &types.CnsQueryFilter{Cursor: &cursor}}
		reply, err := methods.CnsQueryVolume(ctx, client, query)
		if err != nil {
			return nil, err
		}
		page := reply.Returnval
		volumes = append(volumes, lists.Map(page.Volumes, volumeOf)...)
		cursor.Offset += int64(len(page.Volumes))
		if len(page.Volumes) == 0 || cursor.Offset >= page.Cursor.TotalRecords {
			return volumes, nil
		}
	}
}

// newVolumeClient shares the session's login and trust, as newPolicyClient does.
func (s *Session) newVolumeClient() soap.RoundTripper {
	client := s.vim.NewServiceClient(cns.Path, cns.Namespace)
	client.Transport, client.CheckRedirect, client.Jar, client.Version = s.vim.Transport, s.vim.CheckRedirect, s.vim.Jar, s.vim.Version
	return emptyReplyCheck{client}
}

func volumeOf(volume types.CnsVolume) Volume {
	clusters := []string{volume.Metadata.ContainerCluster.ClusterId}
	for _, cluster := range volume.Metadata.ContainerClusterArray {
		clusters = lists.Union(clusters, cluster.ClusterId)
	}
	return Volume{ID: volume.VolumeId.Id, Name: volume.Name, Clusters: clusters}
}
