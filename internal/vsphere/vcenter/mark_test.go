package vcenter_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

const (
	soundHostKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"
	soundMark    = `{"version":1,"cluster":"prod","endpoint":"192.0.2.100:6443","instanceUUID":"50010203-0405-0607-0809-0a0b0c0d0e0f",` +
		`"template":"/dc1/vm/templates/ubuntu","cpus":2,"placement":{"cluster":"/dc1/host/compute","datastore":"shared"},` +
		`"nics":[{"network":"k8s","address":"192.0.2.21/24","gateway":"192.0.2.1"}],"disks":["a"],"hostKey":"` + soundHostKey + `"}`
)

func markSetting(text string) map[string]string {
	return map[string]string{"kubeadm-vsphere.mark": text, "guestinfo.userdata": "a secret"}
}

// placedAt returns a cluster whose workers are made there.
func placedAt(sim *vcsim.Server, placement ...bootstrap.Placement) *bootstrap.Cluster {
	cluster := plainCluster()
	cluster.Name, cluster.VCenters = "prod", []bootstrap.VCenter{sim.VCenter(prod)}
	cluster.Pools[1].Machines = &bootstrap.Machines{
		Count: new(1), Template: "/dc1/vm/templates/ubuntu", Placement: placement, Networks: []bootstrap.MachineNetwork{{Name: "k8s"}},
	}
	return cluster
}

func TestMarksAndDisksAreReadOnlyWithMachinesAndCostNoCall(t *testing.T) {
	config := small()
	config.VMs[1].ExtraConfig, config.VMs[1].PlainDisks = markSetting(soundMark), []string{"[shared] other/data.vmdk"}
	sim := vcsim.Run(t, config)
	session := open(t, sim, sim.VCenter(prod))
	read := func(cluster *bootstrap.Cluster) (bootstrap.VM, int) {
		before := sim.Usage().Calls
		topology, err := vcenter.Sessions{session}.Discover(t.Context(), cluster, vcenter.Query{})
		check(t, err)
		return topology.VCenters[0].VMs[1], sim.Usage().Calls - before
	}
	read(plainCluster()) // each later discovery also destroys the views of the one before
	plain, plainCalls := read(plainCluster())
	vm, calls := read(placedAt(sim))

	equal(t, "calls", calls, plainCalls)
	equal(t, "the mark without machines", plain.Mark, nil)
	equal(t, "disks without machines", plain.PlainDisks, nil)
	equal(t, "disks", vm.PlainDisks, []bootstrap.PlainDisk{{File: "[shared] w-1/w-1.vmdk", Own: true}, {File: "[shared] other/data.vmdk"}})
	equal(t, "the mark", fmt.Sprint(vm.Mark), fmt.Sprint(&bootstrap.Mark{
		Version: 1, Cluster: "prod", Endpoint: "192.0.2.100:6443", InstanceUUID: "50010203-0405-0607-0809-0a0b0c0d0e0f",
		Template: "/dc1/vm/templates/ubuntu", CPUs: 2, Placement: bootstrap.Placement{Cluster: "/dc1/host/compute", Datastore: "shared"},
		NICs: []bootstrap.MarkedNIC{
			{Network: "k8s", Address: netip.MustParsePrefix("192.0.2.21/24"), Gateway: netip.MustParseAddr("192.0.2.1")},
		},
		Disks: []string{"a"}, HostKey: soundHostKey,
	}))
}

