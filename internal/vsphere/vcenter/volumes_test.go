package vcenter_test

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/cns"
	"github.com/vmware/govmomi/cns/types"
	"github.com/vmware/govmomi/object"
	vim "github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim/cnssim"
)

func TestVolumesAreListedBeyondOnePage(t *testing.T) {
	config := small()
	config.Services = []vcsim.Service{cnssim.Service}
	sim := vcsim.Run(t, config)
	address := &url.URL{Scheme: "https", Host: sim.Address(), Path: "/sdk", User: url.UserPassword(vcsim.User, vcsim.Password)}
	client, err := govmomi.NewClient(t.Context(), address, true)
	check(t, err)
	driver, err := cns.NewClient(t.Context(), client.Client)
	check(t, err)
	datastore, err := object.NewSearchIndex(client.Client).FindByInventoryPath(t.Context(), "/dc1/datastore/shared")
	check(t, err)
	for i := range 501 {
		task, err := driver.CreateVolume(t.Context(), []types.CnsVolumeCreateSpec{{
			Name: fmt.Sprint("pvc-", i), VolumeType: "BLOCK", Datastores: []vim.ManagedObjectReference{datastore.Reference()},
			Metadata:             types.CnsVolumeMetadata{ContainerCluster: types.CnsContainerCluster{ClusterType: "KUBERNETES", ClusterId: "prod"}},
			BackingObjectDetails: &types.CnsBlockBackingDetails{CnsBackingObjectDetails: types.CnsBackingObjectDetails{CapacityInMb: 1}},
		}})
		check(t, err)
		if i == 500 {
			check(t, task.Wait(t.Context()))
		}
	}

	check(t, client.Logout(t.Context()))
	volumes, err := vcenter.Sessions{open(t, sim, sim.VCenter())}.Volumes(t.Context())
	check(t, err)
	clusters := map[string][]string{}
	for _, volume := range volumes {
		clusters[volume.Name] = volume.Clusters
	}
	equal(t, "volumes", []int{len(volumes), len(clusters)}, []int{501, 501})
	equal(t, "clusters", clusters["pvc-500"], []string{"prod"})
}
