package vcsim_test

import (
	"net/http"
	"net/url"
	"slices"
	"testing"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vapi/library"
	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vapi/vcenter"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func with(vms ...vcsim.VM) func(*vcsim.Config) {
	return func(c *vcsim.Config) { c.VMs = append(c.VMs, vms...) }
}

func TestReconfigureHonoursTheChangeVersion(t *testing.T) {
	s := newSite(t, with(vcsim.VM{Path: w1, ExtraConfig: map[string]string{"a": "1", "b": "2"}}))
	spec := types.VirtualMachineConfigSpec{ChangeVersion: s.config(w1).ChangeVersion, ExtraConfig: settings("a", "")}
	check(t, s.reconfigure(w1, spec))
	spec.ExtraConfig = settings("b", "3")
	s.refused("a stale version", s.reconfigure(w1, spec), &types.ConcurrentAccess{})
	s.refused("CPUs of a running VM", s.reconfigure(w1, types.VirtualMachineConfigSpec{NumCPUs: 8}), &types.CpuHotPlugNotSupported{})
	if vm, _ := s.VM(w1); len(vm.ExtraConfig) != 1 || vm.ExtraConfig["b"] != "2" {
		t.Errorf("settings %v, want only b=2", vm.ExtraConfig)
	}
}

func TestOnlyADetachedDiskOutlivesItsVM(t *testing.T) {
	plain := []string{"[shared] data/kept.vmdk", "[shared] data/destroyed.vmdk", "[shared] data/attached.vmdk"}
	s := newSite(t, with(vcsim.VM{Path: w1, Disks: []string{"kept", "destroyed", "attached"}, PlainDisks: plain}))
	devices := s.devices(w1) // read once: the keys of the others must not change
	for _, key := range []int32{2001, 2002, 2004, 2005} {
		change := changeOf("remove", devices.FindByKey(key))
		if key == 2002 || key == 2005 {
			change.FileOperation = "destroy"
		}
		check(t, s.reconfigure(w1, types.VirtualMachineConfigSpec{DeviceChange: []types.BaseVirtualDeviceConfigSpec{change}}))
	}
	left := func() (names []string) {
		for i, name := range []string{"kept", "destroyed", "attached"} {
			if _, exists := s.Disk(name); exists {
				names = append(names, name)
			}
			if s.HasFile(plain[i]) {
				names = append(names, "plain "+name)
			}
		}
		return names
	}
	if got := left(); !slices.Equal(got, []string{"kept", "plain kept", "attached", "plain attached"}) {
		t.Errorf("after the removals: %v", got)
	}
	s.refused("destroying a running VM", s.wait(s.vm(w1).Destroy(t.Context())), &types.InvalidPowerState{})
	check(t, s.PowerOff(w1))
	check(t, s.wait(s.vm(w1).Destroy(t.Context())))
	if got := left(); !slices.Equal(got, []string{"kept", "plain kept"}) {
		t.Errorf("after the destroy: %v", got)
	}
}

func TestPowerAndUpgradeNeedTheRightState(t *testing.T) {
	s := newSite(t, with(vcsim.VM{Path: w1, Host: esx1, Hardware: 13}))
	var events []vcsim.Event
	s.OnPower(func(_ *vcsim.Server, event vcsim.Event, _ vcsim.VM) error {
		events = append(events, event)
		return nil
	})
	ctx, vm := t.Context(), s.vm(w1)
	s.refused("on twice", s.wait(vm.PowerOn(ctx)), &types.InvalidPowerState{})
	s.refused("an upgrade while it runs", s.wait(vm.UpgradeVM(ctx, "vmx-15")), &types.InvalidPowerState{})
	check(t, s.SetHostConnected(esx1, false))
	s.refused("off without its host", s.wait(vm.PowerOff(ctx)), &types.HostNotConnected{})
	check(t, s.SetHostConnected(esx1, true))
	check(t, s.wait(vm.PowerOff(ctx)))
	s.refused("off twice", s.wait(vm.PowerOff(ctx)), &types.InvalidPowerState{})
	s.refused("a template on", s.wait(s.vm(template).PowerOn(ctx)), &types.NotSupported{})

	check(t, s.wait(vm.UpgradeVM(ctx, "vmx-15")))
	s.refused("the same upgrade", s.wait(vm.UpgradeVM(ctx, "vmx-15")), &types.AlreadyUpgraded{})
	if version := s.config(w1).Version; version != "vmx-15" {
		t.Errorf("version %s", version)
	}
	check(t, s.wait(vm.Destroy(ctx)))
	s.refused("on after the destroy", s.wait(vm.PowerOn(ctx)), &types.ManagedObjectNotFound{})
	if !slices.Equal(events, []vcsim.Event{vcsim.PoweredOff, vcsim.Destroyed}) {
		t.Errorf("the guest heard %v", events)
	}
}