func TestADamagedMarkIsNoneAndALaterOneKeepsItsVersion(t *testing.T) {
	cases := []struct {
		old, new string
		version  int
	}{
		{`"cpus":2`, `"cpus":2,"optional":true`, 1},
		{`"version":1`, `"version":2`, 2},
		{`"version":1,"cluster":"prod"`, `"version":3,"cluster":{"name":"prod"}`, 3},
		{`"version":1,`, ``, 0},
		{`"}`, ``, 0},
		{`"cpus":2`, `"cpus":-2`, 0},
		{`"cpus":2`, `"cpus":"2"`, 0},
		{`50010203-`, ``, 0},
		{`"k8s"`, `"\u001b[2J"`, 0},
		{`"192.0.2.1"`, `"fe80::1%eth0"`, 0},
		{soundHostKey, soundHostKey + `\n* ` + soundHostKey, 0},
		{soundHostKey, `@cert-authority ` + soundHostKey, 0},
		{`["a"]`, `["` + strings.Repeat("a", 70_000) + `"]`, 0},
	}
	var config vcsim.Config
	for i, c := range cases {
		mark := strings.Replace(soundMark, c.old, c.new, 1)
		config.VMs = append(config.VMs, vcsim.VM{Path: fmt.Sprintf("%s/w-%02d", prod, i), ExtraConfig: markSetting(mark)})
	}
	sim := vcsim.Run(t, config)
	vms := discover(t, sim, placedAt(sim), vcenter.Query{}, prod).VMs
	for i, c := range cases {
		version := 0
		if vms[i].Mark != nil {
			version = vms[i].Mark.Version
		}
		equal(t, fmt.Sprintf("the version with %.40q for %.40q", c.new, c.old), version, c.version)
	}
}

func TestTheHostsOfAPlacementAreReadThoughTheFolderIsEmpty(t *testing.T) {
	const addon = "csi@vsphere.local"
	sim := vcsim.Run(t, vcsim.Config{
		Folders: []string{prod},
		Hosts: []vcsim.Host{
			{Path: "/dc1/host/east/esx-1"}, {Path: "/dc1/host/east/esx-2"},
			{Path: "/dc1/host/west/esx-3", Datastores: []string{"fast"}}, {Path: "/dc1/host/west/esx-4", Datastores: []string{"unused"}},
		},
		Tags: map[string]map[string]string{
			"/dc1": {"region": "eu"}, "/dc1/host/east": {"zone": "a"}, "/dc1/host/west/Resources": {"zone": "b"}, prod: {"zone": "c"},
		},
		Accounts: []vcsim.Account{
			{User: vcsim.User, Password: vcsim.Password},
			{User: addon, Password: "other", Denied: map[string][]string{
				"/dc1/datastore/fast": {"Datastore.FileManagement"}, "/dc1/host/west": {"System.Read"}, prod: {"VirtualMachine.Config.AddExistingDisk"},
			}},
		},
	})
	cluster := placedAt(sim,
		bootstrap.Placement{Cluster: "/dc1/host/east", Datastore: "shared"},
		bootstrap.Placement{Cluster: "/dc1/host/west", Datastore: "fast", Host: "esx-3"},
		bootstrap.Placement{Cluster: "/dc1/host/missing", Datastore: "shared"})
	cluster.CSI, cluster.Zones = &bootstrap.CSI{}, &bootstrap.Zones{RegionCategory: "region", ZoneCategory: "zone"}
	found := discover(t, sim, cluster, vcenter.Query{Addons: []bootstrap.Account{{User: addon}}}, prod)

	equal(t, "hosts", lists.Map(found.Hosts, func(h bootstrap.Host) string { return h.Path }),
		[]string{"/dc1/host/east/esx-1", "/dc1/host/east/esx-2", "/dc1/host/west/esx-3"})
	equal(t, "datastores", lists.Map(found.Datastores, func(d bootstrap.Datastore) string { return d.Name }), []string{"fast", "shared"})
	equal(t, "tags", found.Tags, map[string][]bootstrap.Tag{
		"/dc1": {{Category: "region", Name: "eu"}}, "/dc1/host/east": {{Category: "zone", Name: "a"}},
		"/dc1/host/west/Resources": {{Category: "zone", Name: "b"}}, prod: {{Category: "zone", Name: "c"}},
	})
	equal(t, "missing privileges", found.MissingPrivileges, []bootstrap.MissingPrivileges{
		{Object: "/dc1/datastore/fast", Privileges: []string{"Datastore.FileManagement"}},
		{Object: "/dc1/host/west/esx-3", Privileges: []string{"System.Read"}},
		{Object: prod, Privileges: []string{"VirtualMachine.Config.AddExistingDisk"}},
	})
}
