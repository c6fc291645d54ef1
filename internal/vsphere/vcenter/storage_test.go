package vcenter_test

import (
	"fmt"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func withCSI() *bootstrap.Cluster {
	cluster := plainCluster()
	cluster.CSI = &bootstrap.CSI{}
	return cluster
}

func TestReadsHardwareAndDatastoresOnlyForCSI(t *testing.T) {
	sim := vcsim.Run(t, vcsim.Config{
		Hosts: []vcsim.Host{
			{Path: "/dc1/host/east/esx-1", Datastores: []string{"local"}},
			{Path: "/dc1/host/idle/esx-9", Datastores: []string{"far"}},
		},
		VMs: []vcsim.VM{
			{Path: cp1, Host: "/dc1/host/east/esx-1", ChangeTracking: true},
			{Path: w1, Hardware: 9, NoDiskUUID: true, NoPVSCSI: true},
			{Path: prod + "/w-2", NoDiskUUID: true, ExtraConfig: map[string]string{"disk.enableUUID": "tRuE"}},
		},
	})
	type hardware struct {
		Version                    int
		DiskUUID, PVSCSI, Tracking bool
	}
	hardwareOf := func(inventory bootstrap.Inventory) (all []hardware) {
		for _, vm := range inventory.VMs {
			all = append(all, hardware{vm.HardwareVersion, vm.DiskUUID, vm.PVSCSI, vm.ChangeTracking})
		}
		return all
	}
	t.Run("with", func(t *testing.T) {
		inventory := discover(t, sim, withCSI(), vcenter.Query{}, prod)
		local, shared := vcsim.DatastoreURL("/dc1/datastore/local"), vcsim.DatastoreURL("/dc1/datastore/shared")
		equal(t, "hardware", hardwareOf(inventory), []hardware{{19, true, true, true}, {9, false, false, false}, {19, true, true, false}})
		equal(t, "datastores", inventory.Datastores, []bootstrap.Datastore{
			{Name: "local", Path: "/dc1/datastore/local", URL: local, Type: "VMFS"},
			{Name: "shared", Path: "/dc1/datastore/shared", URL: shared, Type: "VMFS"},
		})
		equal(t, "mounts", [][]string{inventory.Hosts[0].Datastores, inventory.Hosts[2].Datastores}, [][]string{{shared}, {local}})
	})
	t.Run("without", func(t *testing.T) {
		inventory := discover(t, sim, plainCluster(), vcenter.Query{}, prod)
		equal(t, "hardware", hardwareOf(inventory), make([]hardware, 3))
		equal(t, "datastores", inventory.Datastores, nil)
	})
}

func TestReadsThePrivilegesOfTheAddonsAccountPerObject(t *testing.T) {
	config := small()
	config.Accounts = []vcsim.Account{
		{User: "reader@vsphere.local", Password: "r", Denied: map[string][]string{"/": {"StorageProfile.View"}}},
		{User: "csi@vsphere.local", Password: "c", Denied: map[string][]string{
			"/":                       {"Cns.Searchable"},
			"/dc1/datastore":          {"Datastore.FileManagement"},
			"/dc1/host/compute/esx-1": {"System.Read"},
			w1:                        {"VirtualMachine.Config.AddExistingDisk"},
		}},
	}
	sim := vcsim.Run(t, config)
	inventory := discover(t, sim, withCSI(), vcenter.Query{Addons: []bootstrap.Account{{User: "csi@vsphere.local", Password: "c"}}}, prod)

	equal(t, "user", inventory.AddonUser, "csi@vsphere.local")
	equal(t, "missing", inventory.MissingPrivileges, []bootstrap.MissingPrivileges{
		{Object: "/", Privileges: []string{"Cns.Searchable"}},
		{Object: "/dc1/datastore/shared", Privileges: []string{"Datastore.FileManagement"}},
		{Object: "/dc1/host/compute/esx-1", Privileges: []string{"System.Read"}},
		{Object: w1, Privileges: []string{"VirtualMachine.Config.AddExistingDisk"}},
	})
	equal(t, "logins", sim.Usage().Logins, 1)
}

func TestAVMDeletedBeforeThePrivilegesAreReadIsNoError(t *testing.T) {
	sim := vcsim.Run(t, small())
	sim.Inject(vcsim.Faults{Before: func(method string) {
		if method == "HasUserPrivilegeOnEntities" {
			_ = sim.DeleteVM(w1) // it fails from the second call on
		}
	}})
	inventory := discover(t, sim, withCSI(), vcenter.Query{Addons: []bootstrap.Account{sim.Account()}}, prod)
	equal(t, "missing", inventory.MissingPrivileges, nil)
	equal(t, "user", inventory.AddonUser, vcsim.User)
}

func TestReadsStoragePoliciesWithTheSameLogin(t *testing.T) {
	config := small()
	config.StoragePolicies = []string{"Gold"}
	sim := vcsim.Run(t, config)
	equal(t, "policies", discover(t, sim, withCSI(), vcenter.Query{}, prod).StoragePolicies, []string{"Gold", vcsim.DefaultPolicy})
	equal(t, "logins", sim.Usage().Logins, 1)
}

func TestReadsAllThatCarriesTheTagsOfAZone(t *testing.T) {
	zone := map[string]string{"zone": "a"}
	config := small()
	config.VMs = append(config.VMs, vcsim.VM{Path: "/dc1/vm/other/db"})
	config.Hosts = []vcsim.Host{
		{Path: "/dc1/host/compute/serviced", InMaintenance: true},
		{Path: "/dc1/host/hall/second/idle", Datastores: []string{"far"}},
		{Path: "/dc1/host/third/elsewhere"},
	}
	config.Tags = map[string]map[string]string{
		"/": {"region": "eu"}, "/dc1/host/compute": zone, "/dc1/host/hall": zone, "/dc1/host/third": {"zone": "b"},
		"/dc1/vm/other": zone, "/dc1/vm/other/db": zone, "/dc1/datastore/far": zone, "/dc1/host/third/Resources": zone,
	}
	cluster := withZones()
	cluster.CSI = &bootstrap.CSI{}
	inventory := discover(t, vcsim.Run(t, config), cluster, vcenter.Query{}, prod)

	var hosts, misplaced []string
	for _, host := range inventory.Hosts {
		hosts = append(hosts, fmt.Sprint(host.Name, " ", host.InMaintenance))
	}
	for _, tag := range inventory.MisplacedTags {
		misplaced = append(misplaced, tag.Name+" "+tag.Kind+" "+tag.Object)
	}
	equal(t, "hosts, and whether in maintenance", hosts, []string{"esx-1 false", "esx-2 false", "esx-3 false", "serviced true", "idle false"})
	equal(t, "the host folder's tags", inventory.Tags["/dc1/host/hall"], []bootstrap.Tag{{Category: "zone", Name: "a"}})
	equal(t, "misplaced", misplaced, []string{
		"a Datastore /dc1/datastore/far", "a ResourcePool /dc1/host/third/Resources",
		"a Folder /dc1/vm/other", "a VirtualMachine /dc1/vm/other/db",
	})
}
