package vcenter_test

import (
	"maps"
	"net/netip"
	"slices"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

const ubuntuTemplate = "/dc1/vm/templates/ubuntu"

var onCompute = bootstrap.Placement{Cluster: "/dc1/host/compute", Datastore: "shared"}

func smallSite() vcsim.Config {
	config := small()
	config.VMs = append(config.VMs, vcsim.VM{Path: ubuntuTemplate, Template: true, Hardware: 13})
	return config
}

func readSite(t *testing.T, sim *vcsim.Server, cluster *bootstrap.Cluster) *vcenter.Site {
	t.Helper()
	site, err := open(t, sim, cluster.VCenters[0]).Site(t.Context(), cluster, sim.Account())
	check(t, err)
	return site
}

func usableHosts(place vcenter.Place) []string {
	usable := lists.Filter(place.Hosts, func(h vcenter.PlaceHost) bool { return h.Usable })
	return lists.Map(usable, func(h vcenter.PlaceHost) string { return h.Path })
}

func networkPaths(networks []vcenter.Network) []string {
	return lists.Map(networks, func(n vcenter.Network) string { return n.Path })
}

func TestASiteIsReadInAFewCalls(t *testing.T) {
	config := smallSite()
	config.VMs = append(config.VMs, vcsim.Fleet("/dc1/vm/other/x-", 300, netip.MustParsePrefix("198.18.0.0/16"))...)
	sim := vcsim.Run(t, config)
	site := readSite(t, sim, placedAt(sim, onCompute))
	equal(t, "calls", sim.Usage().Methods, map[string]int{
		"RetrieveServiceContent": 1, "Login": 1, "CreateContainerView": 2, "RetrievePropertiesEx": 4, "HasUserPrivilegeOnEntities": 1,
	})

	template := site.Templates[ubuntuTemplate]
	equal(t, "the template", []int{template.CPUs, int(template.MemoryMB), template.HardwareVersion}, []int{4, 8192, 13})
	place := site.Places[onCompute]
	equal(t, "the place", []string{place.Problem, place.Datacenter, place.Cluster.Path, place.ResourcePool.Path, place.Datastore.Path},
		[]string{"", "/dc1", "/dc1/host/compute", "/dc1/host/compute/Resources", "/dc1/datastore/shared"})
	equal(t, "hosts", usableHosts(place), []string{"/dc1/host/compute/esx-1", "/dc1/host/compute/esx-2", "/dc1/host/compute/esx-3"})
	equal(t, "networks", networkPaths(place.Hosts[2].Networks["k8s"]), []string{"/dc1/network/k8s"})
	equal(t, "instances", len(site.Instances), 303)
	equal(t, "missing privileges", site.Missing, nil)
}

func TestHeldAndTakenCoverTheWholeVCenterAndTheWholeFolder(t *testing.T) {
	sim := vcsim.Run(t, vcsim.Config{
		Folders: []string{prod + "/w-2"},
		VMs: []vcsim.VM{
			{Path: prod + "/a%2fb", NICs: vcsim.On("k8s", "192.0.2.11/24", "2001:db8::11/64")},
			{Path: prod + "/w-2/inner"},
			{Path: prod + "/member", VApp: "w-3"},
			{Path: "/dc2/vm/off", PoweredOff: true, ExtraConfig: markSetting(soundMark)},
			{Path: "/dc1/vm/converted", Template: true, ExtraConfig: markSetting(soundMark)},
		},
	})
	site := readSite(t, sim, placedAt(sim, onCompute))
	equal(t, "held", site.Held, map[netip.Addr]string{
		netip.MustParseAddr("192.0.2.11"): prod + "/a%2fb", netip.MustParseAddr("2001:db8::11"): prod + "/a%2fb",
		netip.MustParseAddr("192.0.2.21"): "/dc2/vm/off",
	})
	equal(t, "taken", site.Taken, []string{"a/b", "w-2", "w-3"})
	equal(t, "instances", slices.Sorted(maps.Values(site.Instances)),
		[]string{"/dc1/vm/converted", prod + "/a%2fb", prod + "/w-2/inner", prod + "/w-3/member", "/dc2/vm/off"})
}

func TestAPlacementSaysWhatIsWrongWithIt(t *testing.T) {
	const east = "/dc1/host/a%2feast"
	sim := vcsim.Run(t, vcsim.Config{Folders: []string{prod}, Hosts: []vcsim.Host{
		{Path: east + "/down", Disconnected: true}, {Path: east + "/serviced", InMaintenance: true},
		{Path: east + "/apart", Datastores: []string{"local"}}, {Path: east + "/up"},
		{Path: "/dc1/host/west/esx", Datastores: []string{"fast"}}, {Path: "/dc2/host/far/esx"},
	}})
	good := bootstrap.Placement{Cluster: "/dc1/host/a/east", Datastore: "/dc1/datastore/shared"}
	problems := map[bootstrap.Placement]string{
		good: "",
		{Cluster: east, Datastore: "local", Host: east + "/apart"}: "",
		{Cluster: east + "/up", Datastore: "shared"}:               "is no compute cluster, and no host outside of one, that this account sees",
		{Cluster: east, Datastore: "slow"}:                         `has no datastore "slow"`,
		{Cluster: east, Datastore: "fast"}:                         `has no host in this placement that mounts the datastore "fast"`,
		{Cluster: east, Datastore: "shared", Host: "esx"}:          `has no host "esx"`,
		{Cluster: east, Datastore: "shared", ResourcePool: "gold"}: `has no resource pool "gold"`,
		{Cluster: "/dc2/host/far", Datastore: "shared"}:            "is not in the datacenter of the first folder, in which the VMs are made",
	}
	site := readSite(t, sim, placedAt(sim, slices.Collect(maps.Keys(problems))...))
	for placement, problem := range problems {
		equal(t, "the problem", site.Places[placement].Problem, problem)
	}
	equal(t, "usable hosts", usableHosts(site.Places[good]), []string{east + "/up"})
	equal(t, "templates", site.TemplateProblems, map[string]string{ubuntuTemplate: "does not exist, or this account may not see it"})
}

func TestOnlyThePrivilegesThatAPoolNeedsAreMissed(t *testing.T) {
	config := smallSite()
	denied := map[string][]string{
		"/": {
			"VirtualMachine.Provisioning.Clone", "VirtualMachine.Provisioning.DeployTemplate", "VirtualMachine.Config.CPUCount",
			"VirtualMachine.Config.Memory", "VirtualMachine.Interact.PowerOn", "VirtualMachine.Inventory.Delete", "VApp.Import",
			"VirtualMachine.Config.UpgradeVirtualHardware", "VApp.ApplicationConfig",
			"Resource.AssignVMToPool", "Datastore.AllocateSpace", "Network.Assign", "Host.Inventory.EditCluster",
		},
	}
	config.Accounts = []vcsim.Account{{User: vcsim.User, Password: vcsim.Password}, {User: "vm@vsphere.local", Password: "x", Denied: denied}}
	sim := vcsim.Run(t, config)
	cluster := placedAt(sim, onCompute)
	cluster.Pools[1].Machines.CPUs = 2
	site, err := open(t, sim, cluster.VCenters[0]).Site(t.Context(), cluster, bootstrap.Account{User: "vm@vsphere.local"})
	check(t, err)
	equal(t, "logins", sim.Usage().Logins, 1)
	equal(t, "missing", site.Missing, map[vcenter.Purpose][]bootstrap.MissingPrivileges{
		vcenter.ToCreate: {
			{Object: "/dc1/datastore/shared", Privileges: []string{"Datastore.AllocateSpace"}},
			{Object: "/dc1/host/compute/Resources", Privileges: []string{"Resource.AssignVMToPool"}},
			{Object: "/dc1/network/k8s", Privileges: []string{"Network.Assign"}},
			{Object: prod, Privileges: []string{"VirtualMachine.Config.CPUCount", "VirtualMachine.Config.UpgradeVirtualHardware"}},
			{Object: ubuntuTemplate, Privileges: []string{"VirtualMachine.Provisioning.DeployTemplate"}},
		},
		vcenter.ToPowerOn: {{Object: prod, Privileges: []string{"VirtualMachine.Interact.PowerOn"}}},
		vcenter.ToDestroy: {{Object: prod, Privileges: []string{"VirtualMachine.Inventory.Delete"}}},
	})
}

func TestAPlaceHasItsPoolSpaceNetworksAndRule(t *testing.T) {
	const east = "/dc1/host/compute"
	config := smallSite()
	config.Clusters = []vcsim.Cluster{{Path: east, DRS: true, ResourcePools: []string{"a/gold", "b/gold"}}}
	config.Datastores = []vcsim.Datastore{{Path: "/dc1/datastore/fast", FreeMB: 5000}}
	config.Networks = []vcsim.Network{
		{Path: "/dc1/network/one/192.0.2.0%2f24", Distributed: true, Hosts: []string{east + "/esx-1", east + "/esx-2"}},
		{Path: "/dc1/network/two/192.0.2.0%2f24", Hosts: []string{east + "/esx-2"}},
	}
	config.Accounts = []vcsim.Account{
		{User: vcsim.User, Password: vcsim.Password},
		{User: "vm@vsphere.local", Password: "x", Denied: map[string][]string{east: {"Host.Inventory.EditCluster"}}},
	}
	sim := vcsim.Run(t, config)
	gold := bootstrap.Placement{Cluster: east, Datastore: "fast", ResourcePool: east + "/Resources/b/gold"}
	either := bootstrap.Placement{Cluster: east, Datastore: "fast", ResourcePool: "gold"}
	cluster := placedAt(sim, gold, either)
	cluster.Pools[1].Machines.Networks[0].Name = "192.0.2.0/24"
	session := open(t, sim, cluster.VCenters[0])
	site, err := session.Site(t.Context(), cluster, sim.Account())
	check(t, err)

	place := site.Places[gold]
	equal(t, "the pool", place.ResourcePool.Path, east+"/Resources/b/gold")
	equal(t, "the problem", site.Places[either].Problem,
		`has more than one resource pool "gold" (`+east+"/Resources/a/gold, "+east+"/Resources/b/gold), so it takes a path")
	equal(t, "free space", place.FreeMB, new(int64(5000)))
	equal(t, "the template's disks", site.Templates[ubuntuTemplate].DisksMB, []int64{20480})
	equal(t, "DRS, the privilege and no rule", []bool{place.DRS, place.MayEditRules, place.Rule == nil}, []bool{true, true, true})
	equal(t, "networks", lists.Map(place.Hosts, func(h vcenter.PlaceHost) []string { return networkPaths(h.Networks["192.0.2.0/24"]) }),
		[][]string{{"/dc1/network/one/192.0.2.0%2f24"}, {"/dc1/network/one/192.0.2.0%2f24", "/dc1/network/two/192.0.2.0%2f24"}, nil})

	site, err = session.Site(t.Context(), cluster, bootstrap.Account{User: "vm@vsphere.local"})
	check(t, err)
	equal(t, "may edit rules without the privilege", site.Places[gold].MayEditRules, false)
	equal(t, "missing, though it is optional", site.Missing, nil)
}

func TestLibraryItemsAreFoundWithOneMoreLogin(t *testing.T) {
	config := smallSite()
	config.Library = []vcsim.LibraryItem{
		{Library: "images", Name: "noble", OVF: true},
		{Library: "images", Name: "bookworm", VM: vcsim.VM{CPUs: 2, MemoryMB: 2048, DiskMB: 4096}},
	}
	config.Accounts = []vcsim.Account{{User: vcsim.User, Password: vcsim.Password, Denied: map[string][]string{"/": {"VApp.Import"}}}}
	sim := vcsim.Run(t, config)
	cluster := placedAt(sim, onCompute)
	for _, template := range []string{"library:images/noble", "library:images/bookworm", "library:images/jammy", "library:isos/noble", cp1} {
		machines := &bootstrap.Machines{Template: template, Placement: []bootstrap.Placement{onCompute}}
		cluster.Pools = append(cluster.Pools, bootstrap.Pool{Machines: machines})
	}
	site := readSite(t, sim, cluster)

	equal(t, "logins", sim.Usage().Logins, 2)
	equal(t, "writes", len(sim.Writes()), 0)
	equal(t, "the OVF item", site.Templates["library:images/noble"].LibraryType, "ovf")
	bookworm := site.Templates["library:images/bookworm"]
	equal(t, "the VM template", bookworm,
		vcenter.Template{LibraryItem: bookworm.LibraryItem, LibraryType: "vm-template", CPUs: 2, MemoryMB: 2048, DisksMB: []int64{4096}})
	equal(t, "running", []bool{site.Templates[cp1].Running, site.Templates[ubuntuTemplate].Running}, []bool{true, false})
	equal(t, "problems", site.TemplateProblems, map[string]string{
		"library:images/jammy": `does not exist: the content library has no item "jammy"`,
		"library:isos/noble":   `does not exist: this account sees no content library "isos"`,
	})
	equal(t, "missing", site.Missing[vcenter.ToCreate], []bootstrap.MissingPrivileges{
		{Object: "/dc1/host/compute/Resources", Privileges: []string{"VApp.Import"}}, {Object: prod, Privileges: []string{"VApp.Import"}},
	})
}
