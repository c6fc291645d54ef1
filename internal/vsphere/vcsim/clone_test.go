package vcsim_test

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

const (
	template     = "/dc1/vm/templates/debian"
	compute      = "/dc1/host/compute"
	instanceUUID = "50000000-1111-2222-3333-444444444444"
)

// site is a simulator with a template, and a client of it.
type site struct {
	*vcsim.Server
	t      *testing.T
	client *govmomi.Client
}

func newSite(t *testing.T, change func(*vcsim.Config)) site {
	config := vcsim.Config{
		VMs: []vcsim.VM{{
			Path: template, Host: esx1, Template: true, Hardware: 13, DiskMB: 10240, NoDiskUUID: true, NoPVSCSI: true, VAppConfig: true,
			Annotation: "built in May", ExtraConfig: map[string]string{"inherited": "yes"},
		}},
		Folders:    []string{"/dc1/vm/k8s"},
		Hosts:      []vcsim.Host{{Path: esx1}, {Path: compute + "/small", Datastores: []string{"shared"}}},
		Clusters:   []vcsim.Cluster{{Path: compute, ResourcePools: []string{"k8s"}}},
		Datastores: []vcsim.Datastore{{Path: "/dc1/datastore/fast", FreeMB: 30720}},
		Networks:   []vcsim.Network{{Path: "/dc1/network/k8s", Distributed: true, Hosts: []string{esx1}}},
		Guests:     vcsim.CloudInitStandIn,
	}
	if change != nil {
		change(&config)
	}
	sim := vcsim.Run(t, config)
	return site{sim, t, connect(t, sim)}
}

func (s site) ref(path string) *types.ManagedObjectReference { return new(lookUp(s.t, s.client, path)) }

func (s site) vm(path string) *object.VirtualMachine {
	return object.NewVirtualMachine(s.client.Client, *s.ref(path))
}

func (s site) config(path string) *types.VirtualMachineConfigInfo {
	return read[mo.VirtualMachine](s.t, s.client, path, "config").Config
}

func (s site) devices(path string) object.VirtualDeviceList { return s.config(path).Hardware.Device }

func (s site) wait(task *object.Task, err error) error {
	if err != nil {
		return err
	}
	return task.Wait(s.t.Context())
}

func (s site) refused(what string, err error, want types.BaseMethodFault) {
	s.t.Helper()
	if !fault.Is(err, want) {
		s.t.Errorf("%s: %v, want %T", what, err, want)
	}
}

func (s site) spec() types.VirtualMachineCloneSpec {
	return types.VirtualMachineCloneSpec{
		Location: types.VirtualMachineRelocateSpec{
			Pool: s.ref(compute + "/Resources/k8s"), Host: s.ref(esx1), Datastore: s.ref("/dc1/datastore/fast"),
		},
		Config: &types.VirtualMachineConfigSpec{},
	}
}

func (s site) clone(name string, spec types.VirtualMachineCloneSpec) (*object.Task, error) {
	return s.vm(template).Clone(s.t.Context(), object.NewFolder(s.client.Client, *s.ref("/dc1/vm/k8s")), name, spec)
}

func (s site) reconfigure(path string, spec types.VirtualMachineConfigSpec) error {
	return s.wait(s.vm(path).Reconfigure(s.t.Context(), spec))
}

func changeOf(operation types.VirtualDeviceConfigSpecOperation, device types.BaseVirtualDevice) *types.VirtualDeviceConfigSpec {
	return &types.VirtualDeviceConfigSpec{Operation: operation, Device: device}
}

func (s site) resize(path string, sizeMB int64) types.BaseVirtualDeviceConfigSpec {
	disk := s.devices(path).FindByKey(2000).(*types.VirtualDisk)
	disk.CapacityInKB, disk.CapacityInBytes = sizeMB<<10, sizeMB<<20
	return changeOf("edit", disk)
}

