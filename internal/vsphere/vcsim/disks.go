package vcsim

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/vmware/govmomi/vim25/types"
)

// Disk is a first-class disk.
type Disk struct {
	ID string
	// Datastore is a path such as /dc1/datastore/shared.
	Datastore string
	SizeMB    int64
}

// defaultDiskMB is the size of a disk that comes into being because a VM names it.
const defaultDiskMB = 1024

// UUID is the disk's identity in a guest.
func (d Disk) UUID() string { return diskUUID(d.ID) }

func diskUUID(seed string) string { return "6000C29" + uuidFrom(0, seed)[7:] }

// Backing is the disk's file, as vCenter names it.
func (d Disk) Backing() string { return "[" + path.Base(d.Datastore) + "] fcd/" + d.ID + ".vmdk" }

func (d Disk) device(unit int) *types.VirtualDisk {
	device := plainDisk(unit, d.Backing(), d.UUID(), d.SizeMB)
	device.VDiskId = &types.ID{Id: d.ID}
	return device
}

// HasFile says whether the file of a plain disk exists, attached or not.
func (s *Server) HasFile(file string) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	_, known := s.inventory.files[file]
	return known || slices.ContainsFunc(s.inventory.machines, func(m *machine) bool {
		return file == m.spec.bootDisk() || slices.Contains(m.spec.PlainDisks, file)
	})
}

func (inv *inventory) fileMB(file string) int64 { return cmp.Or(inv.files[file], defaultDiskMB) }

// Disk returns a first-class disk.
func (s *Server) Disk(id string) (disk Disk, exists bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	disk, exists = s.inventory.disks[id]
	return disk, exists
}

// DiskHolder returns the path of the VM that a disk is attached to, or nothing.
func (s *Server) DiskHolder(id string) string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.inventory.holderOf(id)
}

// PutDisk creates a disk, or changes the one with that id.
func (s *Server) PutDisk(disk Disk) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.inventory.putDisk(disk); err != nil {
		return err
	}
	if m := s.inventory.byPath[s.inventory.holderOf(disk.ID)]; m != nil {
		return s.inventory.describe(m, m.spec)
	}
	return nil
}

// DeleteDisk destroys a disk. One that is attached is refused.
func (s *Server) DeleteDisk(id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if holder := s.inventory.holderOf(id); holder != "" {
		return fmt.Errorf("disk %s is attached to %s", id, holder)
	}
	return s.inventory.removeDisk(id)
}

// AttachDisk attaches a first-class disk, which it creates if need be. A disk that another VM holds is refused.
func (s *Server) AttachDisk(path, id string) error {
	var holder string
	err := s.UpdateVM(path, func(vm *VM) {
		holder = s.inventory.holderOf(id)
		if holder == "" {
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

// DiskFile is the file on this machine that stands for a disk, once the disk has been made.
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

// ensureDisks creates the disks that a VM names and that do not exist.
func (inv *inventory) ensureDisks(vm VM) error {
	for _, id := range vm.Disks {
		if _, exists := inv.disks[id]; exists {
			continue
		}
		if err := inv.putDisk(Disk{ID: id, Datastore: vm.datacenter() + "/datastore/shared", SizeMB: defaultDiskMB}); err != nil {
			return err
		}
	}
	return nil
}

func (inv *inventory) putDisk(disk Disk) error {
	if inv.diskDir == "" {
		dir, err := os.MkdirTemp("", "vcsim-disks-")
		if err != nil {
			return err
		}
		inv.diskDir = dir
	}
	file, err := os.OpenFile(inv.diskFile(disk.ID), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	inv.disks[disk.ID] = disk
	return file.Close()
}

func (inv *inventory) removeDisk(id string) error {
	if _, exists := inv.disks[id]; !exists {
		return nil
	}
	delete(inv.disks, id)
	return os.RemoveAll(inv.diskFile(id))
}
