package vcenter_test

import (
	"maps"
	"net/netip"
	"slices"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func TestReadsAVMAsVCenterReportsIt(t *testing.T) {
	sim := vcsim.Run(t, vcsim.Config{VMs: []vcsim.VM{{
		Path: cp1, UUID: "42010203-0405-0607-0809-0A0B0C0D0E0F", Hostname: "CP-1.lab.example", Host: "/dc1/host/east/esx-7",
		Windows: true, // on Linux, VMware Tools does not report DHCP
		NICs: []vcsim.NIC{
			{IPs: []string{"172.17.0.1/16"}},
			{Network: "k8s", Distributed: true, DHCP: true, IPs: []string{"192.0.2.100/32", "2001:db8::11/64"}},
		},
	}}})
	inventory := discover(t, sim, plainCluster(), vcenter.Query{}, prod)

	vm := inventory.VMs[0]
	if vm.Ref == "" || vm.InstanceUUID == "" || vm.NICs[0].MAC == "" {
		t.Errorf("an id is missing in %+v", vm)
	}
	vm.Ref, vm.InstanceUUID, vm.NICs[0].MAC, vm.NICs[1].MAC = "", "", "", ""
	equal(t, "VM", vm, bootstrap.VM{
		Name: "cp-1", Path: cp1, Datacenter: "/dc1", Host: "/dc1/host/east/esx-7", UUID: uuid, Hostname: "CP-1.lab.example",
		Power: "poweredOn", Connection: "connected", ToolsRunning: true, CPUs: 4, MemoryMB: 8192,
		NICs: []bootstrap.NIC{
			{Addresses: []bootstrap.Address{{IP: netip.MustParseAddr("172.17.0.1"), Bits: 16}}},
			{Network: "k8s", Virtual: true, Addresses: []bootstrap.Address{
				{IP: netip.MustParseAddr("192.0.2.100"), Bits: 32, DHCP: true}, {IP: netip.MustParseAddr("2001:db8::11"), Bits: 64, DHCP: true},
			}},
		},
	})
	equal(t, "hosts", inventory.Hosts,
		[]bootstrap.Host{{Name: "esx-7", Path: "/dc1/host/east/esx-7", Version: "8.0.3", Connection: "connected"}})
	equal(t, "versions and certificate", []string{inventory.Version, inventory.APIVersion, inventory.Certificate.SHA256},
		[]string{"8.0.3", "8.0.3.0", sim.Thumbprint()})
	equal(t, "methods", slices.Sorted(maps.Keys(sim.Usage().Methods)),
		[]string{"CreateContainerView", "Login", "RetrievePropertiesEx", "RetrieveServiceContent"})
}

func TestMarksWhatCannotBeANode(t *testing.T) {
	sim := vcsim.Run(t, vcsim.Config{
		Hosts: []vcsim.Host{{Path: "/dc1/host/west/down", Disconnected: true}},
		VMs: []vcsim.VM{
			{Path: prod + "/a", Template: true}, {Path: prod + "/b", Placeholder: true}, {Path: prod + "/cp-c", HalfMade: true},
			{Path: prod + "/d", NoTools: true}, {Path: prod + "/e", Suspended: true}, {Path: prod + "/f", Host: "/dc1/host/west/down"},
		},
	})
	vms := discover(t, sim, plainCluster(), vcenter.Query{UUIDs: []string{uuid}}, prod).VMs
	equal(t, "marks", []bool{
		vms[0].Template, vms[1].Placeholder, vms[2].UUID+vms[2].Host == "", !vms[3].ToolsRunning,
		vms[4].Power == bootstrap.Suspended, vms[5].Connection == "disconnected",
	}, slices.Repeat([]bool{true}, 6))
}

func TestFindsFoldersAsPeopleWriteThem(t *testing.T) {
	sim := vcsim.Run(t, vcsim.Config{Folders: []string{"/dc1/vm/empty"}, VMs: []vcsim.VM{
		{Path: w1}, {Path: prod + "/rack/w-2"}, {Path: prod + "/w-3", VApp: "shop/db"}, {Path: prod + "-old/w-4"},
		{Path: "/dc1/vm/a%2fb 100%25/w%2f5"}, {Path: "/emea/dc2/vm/w-6"},
		{Path: "/dc1/vm/x/y/w-7"}, {Path: "/dc1/vm/x%2fy/w-8"},
	}})
	inProd, odd := []string{prod + "/rack/w-2", prod + "/shop/db/w-3", w1}, []string{"/dc1/vm/a%2fb 100%25/w%2f5"}
	for name, c := range map[string]struct{ folders, want, missing []string }{
		"nested, with vApps": {folders: []string{prod}, want: inProd},
		"spare slashes":      {folders: []string{"dc1//vm/k8s/prod/"}, want: inProd},
		"overlapping":        {folders: []string{prod + "/rack", prod, prod + "/"}, want: inProd},
		"a vApp":             {folders: []string{prod + "/shop"}, want: inProd[1:2]},
		"escaped":            {folders: []string{"/dc1/vm/a%2Fb 100%25"}, want: odd},
		"as displayed":       {folders: []string{"/dc1/vm/a/b 100%"}, want: odd},
		"exact path first":   {folders: []string{"/dc1/vm/x/y"}, want: []string{"/dc1/vm/x/y/w-7"}},
		"whole datacenter":   {folders: []string{"/emea/dc2/vm"}, want: []string{"/emea/dc2/vm/w-6"}},
		"empty":              {folders: []string{"/dc1/vm/empty"}},
		"no VM folder":       {folders: []string{w1, "/dc1/host", "/dc1/vm/k8s/Prod"}, missing: []string{"/dc1/host", "/dc1/vm/k8s/Prod", w1}},
	} {
		t.Run(name, func(t *testing.T) {
			inventory := discover(t, sim, plainCluster(), vcenter.Query{}, c.folders...)
			equal(t, "VMs", paths(inventory.VMs), c.want)
			equal(t, "missing folders", inventory.MissingFolders, c.missing)
		})
	}
	equal(t, "name", discover(t, sim, nil, vcenter.Query{}, "/dc1/vm/a%2fb 100%25").VMs[0].Name, "w/5")
}

func TestResolvesDatacentersByNameOrPath(t *testing.T) {
	sim := vcsim.Run(t, vcsim.Config{Folders: []string{prod, "/emea/dc2/vm", "/emea/twin/vm", "/apac/twin/vm"}})
	server := sim.VCenter(prod)
	server.Datacenters = []string{"dc1", "dc2", "apac/twin", "twin", "dc9"}
	topology, err := vcenter.Sessions{open(t, sim, server)}.Discover(t.Context(), nil, vcenter.Query{})
	check(t, err)
	equal(t, "datacenters", topology.VCenters[0].Datacenters, []string{"/apac/twin", "/dc1", "/emea/dc2"})
	equal(t, "missing", topology.VCenters[0].MissingDatacenters, []string{"dc9", "twin"})
}

func withOutsiders() vcsim.Config {
	config := small()
	config.VMs = append(config.VMs,
		vcsim.VM{Path: "/dc1/vm/dev/namesake", Hostname: "CP-1.dev.example"},
		vcsim.VM{Path: "/dc1/vm/restore/copy", UUID: uuid, PoweredOff: true, Disks: []string{"vol-1"}},
		vcsim.VM{Path: "/dc1/vm/vip", NICs: vcsim.On("k8s", "192.0.2.9/24", "192.0.2.100/32")},
		vcsim.VM{Path: "/dc1/vm/unrelated"},
		vcsim.VM{Path: "/dc2/vm/w-1"},
		vcsim.VM{Path: "/dc2/vm/stray"},
	)
	return config
}

func TestOthersAreThoseThatBearOnTheCluster(t *testing.T) {
	sim := vcsim.Run(t, withOutsiders())
	twins := []string{"/dc1/vm/dev/namesake", "/dc1/vm/restore/copy"}
	withVIP := plainCluster()
	withVIP.ControlPlane.KubeVIP = true
	for name, c := range map[string]struct {
		cluster *bootstrap.Cluster
		query   vcenter.Query
		want    []string
	}{
		"twins in the datacenter": {plainCluster(), vcenter.Query{}, twins},
		"the endpoint's holder":   {withVIP, vcenter.Query{}, append(twins, "/dc1/vm/vip")},
		"asked for, anywhere":     {plainCluster(), vcenter.Query{Hostnames: []string{"Stray.example"}}, append(twins, "/dc2/vm/stray")},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, "others", paths(discover(t, sim, c.cluster, c.query, prod).Others), c.want)
		})
	}
}