func (s site) addNIC() types.BaseVirtualDeviceConfigSpec {
	backing := must(object.NewDistributedVirtualPortgroup(s.client.Client, *s.ref("/dc1/network/k8s")).EthernetCardBackingInfo(s.t.Context()))
	return changeOf("add", must(object.EthernetCardTypes().CreateEthernetCard("vmxnet3", backing)))
}

func (s site) freeMB() int64 {
	return read[mo.Datastore](s.t, s.client, "/dc1/datastore/fast", "summary").Summary.FreeSpace >> 20
}

func settings(pairs ...string) (options []types.BaseOptionValue) {
	for pair := range slices.Chunk(pairs, 2) {
		options = append(options, &types.OptionValue{Key: pair[0], Value: pair[1]})
	}
	return options
}

func TestACloneFollowsItsSpec(t *testing.T) {
	s := newSite(t, nil)
	controller := &types.ParaVirtualSCSIController{VirtualSCSIController: types.VirtualSCSIController{SharedBus: "noSharing"}}
	controller.Key, controller.BusNumber = -100, 1
	spec := s.spec()
	spec.Config = &types.VirtualMachineConfigSpec{
		InstanceUuid: instanceUUID, NumCPUs: 2, MemoryMB: 4096, Annotation: "ours", VAppConfigRemoved: new(true), Version: "vmx-19",
		Flags: &types.VirtualMachineFlagInfo{DiskUuidEnabled: new(true)}, ExtraConfig: settings("mark", "1"),
		DeviceChange: []types.BaseVirtualDeviceConfigSpec{
			s.resize(template, 20480), changeOf("remove", s.devices(template).FindByKey(4000)), s.addNIC(), changeOf("add", controller),
		},
	}
	result := must(must(s.clone("w-1", spec)).WaitForResult(t.Context())).Result

	config := s.config(w1)
	if config.InstanceUuid != instanceUUID || config.Hardware.NumCPU != 2 || config.Hardware.MemoryMB != 4096 || config.Annotation != "ours" ||
		config.VAppConfig != nil || !*config.Flags.DiskUuidEnabled || config.Template || len(config.ExtraConfig) != 2 {
		t.Errorf("the clone has %+v", config)
	}
	if config.Version != "vmx-13" {
		t.Errorf("version %s, want the template's until an upgrade", config.Version)
	}
	vm, _ := s.VM(w1)
	if len(vm.NICs) != 1 || vm.NICs[0].Network != "k8s" || vm.DiskMB != 20480 || !vm.PoweredOff || vm.Host != esx1 ||
		config.Files.VmPathName != "[fast] w-1/w-1.vmx" || s.devices(w1).FindByKey(1001) == nil || s.freeMB() != 10240 {
		t.Errorf("the clone is %+v, and %d MiB are free", vm, s.freeMB())
	}
	found := must(object.NewSearchIndex(s.client.Client).FindByUuid(t.Context(), nil, instanceUUID, true, new(true)))
	if found == nil || found.Reference() != *s.ref(w1) || result != *s.ref(w1) {
		t.Errorf("the search found %v and the task %v, want %v", found, result, s.ref(w1))
	}
	if writes := s.Writes(); len(writes) != 1 || writes[0].User != vcsim.User || writes[0].Request.(*types.CloneVM_Task).Name != "w-1" {
		t.Errorf("writes %+v, want the clone alone", writes)
	}
}

