package vcenter_test

import (
	"crypto/tls"
	"fmt"
	"strconv"
	"testing"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// This test uses govmomi's own simulator for what vcsim lacks: NSX segments, cores per socket, and snapshots.
func TestSegmentsSocketsAndSnapshots(t *testing.T) {
	ctx := t.Context()
	model := simulator.VPX()
	model.OpaqueNetwork, model.Autostart = 1, false
	check(t, model.Create())
	defer model.Remove()
	model.Service.TLS = &tls.Config{}
	server := model.Service.NewServer()
	defer server.Close()
	var cloneSpec types.VirtualMachineCloneSpec
	var backing types.BaseVirtualDeviceBackingInfo
	model.Map().Handler = func(_ *simulator.Context, method *simulator.Method) (mo.Reference, types.BaseMethodFault) {
		if request, ok := method.Body.(*types.CloneVM_Task); ok {
			cloneSpec = request.Spec
			changes := cloneSpec.Config.DeviceChange
			backing = changes[len(changes)-1].GetVirtualDeviceConfigSpec().Device.GetVirtualDevice().Backing // the simulator replaces it
		}
		return nil, nil
	}

	admin, err := govmomi.NewClient(ctx, server.URL, true)
	check(t, err)
	finder := find.NewFinder(admin.Client)
	done := func(task *object.Task, err error) {
		t.Helper()
		check(t, err)
		check(t, task.Wait(ctx))
	}
	objectAt := func(path string) vcenter.Object {
		t.Helper()
		found, err := finder.ManagedObjectList(ctx, path)
		check(t, err)
		return vcenter.Object{Path: path, Type: found[0].Object.Reference().Type, Ref: found[0].Object.Reference().Value}
	}
	template, err := finder.VirtualMachine(ctx, "/DC0/vm/DC0_H0_VM0")
	check(t, err)
	done(template.Reconfigure(ctx, types.VirtualMachineConfigSpec{NumCPUs: 4, NumCoresPerSocket: new(int32(4))}))

	port, _ := strconv.Atoi(server.URL.Port())
	cluster := plainCluster()
	cluster.Name, cluster.Pools[1].Machines = "prod", &bootstrap.Machines{}
	cluster.VCenters = []bootstrap.VCenter{{Server: server.URL.Hostname(), Port: port, Insecure: true, Folders: []string{"/DC0/vm"}}}
	access := vcenter.Access{Server: cluster.VCenters[0], Account: bootstrap.Account{User: "user", Password: "pass"}}
	writer, err := access.ConnectWriter(ctx, cluster, &change.Gate{})
	check(t, err)
	defer writer.Close()
	check(t, writer.Clone(ctx, vcenter.Order{
		Name: "w-1", Template: vcenter.Template{Ref: template.Reference().Value}, Host: objectAt("/DC0/host/DC0_C0/DC0_C0_H0"),
		Place:    vcenter.Place{ResourcePool: objectAt("/DC0/host/DC0_C0/Resources"), Datastore: objectAt("/DC0/datastore/LocalDS_0")},
		Networks: []vcenter.Network{{Object: objectAt("/DC0/network/DC0_NSX0")}},
		Mark: bootstrap.Mark{
			Version: 1, Cluster: "prod", Endpoint: "192.0.2.100:6443", InstanceUUID: newID, CPUs: 6, NICs: []bootstrap.MarkedNIC{{Network: "nsx"}},
		},
	}))
	config := cloneSpec.Config
	equal(t, "CPUs, and cores per socket", []int32{config.NumCPUs, *config.NumCoresPerSocket}, []int32{6, 1})
	segment, isSegment := backing.(*types.VirtualEthernetCardOpaqueNetworkBackingInfo)
	if !isSegment {
		t.Fatalf("the NIC's backing is a %T", backing)
	}
	equal(t, "the segment's type, and whether it has an id", fmt.Sprint(segment.OpaqueNetworkType, " ", segment.OpaqueNetworkId != ""),
		"nsx.LogicalSwitch true")
	check(t, writer.Configure(ctx, newID, guestKeys("w-1")))

	vm, err := finder.VirtualMachine(ctx, "/DC0/vm/w-1")
	check(t, err)
	done(vm.CreateSnapshot(ctx, "clean", "", false, false))
	devices, err := vm.Device(ctx)
	check(t, err)
	controller, err := devices.FindDiskController("scsi")
	check(t, err)
	disk := devices.CreateDisk(controller, *cloneSpec.Location.Datastore, "[LocalDS_0] data.vmdk")
	disk.CapacityInKB = 1024
	check(t, vm.AddDevice(ctx, disk))
	done(vm.CreateSnapshot(ctx, "with data", "", false, false))
	_, err = writer.DetachForeignDisks(ctx, newID)
	check(t, err)
	says(t, writer.Destroy(ctx, newID), `the snapshot "with data"`, "data.vmdk", "delete that snapshot")

	done(vm.RemoveSnapshot(ctx, "with data", false, nil))
	check(t, writer.Destroy(ctx, newID))
	_, err = finder.VirtualMachine(ctx, "/DC0/vm/w-1")
	says(t, err, "not found")
}