func TestChangesToAVMNeedTheirPrivileges(t *testing.T) {
	s := newSite(t, func(c *vcsim.Config) {
		c.VMs = append(c.VMs, vcsim.VM{Path: w1, Host: esx1})
		c.Accounts = []vcsim.Account{{User: vcsim.User, Password: vcsim.Password, Denied: map[string][]string{"/dc1": {
			"VirtualMachine.Interact.PowerOn", "VirtualMachine.Interact.PowerOff", "VirtualMachine.Inventory.Delete",
			"VirtualMachine.Config.AdvancedConfig", "VirtualMachine.Config.UpgradeVirtualHardware", "Host.Inventory.EditCluster",
		}}}}
	})
	ctx, vm := t.Context(), s.vm(w1)
	for name, err := range map[string]error{
		"on": s.wait(vm.PowerOn(ctx)), "off": s.wait(vm.PowerOff(ctx)), "destroy": s.wait(vm.Destroy(ctx)),
		"upgrade": s.wait(vm.UpgradeVM(ctx, "")), "rule": s.changeRule(types.ClusterRuleSpec{}),
		"setting": s.reconfigure(w1, types.VirtualMachineConfigSpec{ExtraConfig: settings("a", "1")}),
	} {
		s.refused(name, err, &types.NoPermission{})
	}
}

func (s site) changeRule(change types.ClusterRuleSpec) error {
	cluster := object.NewClusterComputeResource(s.client.Client, *s.ref(compute))
	return s.wait(cluster.Reconfigure(s.t.Context(), &types.ClusterConfigSpecEx{RulesSpec: []types.ClusterRuleSpec{change}}, true))
}

func TestKeepsRulesByKey(t *testing.T) {
	const w2, w3 = "/dc1/vm/k8s/w-2", "/dc1/vm/k8s/w-3"
	s := newSite(t, with(vcsim.VM{Path: w1, Host: esx1, PoweredOff: true}, vcsim.VM{Path: w2, Host: esx1}, vcsim.VM{Path: w3, Host: esx1}))
	put := func(operation types.ArrayUpdateOperation, key int32, vms ...string) error {
		rule := &types.ClusterAntiAffinityRuleSpec{ClusterRuleInfo: types.ClusterRuleInfo{Key: key, Name: "apart", Enabled: new(true)}}
		for _, vm := range vms {
			rule.Vm = append(rule.Vm, *s.ref(vm))
		}
		return s.changeRule(types.ClusterRuleSpec{ArrayUpdateSpec: types.ArrayUpdateSpec{Operation: operation}, Info: rule})
	}
	remove := func(key types.AnyType) error {
		return s.changeRule(types.ClusterRuleSpec{ArrayUpdateSpec: types.ArrayUpdateSpec{Operation: "remove", RemoveKey: key}})
	}

	s.refused("one VM", put("add", 0, w1), &types.InvalidArgument{})
	check(t, put("add", 0, w1, w2))
	s.refused("an edit by name", put("edit", 0, w1, w3), &types.InvalidArgument{})
	s.refused("a removal by name", remove("apart"), &types.InvalidArgument{})
	config := must(object.NewClusterComputeResource(s.client.Client, *s.ref(compute)).Configuration(t.Context()))
	key := config.Rule[0].GetClusterRuleInfo().Key
	check(t, put("edit", key, w1, w2, w3))
	check(t, s.wait(s.vm(w1).Destroy(t.Context())))
	if rules := s.Rules(compute); len(rules) != 1 || !slices.Equal(rules[0].VMs, []string{w2, w3}) {
		t.Errorf("rules %+v, want one with w-2 and w-3", rules)
	}
	check(t, remove(key))
	if rules := s.Rules(compute); len(rules) != 0 {
		t.Errorf("rules %+v after the removal", rules)
	}
}

