package vcenter_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	vapi "github.com/vmware/govmomi/vapi/vcenter"
	"github.com/vmware/govmomi/vim25/types"
	"golang.org/x/sync/errgroup"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

// sources maps each kind of template to the call that makes a VM from it.
var sources = map[string]string{ubuntuTemplate: "CloneVM_Task", ovfItem: "RESTDeploy", vmTemplate: "RESTDeploy"}

func forEachSource(t *testing.T, test func(t *testing.T, f *factory, order vcenter.Order, method string)) {
	t.Parallel()
	for template, method := range sources {
		t.Run(template, func(t *testing.T) {
			t.Parallel()
			f := newFactory(t)
			test(t, f, f.order("w-1", newID, template), method)
		})
	}
}

func countOf(method string, methods []string) int {
	return len(lists.Filter(methods, func(m string) bool { return m == method }))
}

func TestAVMIsMadeAsOrderedAndStarts(t *testing.T) {
	forEachSource(t, func(t *testing.T, f *factory, order vcenter.Order, method string) {
		build := func() {
			ctx := t.Context()
			check(t, f.writer.Clone(ctx, order))
			check(t, f.writer.Configure(ctx, newID, guestKeys("w-1")))
			check(t, f.writer.PowerOn(ctx, newID))
			check(t, f.writer.AwaitGuest(ctx, newID))
			check(t, f.writer.TakeHostKey(ctx, newID))
		}
		want := []string{method, "UpgradeVM_Task", "ReconfigVM_Task", "PowerOnVM_Task", "ReconfigVM_Task"}
		if method == "RESTDeploy" {
			want = slices.Insert(want, 1, "ReconfigVM_Task")
		}
		equal(t, "writes", f.writes(build), want)
		equal(t, "writes of a second run", f.writes(build), nil)

		vm, mark := f.vm(w1), f.mark(w1)
		equal(t, "identity and place", []string{vm.InstanceUUID, vm.Hostname, vm.Host, vm.ResourcePool, vm.Datastore},
			[]string{newID, "w-1", east + "/esx-b", east + "/Resources/k8s", "fast"})
		equal(t, "sizes", []int64{int64(vm.CPUs), vm.MemoryMB, vm.DiskMB, int64(vm.Hardware)}, []int64{6, 16384, 81920, 15})
		equal(t, "no disk UUIDs, vApp options, the old boot controller", []bool{vm.NoDiskUUID, vm.VAppConfig, vm.NoPVSCSI},
			[]bool{false, false, true})
		equal(t, "buses of new controllers", vm.MorePVSCSI, []int32{1})
		equal(t, "networks", lists.Map(vm.NICs, func(nic vcsim.NIC) string { return nic.Network }), []string{"k8s", "storage"})
		equal(t, "the static address", vm.NICs[0].IPs, []string{"192.0.2.21/24"})
		equal(t, "settings", slices.Sorted(maps.Keys(vm.ExtraConfig)), []string{
			"guestinfo.kubeadm-vsphere.host-key", "guestinfo.metadata", "guestinfo.metadata.encoding",
			"guestinfo.userdata", "guestinfo.userdata.encoding", "kubeadm-vsphere.mark", "tools.syncTime",
		})
		equal(t, "own disks", len(mark.Disks), 2)
		equal(t, "the host key", mark.HostKey, vm.ExtraConfig["guestinfo.kubeadm-vsphere.host-key"])
		if mark.HostKey == publicKey {
			t.Error("the template's host key was taken")
		}
		equal(t, "unmarked", f.site().Unmarked, nil)
	})
}

func describeChange(change types.BaseVirtualDeviceConfigSpec) string {
	spec := change.GetVirtualDeviceConfigSpec()
	device := spec.Device.GetVirtualDevice()
	return fmt.Sprintf("%s%s %T %d %T", spec.Operation, spec.FileOperation, spec.Device, device.Key, device.Backing)
}

