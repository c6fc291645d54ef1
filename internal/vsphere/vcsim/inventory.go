package vcsim

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

type ref = types.ManagedObjectReference

func key(r ref) ref { return ref{Type: r.Type, Value: r.Value} }

// inventory puts objects straight into the simulator's registry, which is
// quick enough for 20,000 VMs where its API is not.
type inventory struct {
	registry *simulator.Registry
	version  string
	objects  map[string]mo.Entity
	paths    map[ref]string
	machines []*machine
	byPath   map[string]*machine
	byUUID   map[string][]*machine
	disks    map[string]Disk
	diskDir  string
	// files holds the sizes, in MiB, of the plain disks that clients have made, grown or detached.
	files      map[string]int64
	hosts      []*simulator.HostSystem
	networks   []*network
	datastores []Datastore
	// serial numbers what needs a key: tasks, rules and versions of a VM's configuration.
	serial int32
}

func newInventory(registry *simulator.Registry, root ref, version string) *inventory {
	return &inventory{
		registry: registry,
		version:  version,
		objects:  map[string]mo.Entity{"/": registry.Get(root).(mo.Entity)},
		paths:    map[ref]string{root: "/"},
		byPath:   map[string]*machine{},
		byUUID:   map[string][]*machine{},
		disks:    map[string]Disk{},
		files:    map[string]int64{},
	}
}

func (inv *inventory) nextSerial() int32 {
	inv.serial++
	return inv.serial
}

// add registers an object and lists it among its parent's children, if that has such a list.
func (inv *inventory) add(at string, object, parent mo.Entity, children *[]ref) {
	entity := inv.registry.NewEntity(object).Entity()
	entity.Name = path.Base(at)
	if children != nil {
		*children = append(*children, entity.Self)
	}
	inv.objects[at], inv.paths[entity.Self] = object, at
	inv.registry.PutEntity(parent, object)
}

// ensure returns the object at a path, which it makes in its folder if there is none.
func ensure[T mo.Entity](inv *inventory, at string, blank T, created func(T)) (T, error) {
	if existing, ok := inv.objects[at]; ok {
		object, ok := existing.(T)
		if !ok {
			return object, fmt.Errorf("%s is a %s", at, existing.Reference().Type)
		}
		return object, nil
	}
	parent, err := inv.folder(path.Dir(at))
	if err != nil {
		return blank, err
	}
	inv.add(at, blank, parent, &parent.ChildEntity)
	created(blank)
	return blank, nil
}

func (inv *inventory) folder(at string) (*simulator.Folder, error) {
	return ensure(inv, at, &simulator.Folder{}, func(folder *simulator.Folder) {
		folder.ChildType = inv.objects[path.Dir(at)].(*simulator.Folder).ChildType
	})
}

// datacenterOf returns the datacenter of a path that lies in its folder of that kind.
func (inv *inventory) datacenterOf(object, kind string) (*simulator.Datacenter, error) {
	at, _, found := strings.Cut(object+"/", "/"+kind+"/")
	if !found || at == "" || !path.IsAbs(object) || path.Clean(object) != object {
		return nil, fmt.Errorf("%q is no path such as /DATACENTER/%s/NAME", object, kind)
	}
	return ensure(inv, at, &simulator.Datacenter{}, func(dc *simulator.Datacenter) {
		top := func(name string, childTypes ...string) ref {
			folder := &simulator.Folder{Folder: mo.Folder{ChildType: append(childTypes, "Folder")}}
			inv.add(at+"/"+name, folder, dc, nil)
			return folder.Self
		}
		dc.VmFolder = top("vm", "VirtualMachine", "VirtualApp")
		dc.HostFolder = top("host", "ComputeResource")
		dc.DatastoreFolder = top("datastore", "Datastore")
		dc.NetworkFolder = top("network", "Network")
	})
}

func (inv *inventory) vmFolder(at string) (*simulator.Folder, error) {
	if _, err := inv.datacenterOf(at, "vm"); err != nil {
		return nil, err
	}
	return inv.folder(at)
}

func (inv *inventory) host(at string) (*simulator.HostSystem, error) {
	if host, ok := inv.objects[at].(*simulator.HostSystem); ok {
		return host, nil
	}
	if err := inv.addHost(Host{Path: at}); err != nil {
		return nil, err
	}
	return inv.host(at)
}

func (inv *inventory) addHost(spec Host) error {
	dc, err := inv.datacenterOf(spec.Path, "host")
	if err != nil {
		return err
	}
	cluster, err := inv.cluster(path.Dir(spec.Path))
	if err != nil {
		return err
	}

	host := &simulator.HostSystem{}
	host.Runtime.ConnectionState, host.Runtime.InMaintenanceMode = hostState(!spec.Disconnected), spec.InMaintenance
	host.Runtime.PowerState = types.HostSystemPowerStatePoweredOn
	host.Summary = types.HostListSummary{Host: &host.Self, Runtime: &host.Runtime, Config: types.HostConfigSummary{
		Name: path.Base(spec.Path), Product: &types.AboutInfo{Version: cmp.Or(spec.Version, inv.version)},
	}}
	if spec.Datastores == nil {
		spec.Datastores = inv.defaultDatastores(dc)
	}
	inv.add(spec.Path, host, cluster, &cluster.Host)
	inv.hosts = append(inv.hosts, host)
	for _, network := range inv.networks {
		inv.connect(host, network)
	}
	for _, name := range spec.Datastores {
		datastore, err := inv.datastore(dc, name)
		if err != nil {
			return err
		}
		mount(datastore, host, cluster)
	}
	return nil
}

func hostState(connected bool) types.HostSystemConnectionState {
	if connected {
		return types.HostSystemConnectionStateConnected
	}
	return types.HostSystemConnectionStateNotResponding
}

// vApp returns the vApp that nested names lead to from a folder. It is a child of both a folder and a resource pool.
func (inv *inventory) vApp(folder *simulator.Folder, pool *simulator.ResourcePool, names string) *simulator.VirtualApp {
	var outer *simulator.VirtualApp
	at := inv.paths[folder.Self]
	for name := range strings.SplitSeq(names, "/") {
		at += "/" + name
		app, exists := inv.objects[at].(*simulator.VirtualApp)
		switch {
		case exists:
		case outer == nil:
			app = &simulator.VirtualApp{VirtualApp: mo.VirtualApp{ParentFolder: &folder.Self}}
			inv.add(at, app, pool, &pool.ResourcePool.ResourcePool)
			folder.ChildEntity = append(folder.ChildEntity, app.Self)
		default:
			app = &simulator.VirtualApp{VirtualApp: mo.VirtualApp{ParentVApp: &outer.Self}}
			inv.add(at, app, outer, &outer.ResourcePool.ResourcePool)
		}
		outer = app
	}
	return outer
}