func TestDeploysBothKindsOfLibraryItem(t *testing.T) {
	s := newSite(t, func(c *vcsim.Config) {
		c.Library = []vcsim.LibraryItem{{Library: "images", Name: "ova", OVF: true}, {Library: "images", Name: "vmtx", VM: vcsim.VM{CPUs: 6}}}
	})
	ctx, client := t.Context(), rest.NewClient(s.client.Client)
	libraries, deployer := library.NewManager(client), vcenter.NewManager(client)
	if _, err := libraries.ListLibraries(ctx); !rest.IsStatusError(err, http.StatusUnauthorized) {
		t.Errorf("without a login: %v", err)
	}
	check(t, client.Login(ctx, url.UserPassword(vcsim.User, vcsim.Password)))
	images := must(libraries.GetLibraryByName(ctx, "images"))
	item := func(name string) *library.Item {
		return must(libraries.GetLibraryItem(ctx, must(libraries.FindLibraryItems(ctx, library.FindItem{LibraryID: images.ID, Name: name}))[0]))
	}
	ova, vmtx := item("ova"), item("vmtx")
	if info := must(deployer.GetLibraryTemplateInfo(ctx, vmtx.ID)); ova.Type != "ovf" || vmtx.Type != "vm-template" || info.CPU.Count != 6 {
		t.Errorf("types %s and %s, and the template is %+v", ova.Type, vmtx.Type, info)
	}

	to := vcenter.Target{ResourcePoolID: s.ref(compute + "/Resources").Value, HostID: s.ref(esx1).Value, FolderID: s.ref("/dc1/vm/k8s").Value}
	network := must(deployer.FilterLibraryItem(ctx, ova.ID, vcenter.FilterRequest{Target: to})).Networks[0]
	deployOVF := vcenter.Deploy{Target: to, DeploymentSpec: vcenter.DeploymentSpec{
		Name: "w-1", Annotation: "ours", NetworkMappings: []vcenter.NetworkMapping{{Key: network, Value: s.ref("/dc1/network/k8s").Value}},
	}}
	made := must(deployer.DeployLibraryItem(ctx, ova.ID, deployOVF))
	if vm, _ := s.VM(s.PathOf(*made)); vm.Path != w1 || !vm.VAppConfig || vm.Hardware != 10 || vm.NICs[0].Network != "k8s" {
		t.Errorf("from the OVF item: %+v", vm)
	}
	if _, err := deployer.DeployLibraryItem(ctx, ova.ID, deployOVF); err == nil {
		t.Error("one name was deployed twice")
	}

	s.Inject(vcsim.Faults{Method: "RESTDeploy", Dropped: 1})
	_, err := deployer.DeployTemplateLibraryItem(ctx, vmtx.ID, vcenter.DeployTemplate{
		Name: "w-2", Description: "ours", Placement: &vcenter.Placement{ResourcePool: to.ResourcePoolID, Host: to.HostID, Folder: to.FolderID},
	})
	if vm, _ := s.VM("/dc1/vm/k8s/w-2"); err == nil || vm.CPUs != 6 || vm.Annotation != "ours" || vm.HalfMade || vm.Template {
		t.Errorf("from the VM template, with the reply lost: %v, %+v", err, vm)
	}
	if writes := s.Writes(); len(writes) != 3 || writes[2].Method != "RESTDeploy" || writes[2].User != vcsim.User {
		t.Errorf("writes %+v, want the three deployments", writes)
	}
}
