package vcenter_test

import (
	"crypto/tls"
	"strconv"
	"strings"
	"testing"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// TestASiteInGovmomisOwnInventory covers the kinds of object that vcsim does not make.
func TestASiteInGovmomisOwnInventory(t *testing.T) {
	model := simulator.VPX()
	model.Pod, model.OpaqueNetwork = 1, 1
	check(t, model.Create())
	t.Cleanup(model.Remove)
	registry := model.Map()
	computeCluster := registry.Any("ClusterComputeResource").(*simulator.ClusterComputeResource)
	nsx := registry.Any("OpaqueNetwork").(*mo.OpaqueNetwork)
	nsx.Host = computeCluster.Host
	registry.Handler = func(_ *simulator.Context, method *simulator.Method) (mo.Reference, types.BaseMethodFault) {
		if method.Name == "HasUserPrivilegeOnEntities" {
			return nil, &types.NoPermission{}
		}
		return nil, nil
	}
	model.Service.TLS = &tls.Config{}
	server := model.Service.NewServer()
	t.Cleanup(server.Close)
	port, err := strconv.Atoi(server.URL.Port())
	check(t, err)

	alone := bootstrap.Placement{Cluster: "/DC0/host/DC0_H0", Datastore: "LocalDS_0"}
	byHostPath := bootstrap.Placement{Cluster: "/DC0/host/DC0_H0/DC0_H0", Datastore: "LocalDS_0"}
	clustered := bootstrap.Placement{Cluster: "/DC0/host/DC0_C0", Datastore: "LocalDS_0"}
	onPod := bootstrap.Placement{Cluster: "/DC0/host/DC0_C0", Datastore: "DC0_POD0"}
	cluster := &bootstrap.Cluster{
		Name:     "prod",
		VCenters: []bootstrap.VCenter{{Server: server.URL.Hostname(), Port: port, Insecure: true, Folders: []string{"/DC0/vm"}}},
		Pools: []bootstrap.Pool{{Machines: &bootstrap.Machines{
			Template: "/DC0/vm/DC0_H0_VM0", Placement: []bootstrap.Placement{alone, byHostPath, clustered, onPod},
			Networks: []bootstrap.MachineNetwork{{Name: nsx.Name}, {Name: "DC0_DVPG0"}},
		}}},
	}
	rule := &types.ClusterAntiAffinityRuleSpec{Vm: []types.ManagedObjectReference{{Type: "VirtualMachine", Value: "vm-7"}}}
	rule.Name, rule.Enabled = "kubeadm-vsphere-prod-control-planes", new(true)
	computeCluster.ConfigurationEx.(*types.ClusterConfigInfoEx).Rule = []types.BaseClusterRuleInfo{rule}

	account := bootstrap.Account{User: "k8s@vsphere.local", Password: "any"}
	session, err := vcenter.Connect(t.Context(), cluster.VCenters[0], nil, account)
	check(t, err)
	t.Cleanup(session.Close)
	site, err := session.Site(t.Context(), cluster, account)
	check(t, err)

	for _, place := range []vcenter.Place{site.Places[alone], site.Places[byHostPath]} {
		equal(t, "a host outside of a cluster", usableHosts(place), []string{"/DC0/host/DC0_H0/DC0_H0"})
		equal(t, "its DRS", place.DRS, false)
		equal(t, "its NSX networks", place.Hosts[0].Networks[nsx.Name], nil)
	}
	networks := site.Places[clustered].Hosts[0].Networks
	equal(t, "networks", []string{networks[nsx.Name][0].Type, networks["DC0_DVPG0"][0].Type},
		[]string{"OpaqueNetwork", "DistributedVirtualPortgroup"})
	equal(t, "the rule", site.Places[clustered].Rule, []string{"vm-7"})
	equal(t, "a datastore cluster is named as one", strings.Contains(site.Places[onPod].Problem, "that is a datastore cluster"), true)
	equal(t, "privileges are unread", site.PrivilegesUnread != "" && !site.Places[clustered].MayEditRules, true)

	rule.Enabled = new(false)
	site, err = session.Site(t.Context(), cluster, account)
	check(t, err)
	equal(t, "a rule that is off is empty", site.Places[clustered].Rule != nil && len(site.Places[clustered].Rule) == 0, true)
}