func TestACloneInheritsSettingsAndNoIdentity(t *testing.T) {
	s := newSite(t, nil)
	seen := map[string]bool{}
	note := func(path string) {
		config, devices := s.config(path), s.devices(path)
		disk := devices.FindByKey(2000).GetVirtualDevice().Backing.(*types.VirtualDiskFlatVer2BackingInfo)
		for _, id := range []string{config.Uuid, config.InstanceUuid, disk.Uuid, devices.PrimaryMacAddress()} {
			if seen[id] || id == "" {
				t.Errorf("%s has the id %q, which is not new", path, id)
			}
			seen[id] = true
		}
	}
	note(template)
	for range 2 {
		check(t, s.wait(s.clone("w-1", s.spec())))
		note(w1)
		if vm, _ := s.VM(w1); vm.Annotation != "built in May" || !vm.VAppConfig || vm.ExtraConfig["inherited"] != "yes" {
			t.Errorf("the clone is %+v", vm)
		}
		check(t, s.wait(s.vm(w1).Destroy(t.Context())))
	}
	if free := s.freeMB(); free != 30720 {
		t.Errorf("%d MiB are free, want all 30720 again", free)
	}
}

func TestAHeldCloneIsHalfMadeAlsoWhenItsReplyIsLost(t *testing.T) {
	s := newSite(t, nil)
	release := s.HoldClones()
	s.Inject(vcsim.Faults{Method: "CloneVM_Task", Dropped: 1})
	spec := s.spec()
	spec.Config.InstanceUuid = instanceUUID
	if _, err := s.clone("w-1", spec); err == nil {
		t.Fatal("the reply arrived")
	}

	recent := read[mo.VirtualMachine](t, s.client, template, "recentTask").RecentTask
	var task mo.Task
	check(t, s.client.RetrieveOne(t.Context(), recent[0], []string{"info"}, &task))
	if task.Info.State != "running" || task.Info.DescriptionId != "VirtualMachine.clone" {
		t.Errorf("the template's task is %+v", task.Info)
	}
	s.refused("a second clone", s.wait(s.clone("w-1", spec)), &types.DuplicateName{})
	s.refused("a destroy", s.wait(s.vm(w1).Destroy(t.Context())), &types.InvalidState{})
	found := must(object.NewSearchIndex(s.client.Client).FindAllByUuid(t.Context(), nil, instanceUUID, true, new(true)))
	if config := s.config(w1); config != nil || len(found) != 0 {
		t.Errorf("it has the configuration %+v, and a search finds %v", config, found)
	}

	release()
	check(t, object.NewTask(s.client.Client, task.Self).Wait(t.Context()))
	if got := s.config(w1).InstanceUuid; got != instanceUUID {
		t.Errorf("instance UUID %s", got)
	}
}

func TestRefusesAWrongClone(t *testing.T) {
	s := newSite(t, nil)
	small := s.ref(compute + "/small")
	type spec = types.VirtualMachineCloneSpec
	device := func(change types.BaseVirtualDeviceConfigSpec) func(*spec) {
		return func(c *spec) { c.Config.DeviceChange = append(c.Config.DeviceChange, change) }
	}
	for name, test := range map[string]struct {
		change func(*spec)
		want   types.BaseMethodFault
	}{
		"no host without DRS":    {func(c *spec) { c.Location.Host = nil }, &types.InvalidArgument{}},
		"no pool":                {func(c *spec) { c.Location.Pool = nil }, &types.InvalidArgument{}},
		"odd memory":             {func(c *spec) { c.Config.MemoryMB = 1001 }, &types.InvalidArgument{}},
		"an unmounted datastore": {func(c *spec) { c.Location.Host = small }, &types.InvalidDatastore{}},
		"a smaller disk":         {device(s.resize(template, 1024)), &types.InvalidDeviceSpec{}},
		"too large a disk":       {device(s.resize(template, 40960)), &types.NoDiskSpace{}},
		"no controller":          {device(changeOf("remove", s.devices(template).FindByKey(1000))), &types.InvalidDeviceSpec{}},
		"a network that the host lacks": {func(c *spec) {
			c.Location.Host, c.Location.Datastore = small, nil
			device(s.addNIC())(c)
		}, &types.InvalidDeviceSpec{}},
	} {
		wrong := s.spec()
		test.change(&wrong)
		s.refused(name, s.wait(s.clone("w-1", wrong)), test.want)
	}
	if vms := s.VMs(); len(vms) != 1 || s.freeMB() != 30720 {
		t.Errorf("left behind: %+v", vms)
	}
}

