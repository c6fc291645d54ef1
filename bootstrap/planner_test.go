package bootstrap_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

func TestAVMJoinsTheFirstPoolThatListsItByNameOrGlob(t *testing.T) {
	pools := `pools: [{name: a, vms: [w-1, "x-*"]}, {name: b, vms: ["w-*", x-1, y-1, 'z\-1']}, {name: c, vms: [w-2, y-1, y-2]}]`
	var vms []bootstrap.VM
	for i, name := range []string{"w-1", "w-2", "x-1", "y-1", "y-2", "y-3", "z-1"} {
		vms = append(vms, vm(name, fmt.Sprintf("k8s 192.0.2.%d/24", i+1)))
	}
	plan, _ := bootstrap.NewPlan(cluster(t, pools), topology(vms...))
	got := map[string]string{}
	for _, node := range plan.Nodes {
		got[node.Name] = node.Pool.Name
	}
	equal(t, "pools", got, map[string]string{"w-1": "a", "w-2": "b", "x-1": "a", "y-1": "b", "y-2": "c", "z-1": "b"})
}

func TestAPoolFinderIsQuickWithManyListedNames(t *testing.T) {
	declared := &bootstrap.Cluster{Pools: []bootstrap.Pool{{Name: "listed"}}}
	for i := range 50_000 {
		declared.Pools[0].VMs = append(declared.Pools[0].VMs, fmt.Sprint("w-", i))
	}
	poolOf, start := declared.PoolFinder(), time.Now()
	for _, name := range declared.Pools[0].VMs {
		// Going through the list for each name takes minutes.
		if poolOf(name) != &declared.Pools[0] || time.Since(start) > 10*time.Second {
			t.Fatalf("%s: got the pool %v after %s", name, poolOf(name) != nil, time.Since(start))
		}
	}
}

func TestAChooserKeepsTheOrderOfTheSubnets(t *testing.T) {
	rules := bootstrap.AddressRules{Families: []bootstrap.Family{bootstrap.IPv4}}
	for _, subnet := range []string{"192.0.2.9/32", "198.51.100.0/24", "192.0.2.7/32", "192.0.2.0/24", "198.51.100.0/24"} {
		rules.InternalSubnets = append(rules.InternalSubnets, netip.MustParsePrefix(subnet))
	}
	choose := rules.Chooser()
	for nic, want := range map[string]string{
		"k8s 198.51.100.1/24 192.0.2.9/24": "[192.0.2.9]", "k8s 192.0.2.7/24 198.51.100.1/24": "[198.51.100.1]",
		"k8s 192.0.2.1/24 192.0.2.7/24": "[192.0.2.7]", "k8s 203.0.113.1/24 192.0.2.1/24": "[192.0.2.1]",
	} {
		internal, _ := choose(new(vm("w-1", nic)))
		equal(t, nic, fmt.Sprint(internal), want)
	}
}

func TestAWrongNodeNetworkIsOneFinding(t *testing.T) {
	vms := topology(vm("cp-1", "k8s-nodes 192.0.2.11/24", "storage 198.51.100.11/24"), vm("w-1", "k8s-nodes 192.0.2.21/24"), vm("w-2"))

	_, findings := bootstrap.NewPlan(cluster(t, "network: {nodeNetwork: k8s-node}"), vms)
	equal(t, "no VM is on it", summary(findings), []string{"address-missing w-2", "address-missing network.nodeNetwork"})
	contains(t, findings[1].Message+findings[1].Fix, `"k8s-node"`, "2 VMs", "did you mean k8s-nodes?", "k8s-nodes, storage")

	_, findings = bootstrap.NewPlan(cluster(t, "network: {nodeNetwork: storage}"), vms)
	equal(t, "one VM is on it", summary(findings), []string{"address-missing w-1", "address-missing w-2"})
}
