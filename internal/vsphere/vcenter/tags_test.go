package vcenter_test

import (
	"fmt"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func withZones() *bootstrap.Cluster {
	cluster := plainCluster()
	cluster.Zones = &bootstrap.Zones{RegionCategory: "region", ZoneCategory: "zone"}
	return cluster
}

func TestReadsTagsWhereverAnAddonLooks(t *testing.T) {
	config := small()
	config.VMs = append(config.VMs, vcsim.VM{Path: prod + "/w-2", VApp: "shop"}, vcsim.VM{Path: "/dc1/vm/unrelated"})
	config.Tags = map[string]map[string]string{
		"/dc1":                        {"region": "eu", "owner": "it"},
		"/dc1/host/compute/esx-1":     {"zone": "host"},
		"/dc1/host/compute/Resources": {"zone": "pool"},
		prod + "/shop":                {"zone": "vapp"},
		w1:                            {"zone": "vm", "region": "us"},
		"/dc1/vm/unrelated":           {"zone": "elsewhere"},
	}
	inventory := discover(t, vcsim.Run(t, config), withZones(), vcenter.Query{}, prod)

	zone := func(name string) []bootstrap.Tag { return []bootstrap.Tag{{Category: "zone", Name: name}} }
	equal(t, "categories", inventory.Categories, []string{"region", "zone"})
	equal(t, "tags", inventory.Tags, map[string][]bootstrap.Tag{
		"/dc1":                             {{Category: "region", Name: "eu"}},
		"/dc1/host/compute/esx-1":          zone("host"),
		"/dc1/host/compute/Resources":      zone("pool"),
		"/dc1/host/compute/Resources/shop": zone("vapp"),
		prod + "/shop":                     zone("vapp"),
		w1:                                 {{Category: "region", Name: "us"}, {Category: "zone", Name: "vm"}},
	})
	equal(t, "a vApp's resource pool", inventory.VMs[1].ResourcePool, "/dc1/host/compute/Resources/shop")
}

func TestTellsAnUnusedCategoryFromAMissingOne(t *testing.T) {
	config := small()
	config.Folders, config.Tags = []string{"/dc2/vm"}, map[string]map[string]string{"/dc2": {"region": "us", "Zone": "a"}}
	inventory := discover(t, vcsim.Run(t, config), withZones(), vcenter.Query{}, prod)
	equal(t, "categories", [][]string{inventory.Categories, inventory.MissingCategories}, [][]string{{"region"}, {"zone"}})
}

func TestUnrelatedTagsCostNoCalls(t *testing.T) {
	config := small()
	config.Tags = map[string]map[string]string{"/dc1": {"region": "eu"}, "/dc1/host/compute": {"zone": "a"}, w1: {}}
	for i := range 40 {
		config.Tags[w1][fmt.Sprint("category-", i)] = "value"
	}
	sim := vcsim.Run(t, config)
	discover(t, sim, withZones(), vcenter.Query{}, prod)
	equal(t, "calls to the tagging API", sim.Usage().Methods["REST"], 7)
}