func settingsIn(spec *types.VirtualMachineConfigSpec) map[string]string {
	settings := map[string]string{}
	for _, option := range spec.ExtraConfig {
		value, _ := option.GetOptionValue().Value.(string)
		settings[option.GetOptionValue().Key] = value
	}
	return settings
}

func TestTheRequestOfAClone(t *testing.T) {
	t.Parallel()
	f := newFactory(t)
	f.clone("w-1", newID)
	request := lastRequest[*types.CloneVM_Task](f)
	location, config := request.Spec.Location, request.Spec.Config

	equal(t, "objects", lists.Map([]types.ManagedObjectReference{
		request.This, request.Folder, *location.Folder, *location.Pool, *location.Host, *location.Datastore,
		location.Disk[0].Datastore, location.Disk[1].Datastore,
	}, f.PathOf), []string{
		ubuntuTemplate, prod, prod, east + "/Resources/k8s", east + "/esx-b", "/dc1/datastore/fast", "/dc1/datastore/fast", "/dc1/datastore/fast",
	})
	equal(t, "texts", []string{request.Name, config.InstanceUuid, config.Uuid, location.DiskMoveType},
		[]string{"w-1", newID, "", "moveAllDiskBackingsAndDisallowSharing"})
	equal(t, "on, template, linked, customized, disk UUIDs, vApp options removed", []bool{
		request.Spec.PowerOn, request.Spec.Template, request.Spec.Snapshot != nil, request.Spec.Customization != nil,
		*config.Flags.DiskUuidEnabled, *config.VAppConfigRemoved,
	}, []bool{false, false, false, false, true, true})
	equal(t, "devices", lists.Map(config.DeviceChange, describeChange), []string{
		"edit *types.VirtualDisk 2000 *types.VirtualDiskFlatVer2BackingInfo",
		"add *types.ParaVirtualSCSIController -201 <nil>",
		"remove *types.VirtualVmxnet3 4000 *types.VirtualEthernetCardNetworkBackingInfo",
		"add *types.VirtualVmxnet3 -100 *types.VirtualEthernetCardDistributedVirtualPortBackingInfo",
		"add *types.VirtualVmxnet3 -101 *types.VirtualEthernetCardNetworkBackingInfo",
	})
	disk := config.DeviceChange[0].GetVirtualDeviceConfigSpec().Device.(*types.VirtualDisk)
	equal(t, "the disk's sizes", []int64{disk.CapacityInKB, disk.CapacityInBytes}, []int64{80 << 20, 80 << 30})
	equal(t, "settings", settingsIn(config), map[string]string{
		"guestinfo.userdata": "", "GuestInfo.vendordata": "", "guestinfo.kubeadm-vsphere.host-key": "",
		"kubeadm-vsphere.mark": `{"version":1,"cluster":"prod","endpoint":"192.0.2.100:6443","instanceUUID":"` + newID + `",` +
			`"template":"/dc1/vm/templates/ubuntu","cpus":6,"memoryMB":16384,"diskMB":81920,` +
			`"placement":{"cluster":"/dc1/host/east","datastore":"fast","resourcePool":"k8s"},` +
			`"nics":[{"network":"k8s","address":"192.0.2.21/24"},{"network":"storage"}],"diskKeys":[2000,2001]}`,
	})
}

func TestATemplateThatHasItAllIsChangedNoFurther(t *testing.T) {
	t.Parallel()
	f := newFactory(t, func(c *vcsim.Config) { c.VMs[0] = vcsim.VM{Path: ubuntuTemplate, Template: true} })
	order := f.order("w-1", newID, ubuntuTemplate)
	order.Mark.CPUs, order.Mark.MemoryMB, order.Mark.DiskMB = 0, 0, 0
	equal(t, "writes", f.writes(func() {
		check(t, f.writer.Clone(t.Context(), order))
		check(t, f.writer.Configure(t.Context(), newID, guestKeys("w-1")))
	}), []string{"CloneVM_Task", "ReconfigVM_Task"})
	equal(t, "changes of devices, which are the NICs'", len(lastRequest[*types.CloneVM_Task](f).Spec.Config.DeviceChange), 3)
	vm := f.vm(w1)
	equal(t, "sizes", []int64{int64(vm.CPUs), vm.MemoryMB, vm.DiskMB, int64(vm.Hardware)}, []int64{4, 8192, 20480, 19})
}

