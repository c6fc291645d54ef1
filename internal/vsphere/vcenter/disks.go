package vcenter

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	govmomi "github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// addDevices records the controller and the disks. It leaves out plain disks unless vmx, the VM's own file, was read.
func (m *machine) addDevices(devices []types.BaseVirtualDevice, vmx string) {
	var disks []*types.VirtualDisk
	for _, device := range devices {
		switch device := device.(type) {
		case *types.ParaVirtualSCSIController:
			m.PVSCSI = true
		case *types.VirtualDisk:
			disks = append(disks, device)
		}
	}
	slices.SortStableFunc(disks, func(a, b *types.VirtualDisk) int { return cmp.Compare(a.Key, b.Key) })
	for i, disk := range disks {
		var file string
		if backing, ok := disk.Backing.(types.BaseVirtualDeviceFileBackingInfo); ok {
			file = backing.GetVirtualDeviceFileBackingInfo().FileName
		}
		switch {
		case disk.VDiskId != nil:
			m.Disks = append(m.Disks, bootstrap.Disk{ID: disk.VDiskId.Id, File: file})
		case vmx != "" && file != "":
			// A boot disk is often imported into a folder of its own, and cannot be detached while the VM runs.
			m.PlainDisks = append(m.PlainDisks, bootstrap.PlainDisk{File: file, Own: i == 0 || madeFor(vmx, file)})
		}
	}
}

// diskSuffix is what vSphere adds to a VM's name for a further disk, and for a snapshot of one.
var diskSuffix = regexp.MustCompile(`^(_\d+)?(-\d{6})?\.vmdk$`)

// madeFor reports whether a disk's file is where vSphere puts a new disk of a VM: in the VM's
// folder or, on another datastore, under the VM's name. vSAN names folders by an id, so there only the file tells.
func madeFor(vmx, file string) bool {
	var home, disk govmomi.DatastorePath
	if !home.FromString(vmx) || !disk.FromString(file) {
		return false
	}
	if path.Dir(disk.Path) == path.Dir(home.Path) {
		return true
	}
	suffix, named := strings.CutPrefix(path.Base(disk.Path), strings.TrimSuffix(path.Base(home.Path), ".vmx"))
	return disk.Datastore != home.Datastore && named && diskSuffix.MatchString(suffix)
}