func TestLooksUpVMsWithoutAnyFolder(t *testing.T) {
	sim := vcsim.Run(t, withOutsiders())
	inventory := discover(t, sim, nil, vcenter.Query{UUIDs: []string{swapped}, Hostnames: []string{"w-1"}})
	equal(t, "VMs", inventory.VMs, nil)
	equal(t, "others", paths(inventory.Others), []string{w1, "/dc1/vm/restore/copy", "/dc2/vm/w-1"})
	equal(t, "disks", inventory.Others[1].Disks, []bootstrap.Disk{{ID: "vol-1", File: "[shared] fcd/vol-1.vmdk"}})
	equal(t, "datacenters", inventory.Datacenters, []string{"/dc1", "/dc2"})
}

func TestATwinInAnotherVCenterCounts(t *testing.T) {
	east := vcsim.Run(t, small())
	west := vcsim.Run(t, vcsim.Config{
		Accounts: []vcsim.Account{{User: "west@vsphere.local", Password: "other"}},
		VMs:      []vcsim.VM{{Path: "/west/vm/k8s/w-2"}, {Path: "/west/vm/copy", UUID: uuid}},
	})
	sessions := vcenter.Sessions{open(t, east, east.VCenter(prod)), open(t, west, west.VCenter("/west/vm/k8s"))}
	topology, err := sessions.Discover(t.Context(), plainCluster(), vcenter.Query{})
	check(t, err)
	equal(t, "east", paths(topology.VCenters[0].VMs), []string{cp1, w1})
	equal(t, "west", paths(slices.Concat(topology.VCenters[1].VMs, topology.VCenters[1].Others)),
		[]string{"/west/vm/k8s/w-2", "/west/vm/copy"})
}

