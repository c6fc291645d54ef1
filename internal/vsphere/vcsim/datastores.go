package vcsim

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

const defaultFreeMB = 2 << 20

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
		ds.Name, ds.Info = path.Base(name), &types.VmfsDatastoreInfo{DatastoreInfo: info}
		ds.Summary = types.DatastoreSummary{Datastore: &ds.Self, Name: name, Url: info.Url, Type: "VMFS", Accessible: true}
		ds.Summary.FreeSpace, ds.Summary.MaintenanceMode = defaultFreeMB<<20, "normal"
		if i := slices.IndexFunc(inv.datastores, func(d Datastore) bool { return d.Path == at }); i >= 0 {
			ds.Summary.FreeSpace = cmp.Or(inv.datastores[i].FreeMB, defaultFreeMB) << 20
		}
		ds.Summary.Capacity = ds.Summary.FreeSpace + defaultFreeMB<<20
		if isVSAN(at) {
			ds.Summary.Type, ds.Info = "vsan", &types.VsanDatastoreInfo{DatastoreInfo: info}
		}
		dc.Datastore = append(dc.Datastore, ds.Self)
	})
}

// defaultDatastores names those that a host of a datacenter mounts unless it lists its own.
func (inv *inventory) defaultDatastores(dc *simulator.Datacenter) []string {
	names := []string{"shared"}
	for _, datastore := range inv.datastores {
		if name, ok := strings.CutPrefix(datastore.Path, inv.paths[dc.DatastoreFolder]+"/"); ok {
			names = lists.Union(names, name)
		}
	}
	return names
}

// homeOf returns the datastore that holds a VM's own files, or nil if no host mounts one of that name.
func (inv *inventory) homeOf(vm VM) *simulator.Datastore {
	datastore, _ := inv.objects[vm.datacenter()+"/datastore/"+vm.Datastore].(*simulator.Datastore)
	return datastore
}

// allocate takes space for a VM from its datastore, or gives some back.
func (inv *inventory) allocate(m *machine, sizeMB int64) {
	if datastore := inv.homeOf(m.spec); datastore != nil {
		datastore.Summary.FreeSpace -= sizeMB << 20
		m.allocatedMB += sizeMB
	}
}

func mount(datastore *simulator.Datastore, host *simulator.HostSystem, cluster *simulator.ClusterComputeResource) {
	info := types.HostMountInfo{
		Path: path.Clean(strings.TrimPrefix(datastore.Summary.Url, "ds://")), AccessMode: "readWrite", Mounted: new(true), Accessible: new(true),
	}
	datastore.Host = append(datastore.Host, types.DatastoreHostMount{Key: host.Self, MountInfo: info})
	host.Datastore = append(host.Datastore, datastore.Self)
	cluster.Datastore = lists.Union(cluster.Datastore, datastore.Self)
}