func TestTheRequestsOfDeployments(t *testing.T) {
	t.Parallel()
	f := newFactory(t)
	ovf, vmtx := f.order("w-1", newID, ovfItem), f.order("w-2", secondID, vmTemplate)
	check(t, f.writer.Clone(t.Context(), ovf))
	check(t, f.writer.Clone(t.Context(), vmtx))
	pool, host, datastore := ovf.Place.ResourcePool.Ref, ovf.Host.Ref, ovf.Place.Datastore.Ref

	deploy := lastRequest[*vapi.Deploy](f)
	equal(t, "the OVF package's", *deploy, vapi.Deploy{
		Target: vapi.Target{ResourcePoolID: pool, HostID: host, FolderID: deploy.FolderID},
		DeploymentSpec: vapi.DeploymentSpec{
			Name: "w-1", AcceptAllEULA: true, DefaultDatastoreID: datastore,
			Annotation:      "kubeadm-vsphere claim v1: w-1 of the cluster prod at 192.0.2.100:6443, instance UUID " + newID,
			NetworkMappings: []vapi.NetworkMapping{{Key: "VM Network", Value: ovf.Networks[0].Ref}},
		},
	})
	equal(t, "the VM template's", *lastRequest[*vapi.DeployTemplate](f), vapi.DeployTemplate{
		Name: "w-2", Description: "kubeadm-vsphere claim v1: w-2 of the cluster prod at 192.0.2.100:6443, instance UUID " + secondID,
		DiskStorage: &vapi.DiskStorage{Datastore: datastore}, VMHomeStorage: &vapi.DiskStorage{Datastore: datastore},
		Placement: &vapi.Placement{ResourcePool: pool, Host: host, Folder: deploy.FolderID},
	})
	equal(t, "the folder", f.PathOf(types.ManagedObjectReference{Type: "Folder", Value: deploy.FolderID}), prod)
}

func TestALostReplyEndsWithOneVMAndOneRequest(t *testing.T) {
	forEachSource(t, func(t *testing.T, f *factory, order vcenter.Order, method string) {
		f.Inject(vcsim.Faults{Method: method, Dropped: 1})
		writes := f.writes(func() { check(t, f.writer.Clone(t.Context(), order)) })
		equal(t, "requests", countOf(method, writes), 1)
		equal(t, "VMs", f.inFolder(), []string{w1})
		equal(t, "its identity", []string{f.vm(w1).InstanceUUID, f.mark(w1).InstanceUUID}, []string{newID, newID})
	})
}

func TestARequestThatNeverArrivedIsSentAgainOnlyAfterALook(t *testing.T) {
	forEachSource(t, func(t *testing.T, f *factory, order vcenter.Order, method string) {
		var calls []string
		f.Inject(vcsim.Faults{Method: method, Unavailable: 1, Before: func(call string) {
			if call == method || call == "FindAllByUuid" {
				calls = append(calls, call)
			}
		}})
		check(t, f.writer.Clone(t.Context(), order))
		equal(t, "the first calls", slices.Compact(calls)[:4], []string{"FindAllByUuid", method, "FindAllByUuid", method})
		equal(t, "VMs", f.inFolder(), []string{w1})
	})
}

func TestARerunWaitsForTheCloneOfAKilledRun(t *testing.T) {
	forEachSource(t, func(t *testing.T, f *factory, order vcenter.Order, method string) {
		release := f.HoldClones()
		defer release()
		ctx, kill := context.WithCancel(t.Context())
		defer kill()
		result := make(chan error, 1)
		go func() { result <- f.writer.Clone(ctx, order) }()
		f.await("the VM shows up", func() bool { return len(f.inFolder()) == 1 })
		kill()
		if err := <-result; err == nil {
			t.Fatal("the killed run has succeeded")
		}

		rerun := f.connect()
		awaited := map[string]string{"CloneVM_Task": "on ubuntu) is still running", "RESTDeploy": "is still being made"}[method]
		f.timesOut(func(ctx context.Context) error { return rerun.Clone(ctx, order) }, awaited, "the next run waits for it")
		go func() { result <- rerun.Clone(t.Context(), order) }()
		time.AfterFunc(300*time.Millisecond, release)
		check(t, <-result)
		equal(t, "requests", countOf(method, lists.Map(f.Writes(), func(w vcsim.Write) string { return w.Method })), 1)
		equal(t, "VMs", f.inFolder(), []string{w1})
		equal(t, "its mark", f.mark(w1).InstanceUUID, newID)
	})
}