func TestFindSeesEachChangeAndLeavesNoViews(t *testing.T) {
	sim := vcsim.Run(t, small())
	sessions := vcenter.Sessions{open(t, sim, sim.VCenter(prod))}
	find := func(uuids ...string) bootstrap.Inventory {
		topology, err := sessions.Find(t.Context(), uuids...)
		check(t, err)
		return topology.VCenters[0]
	}
	equal(t, "power", find(swapped).Others[0].Power, bootstrap.PoweredOn)

	check(t, sim.AttachDisk(w1, "vol-1"))
	check(t, sim.PowerOff(w1))
	check(t, sim.SetHostConnected("/dc1/host/compute/esx-2", false))
	sim.ResetUsage()
	found := find(uuid)
	vm := found.Others[0]
	equal(t, "state", []string{string(vm.Power), string(vm.Connection), string(found.Hosts[0].Connection), vm.Disks[0].ID},
		[]string{"poweredOff", "disconnected", "notResponding", "vol-1"})
	equal(t, "calls", sim.Usage().Methods, map[string]int{"RetrievePropertiesEx": 2, "FindAllByUuid": 2})

	many := []string{uuid}
	for _, digit := range "123456789" {
		many = append(many, uuid[:35]+string(digit))
	}
	sim.ResetUsage()
	equal(t, "among many UUIDs", paths(find(many...).Others), []string{w1})
	equal(t, "searches", sim.Usage().Methods["FindAllByUuid"], 0)

	check(t, sim.DeleteVM(w1))
	equal(t, "after deletion", find(uuid).Others, nil)
	equal(t, "views made and destroyed", []int{sim.Usage().Methods["CreateContainerView"], sim.Usage().Methods["DestroyView"]}, []int{2, 2})
}

func TestCallsDoNotGrowWithTheNodes(t *testing.T) {
	calls := func(nodes int) int {
		sim := vcsim.Run(t, vcsim.Config{
			VMs:  vcsim.Fleet(prod+"/w-", nodes, netip.MustParsePrefix("198.18.0.0/16")),
			Tags: map[string]map[string]string{"/dc1": {"region": "eu", "zone": "a"}},
		})
		cluster := plainCluster()
		cluster.CSI, cluster.Zones = &bootstrap.CSI{}, &bootstrap.Zones{RegionCategory: "region", ZoneCategory: "zone"}
		inventory := discover(t, sim, cluster, vcenter.Query{Addons: []bootstrap.Account{sim.Account()}}, prod)
		equal(t, "VMs and logins", []int{len(inventory.VMs), sim.Usage().Logins}, []int{nodes, 2})
		return sim.Usage().Calls
	}
	equal(t, "calls for 150 nodes, against 3", calls(150), calls(3))
}
