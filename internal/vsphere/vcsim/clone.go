package vcsim

import (
	"crypto/rand"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"
)

// cloneTime is how long a clone that is not held stays half made.
const cloneTime = 50 * time.Millisecond

// HoldClones keeps the clones and library deployments that have not ended from doing so, until release.
// Meanwhile each VM is half made in its folder. DeleteVM of one makes its clone fail.
func (s *Server) HoldClones() (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	released := make(chan struct{})
	s.released = released
	return sync.OnceFunc(func() { close(released) })
}

// target is where a new VM is to be made.
type target struct {
	name                  string
	folder                ref
	pool, host, datastore *ref
}

// clone checks a request and adds its VM, half made.
func (c call) clone(r *types.CloneVM_Task) (*machine, fault) {
	source, refusal := c.reach(r.This)
	if refusal != nil {
		return nil, refusal
	}
	privilege := "VirtualMachine.Provisioning.Clone"
	if source.spec.Template {
		privilege = "VirtualMachine.Provisioning.DeployTemplate"
	}
	if refusal := c.needs(c.paths[source.Self], privilege); refusal != nil {
		return nil, refusal
	}
	location := r.Spec.Location
	to := target{name: r.Name, folder: r.Folder, pool: location.Pool, host: location.Host, datastore: location.Datastore}
	if to.pool == nil {
		to.pool = source.ResourcePool // a template has none
	}
	e, refusal := c.copyOf(source.spec, to, "VirtualMachine.Inventory.CreateFromExisting")
	if refusal != nil {
		return nil, refusal
	}
	e.vm.Template, e.devices = r.Spec.Template, source.Config.Hardware.Device

	var config types.VirtualMachineConfigSpec
	if r.Spec.Config != nil {
		config = *r.Spec.Config
	}
	config.DeviceChange = slices.Concat(config.DeviceChange, location.DeviceChange)
	if refusal := e.apply(config); refusal != nil {
		return nil, refusal
	}
	if refusal := e.checkNetworks(); refusal != nil {
		return nil, refusal
	}
	return e.create()
}

// copyOf places a copy of a VM, with an identity of its own and nothing that its guest reported.
func (c call) copyOf(source VM, to target, privilege string) (*edit, fault) {
	folder, refusal := find[*simulator.Folder](c.inventory, to.folder)
	if refusal != nil {
		return nil, refusal
	}
	e := c.newEdit(source, c.paths[folder.Self])
	if refusal := c.needs(e.governedBy, privilege); refusal != nil {
		return nil, refusal
	}
	if to.name == "" || len(to.name) > 80 || !slices.Contains(folder.ChildType, "VirtualMachine") {
		return nil, &types.InvalidArgument{InvalidProperty: "name or folder"}
	}
	vm := &e.vm
	vm.Path, vm.VApp = e.governedBy+"/"+strings.ReplaceAll(to.name, "/", "%2f"), ""
	if existing := c.objects[vm.Path]; existing != nil {
		return nil, &types.DuplicateName{Name: to.name, Object: existing.Reference()}
	}
	if refusal := c.place(vm, to); refusal != nil {
		return nil, refusal
	}

	vm.UUID, vm.InstanceUUID = uuidFrom(0x42, rand.Text()), uuidFrom(0x50, rand.Text())
	vm.Hostname, vm.NoTools, vm.PoweredOff, vm.Suspended, vm.Template = "", true, true, false, false
	for i, nic := range vm.NICs {
		vm.NICs[i] = NIC{Network: nic.Network, Distributed: nic.Distributed, Unplugged: nic.Unplugged, MAC: newMAC()}
	}
	vm.Disks, vm.PlainDisks, e.growthMB = nil, nil, vm.DiskMB
	for _, id := range source.Disks {
		e.copies[c.disks[id].Backing()] = e.createDisk(c.disks[id].SizeMB)
	}
	for _, file := range source.PlainDisks {
		e.copies[file] = e.createDisk(c.fileMB(file))
	}
	e.copies[source.bootDisk()] = vm.bootDisk()
	return e, nil
}

