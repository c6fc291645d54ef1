package vcenter

import (
	"testing"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

func flatBacking(file, uuid string) *types.VirtualDiskFlatVer2BackingInfo {
	backing := &types.VirtualDiskFlatVer2BackingInfo{Uuid: uuid}
	backing.FileName = file
	return backing
}

func TestWhichDisksAreAVMsOwn(t *testing.T) {
	const file, uuid = "[fast] w-1/w-1.vmdk", "6000C290-0102-0304-0506-0708090a0b0c"
	w := &Writer{cluster: releasedCluster()}
	vm := &vmState{machine: &machine{VM: bootstrap.VM{InstanceUUID: releasedID, Mark: parseMark(releasedMark)}}}
	disk := func(key int32, backing types.BaseVirtualDeviceBackingInfo) *types.VirtualDisk {
		return &types.VirtualDisk{VirtualDevice: types.VirtualDevice{Key: key, Backing: backing}}
	}
	delta := flatBacking("[fast] w-1/w-1-000001.vmdk", "6000C291-0000-0000-0000-000000000000")
	delta.Parent = flatBacking(file, uuid)
	sparse := &types.VirtualDiskSeSparseBackingInfo{Parent: &types.VirtualDiskSeSparseBackingInfo{Uuid: uuid}}
	registered := disk(2000, flatBacking(file, uuid))
	registered.VDiskId = &types.ID{Id: "pv-1"}

	for name, c := range map[string]struct {
		disk *types.VirtualDisk
		own  bool
	}{
		"as it was made":                   {disk(2000, flatBacking(file, uuid)), true},
		"after a storage vMotion":          {disk(2000, flatBacking("[vsan] 4f3a/w-1_2.vmdk", uuid)), true},
		"under a snapshot":                 {disk(2000, delta), true},
		"under a snapshot on VMFS 6":       {disk(2000, sparse), true},
		"another in its slot and its file": {disk(2000, flatBacking(file, "6000C299-0000-0000-0000-000000000000")), false},
		"a sibling's, with the same UUID":  {disk(2001, flatBacking("[fast] w-2/w-2.vmdk", uuid)), false},
		"with no UUID":                     {disk(2000, flatBacking(file, "")), false},
		"made first-class":                 {registered, false},
		"a raw device":                     {disk(2000, &types.VirtualDiskRawDiskMappingVer1BackingInfo{Uuid: uuid}), false},
		"with no backing":                  {disk(2000, nil), false},
	} {
		if got := w.isOwnDisk(vm, c.disk); got != c.own {
			t.Errorf("a disk %s: own is %t, want %t", name, got, c.own)
		}
	}
}

func TestOnlyTheVMsOwnBootDiskIsGrown(t *testing.T) {
	const onSCSI, onNVMe = 2000, 32000
	vm := &vmState{machine: &machine{VM: bootstrap.VM{PVSCSI: true}}}
	for _, key := range []int32{onSCSI, onNVMe} {
		vm.devices = append(vm.devices, &types.VirtualDisk{VirtualDevice: types.VirtualDevice{Key: key}, CapacityInKB: 1 << 20})
	}
	spec, err := hardwareSpec(vm, &bootstrap.Mark{DiskMB: 2048, DiskKeys: []int32{onNVMe}})
	if err != nil || len(spec.DeviceChange) != 1 {
		t.Fatalf("got %d changes and %v, want one", len(spec.DeviceChange), err)
	}
	if key := spec.DeviceChange[0].GetVirtualDeviceConfigSpec().Device.GetVirtualDevice().Key; key != onNVMe {
		t.Errorf("the disk %d is grown, want %d", key, onNVMe)
	}
}
