package vcenter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// disks holds the boot disk first.
func (vm *vmState) disks() []*types.VirtualDisk { return disksAmong(vm.devices) }

func disksAmong(devices []types.BaseVirtualDevice) (disks []*types.VirtualDisk) {
	for _, device := range devices {
		if disk, ok := device.(*types.VirtualDisk); ok {
			disks = append(disks, disk)
		}
	}
	slices.SortStableFunc(disks, func(a, b *types.VirtualDisk) int { return cmp.Compare(a.Key, b.Key) })
	return disks
}

// isOwnDisk reports whether a disk is known to be one that the VM was made with.
func (w *Writer) isOwnDisk(vm *vmState, disk *types.VirtualDisk) bool {
	identities := diskIdentities(disk)
	switch {
	case disk.VDiskId != nil, len(identities) == 0:
		return false
	case !w.cluster.Made(&vm.VM): // it is only claimed, and nothing says how many disks it came with
		disks := vm.disks()
		return len(disks) > 0 && disk.Key == disks[0].Key && madeFor(vm.vmx, fileOf(disk))
	case len(vm.Mark.Disks) == 0:
		return slices.Contains(vm.Mark.DiskKeys, disk.Key) && madeFor(vm.vmx, fileOf(disk))
	}
	return slices.ContainsFunc(identities, func(identity string) bool { return slices.Contains(vm.Mark.Disks, identity) })
}

// diskIdentities names a disk by its device key and its UUID, both of which outlast a storage vMotion. The UUID alone would not do,
// since the clones of a template can share it. There is a name for the base disk, and then one for each snapshot's delta.
// A raw device, or a backing of another kind, has none.
func diskIdentities(disk *types.VirtualDisk) (identities []string) {
	add := func(uuid, file string) {
		uuid = strings.ToLower(strings.NewReplacer("-", "", " ", "").Replace(uuid))
		identities = slices.Insert(identities, 0, fmt.Sprintf("%d:%s", disk.Key, cmp.Or(uuid, file)))
	}
	switch backing := disk.Backing.(type) {
	case *types.VirtualDiskFlatVer2BackingInfo:
		for ; backing != nil; backing = backing.Parent {
			add(backing.Uuid, backing.FileName)
		}
	case *types.VirtualDiskSeSparseBackingInfo:
		for ; backing != nil; backing = backing.Parent {
			add(backing.Uuid, backing.FileName)
		}
	case *types.VirtualDiskSparseVer2BackingInfo:
		for ; backing != nil; backing = backing.Parent {
			add(backing.Uuid, backing.FileName)
		}
	}
	return identities
}

func (w *Writer) foreignAmong(vm *vmState, disks []*types.VirtualDisk) []*types.VirtualDisk {
	return lists.Filter(disks, func(disk *types.VirtualDisk) bool { return !w.isOwnDisk(vm, disk) })
}

func fileOf(disk *types.VirtualDisk) string {
	if backing, ok := disk.Backing.(types.BaseVirtualDeviceFileBackingInfo); ok {
		return backing.GetVirtualDeviceFileBackingInfo().FileName
	}
	return ""
}

func describeDisk(disk *types.VirtualDisk) bootstrap.Disk {
	described := bootstrap.Disk{File: fileOf(disk)}
	if disk.VDiskId != nil {
		described.ID = disk.VDiskId.Id
	}
	return described
}

func listFiles(disks []*types.VirtualDisk) string {
	name := func(disk *types.VirtualDisk) string { return cmp.Or(fileOf(disk), fmt.Sprint("device ", disk.Key)) }
	return strings.Join(lists.Map(disks, name), ", ")
}