func TestClonesRunSideBySide(t *testing.T) {
	forEachSource(t, func(t *testing.T, f *factory, order vcenter.Order, _ string) {
		release := f.HoldClones()
		defer release()
		var group errgroup.Group
		for i, id := range []string{newID, secondID, thirdID} {
			own := order
			own.Name, own.Mark.InstanceUUID = fmt.Sprint("w-", i+1), id
			group.Go(func() error { return f.writer.Clone(t.Context(), own) })
			f.await(own.Name+" is begun while the others are held", func() bool { return len(f.inFolder()) == i+1 })
		}
		release()
		check(t, group.Wait())
		equal(t, "the last one's mark", f.mark(prod+"/w-3").InstanceUUID, thirdID)
	})
}

func TestAStrangersVMOfThatNameIsLeftAlone(t *testing.T) {
	forEachSource(t, func(t *testing.T, f *factory, order vcenter.Order, _ string) {
		claimOfAnother := "kubeadm-vsphere claim v1: w-2 of the cluster prod at 192.0.2.100:6443, instance UUID " + newID
		check(t, f.AddVM(vcsim.VM{Path: w1, PoweredOff: true, Annotation: claimOfAnother}))
		refusedAsNotOurs(t, "Clone", f.writer.Clone(t.Context(), order))
		equal(t, "unmarked", f.site().Unmarked, nil)
		equal(t, "writes", len(f.Writes()), 0)
	})
}

// killAfterDeployment leaves a VM that is claimed and has no mark.
func killAfterDeployment(f *factory, order vcenter.Order) {
	steps := 0
	f.gate.Before = func(string) error {
		steps++
		if steps > 1 {
			return errors.New("killed")
		}
		return nil
	}
	says(f.t, f.writer.Clone(f.t.Context(), order), "killed")
	f.gate.Before = nil
	equal(f.t, "unmarked", f.site().Unmarked, map[string]string{"w-1": newID})
}

func TestADeployedVMWithoutItsMarkIsFinished(t *testing.T) {
	t.Parallel()
	f := newFactory(t)
	order := f.order("w-1", newID, ovfItem)
	killAfterDeployment(f, order)
	says(t, f.writer.PowerOn(t.Context(), newID), "has no mark yet")

	equal(t, "writes", f.writes(func() { check(t, f.connect().Clone(t.Context(), order)) }), []string{"ReconfigVM_Task"})
	equal(t, "its identity", f.vm(w1).InstanceUUID, newID)
	equal(t, "the disks that are surely its own", f.mark(w1).DiskKeys, []int32{2000})
}

func TestADeployedVMWithoutItsMarkCanBeDestroyed(t *testing.T) {
	t.Parallel()
	f := newFactory(t)
	killAfterDeployment(f, f.order("w-1", newID, vmTemplate))
	says(t, f.writer.Destroy(t.Context(), newID), "w-1_1.vmdk")
	detached, err := f.writer.DetachForeignDisks(t.Context(), newID)
	check(t, err)
	equal(t, "detached", detached, []bootstrap.Disk{{File: "[fast] w-1/w-1_1.vmdk"}})
	check(t, f.writer.Destroy(t.Context(), newID))
	equal(t, "VMs", f.inFolder(), nil)
}

