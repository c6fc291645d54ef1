package vcsim

import (
	"errors"
	"fmt"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"
)

// AddVM adds a VM.
func (s *Server) AddVM(vm VM) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.inventory.ensureDisks(vm); err != nil {
		return err
	}
	return s.inventory.addVM(vm)
}

// VM returns the description of the VM with that Path, with its UUIDs, sizes and host filled in.
func (s *Server) VM(path string) (vm VM, exists bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if m := s.inventory.byPath[path]; m != nil {
		return m.spec, true
	}
	return VM{}, false
}

// VMs returns the descriptions of all VMs, the oldest first.
func (s *Server) VMs() []VM {
	s.mu.RLock()
	defer s.mu.RUnlock()
	vms := make([]VM, len(s.inventory.machines))
	for i, m := range s.inventory.machines {
		vms[i] = m.spec
	}
	return vms
}

// PathOf returns the path by which Config and this server's methods know an object, or nothing if there is none.
func (s *Server) PathOf(object types.ManagedObjectReference) string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	// The path of a VM in a vApp leaves the vApp out.
	if m := s.inventory.machine(object); m != nil {
		return m.spec.Path
	}
	return s.inventory.paths[key(object)]
}

// UUID returns a VM's BIOS UUID, or nothing if there is no such VM.
func (s *Server) UUID(path string) string {
	vm, _ := s.VM(path)
	return vm.UUID
}

// UpdateVM changes anything about a VM but its Path and VApp. A new Host is a vMotion.
func (s *Server) UpdateVM(path string, change func(*VM)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.inventory.byPath[path]
	if m == nil {
		return fmt.Errorf("no VM %s", path)
	}
	spec := m.spec.copy()
	change(&spec)
	if spec.UUID != m.spec.UUID && spec.InstanceUUID == m.spec.InstanceUUID {
		spec.InstanceUUID = "" // it stands for another VM now
	}
	if spec.Path != m.spec.Path || spec.VApp != m.spec.VApp {
		return fmt.Errorf("%s cannot be moved; delete it and add another", path)
	}
	if err := s.inventory.ensureDisks(spec); err != nil {
		return err
	}
	if err := s.inventory.describe(m, spec); err != nil {
		return err
	}
	s.inventory.listOnHost(m)
	return nil
}

// PowerOff turns a VM off, which clears what VMware Tools reported.
func (s *Server) PowerOff(path string) error {
	return s.UpdateVM(path, func(vm *VM) { vm.PoweredOff = true })
}

// PowerOn turns a VM on.
func (s *Server) PowerOn(path string) error {
	return s.UpdateVM(path, func(vm *VM) { vm.PoweredOff, vm.Suspended = false, false })
}

// DeleteVM destroys a VM and, as vCenter does, the disks attached to it.
func (s *Server) DeleteVM(path string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.inventory.byPath[path]
	if m == nil {
		return fmt.Errorf("no VM %s", path)
	}
	return s.inventory.destroy(m)
}

// SetHostConnected cuts a host off from vCenter, or brings it back. Its VMs keep their last known state.
func (s *Server) SetHostConnected(path string, connected bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	host, ok := s.inventory.objects[path].(*simulator.HostSystem)
	if !ok {
		return fmt.Errorf("no host %s", path)
	}
	host.Runtime.ConnectionState = hostState(connected)
	var errs []error
	for _, m := range s.inventory.machines {
		if m.spec.Host == path {
			errs = append(errs, s.inventory.describe(m, m.spec))
		}
	}
	return errors.Join(errs...)
}

// HostConnected says whether there is such a host and vCenter reaches it.
func (s *Server) HostConnected(path string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	host, ok := s.inventory.objects[path].(*simulator.HostSystem)
	return ok && host.Runtime.ConnectionState == types.HostSystemConnectionStateConnected
}
