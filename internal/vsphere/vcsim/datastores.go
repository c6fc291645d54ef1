package vcsim

import (
	"path"
	"slices"
	"strings"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// DatastoreURL is the URL of the datastore at a path such as /dc1/datastore/shared.
func DatastoreURL(datastore string) string {
	return "ds:///vmfs/volumes/" + uuidFrom(0x60, datastore) + "/"
}

// Mounts says whether the host at one path mounts the datastore at the other.
func (s *Server) Mounts(host, datastore string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	system, ok := s.inventory.objects[host].(*simulator.HostSystem)
	return ok && slices.ContainsFunc(system.Datastore, func(mounted ref) bool { return s.inventory.paths[mounted] == datastore })
}

func isVSAN(datastore string) bool { return strings.HasPrefix(path.Base(datastore), "vsan") }

func (inv *inventory) datastore(dc *simulator.Datacenter, name string) (*simulator.Datastore, error) {
	at := inv.paths[dc.DatastoreFolder] + "/" + name
	return ensure(inv, at, &simulator.Datastore{}, func(ds *simulator.Datastore) {
		info := types.DatastoreInfo{Name: name, Url: DatastoreURL(at)}
		ds.Name, ds.Info = name, &types.VmfsDatastoreInfo{DatastoreInfo: info}
		ds.Summary = types.DatastoreSummary{Datastore: &ds.Self, Name: name, Url: info.Url, Type: "VMFS", Accessible: true}
		if isVSAN(at) {
			ds.Summary.Type, ds.Info = "vsan", &types.VsanDatastoreInfo{DatastoreInfo: info}
		}
		dc.Datastore = append(dc.Datastore, ds.Self)
	})
}

func mount(datastore *simulator.Datastore, host *simulator.HostSystem, cluster *simulator.ClusterComputeResource) {
	info := types.HostMountInfo{
		Path: path.Clean(strings.TrimPrefix(datastore.Summary.Url, "ds://")), AccessMode: "readWrite", Mounted: new(true), Accessible: new(true),
	}
	datastore.Host = append(datastore.Host, types.DatastoreHostMount{Key: host.Self, MountInfo: info})
	host.Datastore = append(host.Datastore, datastore.Self)
	cluster.Datastore = lists.Union(cluster.Datastore, datastore.Self)
}