func newMAC() string {
	var random [3]byte
	_, _ = rand.Read(random[:])
	return fmt.Sprintf("00:50:56:%02x:%02x:%02x", 0x80|random[0]&0x3f, random[1], random[2])
}

// place sets a new VM's resource pool, datastore and host.
func (c call) place(vm *VM, to target) fault {
	if to.pool == nil {
		return &types.InvalidArgument{InvalidProperty: "spec.location.pool"}
	}
	pool, refusal := find[*simulator.ResourcePool](c.inventory, *to.pool)
	if refusal != nil {
		return refusal
	}
	vm.ResourcePool = c.paths[pool.Self]
	if !strings.HasPrefix(vm.ResourcePool, vm.datacenter()+"/host/") {
		return &types.InvalidArgument{InvalidProperty: "spec.location.pool"}
	}
	if refusal := c.needs(vm.ResourcePool, "Resource.AssignVMToPool"); refusal != nil {
		return refusal
	}
	if to.datastore != nil {
		datastore, refusal := find[*simulator.Datastore](c.inventory, *to.datastore)
		if refusal != nil {
			return refusal
		}
		vm.Datastore = strings.TrimPrefix(c.paths[datastore.Self], vm.datacenter()+"/datastore/")
	}

	cluster := c.objects[c.paths[pool.Owner]].(*simulator.ClusterComputeResource)
	candidates := cluster.Host
	switch {
	case to.host != nil && slices.Contains(cluster.Host, key(*to.host)):
		candidates = []ref{key(*to.host)}
	case to.host != nil, !hasDRS(cluster):
		return &types.InvalidArgument{InvalidProperty: "spec.location.host"}
	}
	return c.chooseHost(vm, candidates)
}

// chooseHost takes the first that can hold a VM. So DRS promises no spread here, as it promises none in vCenter.
func (inv *inventory) chooseHost(vm *VM, candidates []ref) (refusal fault) {
	refusal = &types.NoCompatibleHost{}
	datastore := inv.homeOf(*vm)
	for _, candidate := range candidates {
		host := inv.objects[inv.paths[candidate]].(*simulator.HostSystem)
		switch {
		case host.Runtime.ConnectionState != types.HostSystemConnectionStateConnected:
			refusal = &types.HostNotConnected{}
		case host.Runtime.InMaintenanceMode:
			refusal = &types.InvalidHostState{Host: &host.Self}
		case datastore == nil || !slices.Contains(host.Datastore, datastore.Self):
			refusal = &types.InvalidDatastore{Name: path.Base(vm.Datastore)}
		default:
			vm.Host = inv.paths[candidate]
			return nil
		}
	}
	return refusal
}

// create adds the edited VM to the inventory, half made.
func (e *edit) create() (*machine, fault) {
	if refusal := e.checkSpace(); refusal != nil {
		return nil, refusal
	}
	e.vm.HalfMade = true
	if err := e.addVM(e.vm); err != nil {
		return nil, systemError(err)
	}
	m := e.byPath[e.vm.Path]
	return m, e.commit(m)
}

// finishClone waits as a clone does, and then gives a half-made VM its configuration.
func (s *Server) finishClone(m *machine, powerOn bool) fault {
	time.Sleep(cloneTime)
	s.mu.RLock()
	released := s.released
	s.mu.RUnlock()
	if released != nil {
		select {
		case <-released:
		case <-s.closed:
			return &types.RequestCanceled{}
		}
	}
	refusal := s.as(s.admin.User, func(c call) fault {
		if c.machine(m.Self) == nil {
			return &types.RequestCanceled{}
		}
		spec := m.spec
		spec.HalfMade = false
		return systemError(c.describe(m, spec))
	})
	if refusal != nil || !powerOn {
		return refusal
	}
	return s.powerOn(s.admin.User, m.Self)
}