func TestACopyUnderTheSameNameIsNotClaimed(t *testing.T) {
	t.Parallel()
	for name, copied := range map[string]func(*vcsim.VM){
		"a clone":                          func(vm *vcsim.VM) { vm.InstanceUUID = secondID },
		"an OVF export, which has no mark": func(vm *vcsim.VM) { vm.InstanceUUID, vm.ExtraConfig = secondID, nil },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFactory(t)
			order := f.order("w-1", newID, ovfItem)
			check(t, f.writer.Clone(t.Context(), order))
			equal(t, "notes", f.vm(w1).Annotation, "Made by kubeadm-vsphere for the cluster prod.")
			check(t, f.UpdateVM(w1, copied))
			equal(t, "unmarked", f.site().Unmarked, nil)
			refusedAsNotOurs(t, "Clone", f.writer.Clone(t.Context(), order))
			refusedAsNotOurs(t, "Destroy", f.writer.Destroy(t.Context(), secondID))
			check(t, f.writer.Destroy(t.Context(), newID))
			equal(t, "VMs", f.inFolder(), []string{w1})
		})
	}
}

func TestAClaimThatAMarkedVMHasInheritedIsVoid(t *testing.T) {
	t.Parallel()
	f := newFactory(t, func(c *vcsim.Config) {
		c.VMs[0].Annotation = "kubeadm-vsphere claim v1: w-1 of the cluster prod at 192.0.2.100:6443, instance UUID " + secondID
	})
	f.clone("w-1", newID)
	equal(t, "unmarked", f.site().Unmarked, nil)
}

func TestAPrivilegeThatACloneTakesIsMissedBeforehand(t *testing.T) {
	t.Parallel()
	for privilege, template := range map[string]string{
		"VApp.ApplicationConfig": ubuntuTemplate, "VirtualMachine.Config.EditDevice": ubuntuTemplate, "VirtualMachine.Config.Annotation": ovfItem,
	} {
		t.Run(privilege, func(t *testing.T) {
			t.Parallel()
			f := newFactory(t, denying(prod, privilege))
			f.cluster.Pools[1].Machines.Disk = "80Gi"
			says(t, f.writer.Clone(t.Context(), f.order("w-1", newID, template)), "lacks the privilege "+privilege)
			equal(t, "missing", f.site().Missing[vcenter.ToCreate], []bootstrap.MissingPrivileges{{Object: prod, Privileges: []string{privilege}}})
		})
	}
}

func TestAFailedCloneNamesCauseAndFix(t *testing.T) {
	t.Parallel()
	const assign, deploy = "Network.Assign", "VApp.Import"
	for name, c := range map[string]struct {
		edit     func(*vcsim.Config)
		template string
		want     []string
		writes   int
	}{
		"privilege":         {denying("/dc1/network/k8s", assign), ubuntuTemplate, []string{"lacks the privilege " + assign, "--print-roles"}, 1},
		"library privilege": {denying(east, deploy), ovfItem, []string{"deploy w-1 from library:images/ova", "--print-roles"}, 1},
		"space":             {func(c *vcsim.Config) { c.Datastores[0].FreeMB = 100 }, ubuntuTemplate, []string{"NoDiskSpace", "free space"}, 1},
		"running source":    {func(c *vcsim.Config) { c.VMs[0].Template = false }, ubuntuTemplate, []string{"that is off can be cloned"}, 0},
		"no folder":         {func(c *vcsim.Config) { c.Folders = nil }, ubuntuTemplate, []string{prod + " is no VM folder"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFactory(t, c.edit)
			says(t, f.writer.Clone(t.Context(), f.order("w-1", newID, c.template)), c.want...)
			equal(t, "writes", len(f.Writes()), c.writes)
			equal(t, "VMs", f.inFolder(), nil)
		})
	}
}

func TestAnOrderWithAnotherClustersMarkIsRefused(t *testing.T) {
	t.Parallel()
	f := newFactory(t)
	order := f.order("w-1", newID, ubuntuTemplate)
	order.Mark.Cluster = "test"
	says(t, f.writer.Clone(t.Context(), order), "no mark of a new VM of the cluster prod")
	equal(t, "writes", len(f.Writes()), 0)
}
