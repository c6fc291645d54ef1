package vcsim

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"github.com/vmware/govmomi/simulator"
)

// AddVM adds a VM.
func (s *Server) AddVM(vm VM) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.inventory.createDisks(vm.Disks); err != nil {
		return err
	}
	return s.inventory.addVM(vm)
}

// VM returns the description of the VM with that Path, with its UUID and host filled in.
func (s *Server) VM(path string) (vm VM, exists bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if m := s.inventory.byPath[path]; m != nil {
		return m.spec, true
	}
	return VM{}, false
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
	spec := m.spec
	spec.NICs, spec.Disks = slices.Clone(spec.NICs), slices.Clone(spec.Disks)
	change(&spec)
	if spec.Path != m.spec.Path || spec.VApp != m.spec.VApp {
		return fmt.Errorf("%s cannot be moved; delete it and add another", path)
	}
	if err := s.inventory.createDisks(spec.Disks); err != nil {
		return err
	}
	return s.inventory.describe(m, spec)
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
	s.inventory.removeVM(m)
	var errs []error
	for _, id := range m.spec.Disks {
		errs = append(errs, os.RemoveAll(s.inventory.diskFile(id)))
	}
	return errors.Join(errs...)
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

// AttachDisk attaches a first-class disk, which it creates if need be. A disk that another VM holds is refused.
func (s *Server) AttachDisk(path, id string) error {
	var holder string
	err := s.UpdateVM(path, func(vm *VM) {
		if holder = s.inventory.holderOf(id); holder == "" {
			vm.Disks = append(vm.Disks, id)
		}
	})
	if err == nil && holder != "" && holder != path {
		return fmt.Errorf("disk %s is attached to %s", id, holder)
	}
	return err
}

// DetachDisk detaches a first-class disk, if it is attached, and keeps its file.
func (s *Server) DetachDisk(path, id string) error {
	return s.UpdateVM(path, func(vm *VM) {
		vm.Disks = slices.DeleteFunc(vm.Disks, func(attached string) bool { return attached == id })
	})
}

// DiskFile is the file on this machine that stands for a disk, once it has been attached.
func (s *Server) DiskFile(id string) string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.inventory.diskFile(id)
}

func (inv *inventory) holderOf(disk string) string {
	for _, m := range inv.machines {
		if slices.Contains(m.spec.Disks, disk) {
			return m.spec.Path
		}
	}
	return ""
}

func (inv *inventory) diskFile(id string) string {
	return filepath.Join(inv.diskDir, url.PathEscape(id)+".vmdk")
}

func (inv *inventory) createDisks(ids []string) (err error) {
	if len(ids) > 0 && inv.diskDir == "" {
		if inv.diskDir, err = os.MkdirTemp("", "vcsim-disks-"); err != nil {
			return err
		}
	}
	for _, id := range ids {
		file, err := os.OpenFile(inv.diskFile(id), os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			return err
		}
		if err := file.Close(); err != nil {
			return err
		}
	}
	return nil
}