func TestDRSChoosesAHostThatMountsTheDatastore(t *testing.T) {
	s := newSite(t, func(c *vcsim.Config) {
		c.Clusters[0].DRS = true
		slices.Reverse(c.Hosts)
	})
	spec := s.spec()
	spec.Location.Host = nil
	check(t, s.wait(s.clone("w-1", spec)))
	if vm, _ := s.VM(w1); vm.Host != esx1 {
		t.Errorf("on %s, want %s", vm.Host, esx1)
	}
}

func TestACloneNeedsItsPrivileges(t *testing.T) {
	for privilege, on := range map[string]string{
		"VirtualMachine.Provisioning.DeployTemplate":  template,
		"VirtualMachine.Inventory.CreateFromExisting": "/dc1/vm/k8s",
		"VirtualMachine.Config.AddRemoveDevice":       "/dc1/vm/k8s",
		"Resource.AssignVMToPool":                     compute,
		"Datastore.AllocateSpace":                     "/dc1/datastore/fast",
		"Network.Assign":                              "/dc1/network/k8s",
	} {
		s := newSite(t, func(c *vcsim.Config) {
			c.Accounts = []vcsim.Account{{User: vcsim.User, Password: vcsim.Password, Denied: map[string][]string{on: {privilege}}}}
		})
		spec := s.spec()
		spec.Config.DeviceChange = append(spec.Config.DeviceChange, s.addNIC())
		_, err := s.clone("w-1", spec)
		var denied *types.NoPermission
		if _, ok := fault.As(err, &denied); !ok || denied.PrivilegeId != privilege || len(s.VMs()) != 1 {
			t.Errorf("without %s: %v", privilege, err)
		}
	}
}

func TestTheStandInReportsWhatTheMetadataSays(t *testing.T) {
	s := newSite(t, nil)
	spec := s.spec()
	spec.Config.VAppConfigRemoved, spec.Config.DeviceChange = new(true), []types.BaseVirtualDeviceConfigSpec{s.addNIC()}
	check(t, s.wait(s.clone("w-1", spec)))
	vm, _ := s.VM(w1)
	metadata := `{local-hostname: node, network: {version: 2, ethernets: {
  a: {match: {macaddress: "` + vm.MAC(1) + `"}, addresses: [192.0.2.21/24]}, b: {match: {macaddress: "` + vm.MAC(0) + `"}, dhcp4: true}}}}`
	check(t, s.reconfigure(w1, types.VirtualMachineConfigSpec{ExtraConfig: settings(
		"guestinfo.metadata", base64.StdEncoding.EncodeToString([]byte(metadata)), "guestinfo.metadata.encoding", "base64",
	)}))
	start := func() (hostKey string) {
		check(t, s.wait(s.vm(w1).PowerOn(t.Context())))
		vm, _ := s.VM(w1)
		return vm.ExtraConfig["guestinfo.kubeadm-vsphere.host-key"]
	}

	first := start()
	guest := read[mo.VirtualMachine](t, s.client, w1, "guest").Guest
	if guest.HostName != "node" || !strings.HasPrefix(guest.Net[0].IpAddress[0], "198.18.") || guest.Net[1].IpAddress[0] != "192.0.2.21" {
		t.Errorf("Tools reports %+v", guest)
	}
	check(t, s.wait(s.vm(w1).PowerOff(t.Context())))
	if second := start(); !strings.HasPrefix(first, "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI") || second != first {
		t.Errorf("the host key is %q, and after a restart %q", first, second)
	}
	if s.SetGuestInfo(w1, "kubeadm-vsphere.mark", "forged") == nil {
		t.Error("a guest wrote outside guestinfo")
	}
}
