package vcsim_test

import (
	"slices"
	"testing"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/pbm"
	pbmmethods "github.com/vmware/govmomi/pbm/methods"
	pbmtypes "github.com/vmware/govmomi/pbm/types"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

const esx1, esx2 = "/dc1/host/compute/esx-1", "/dc1/host/compute/esx-2"

func twoHosts() vcsim.Config {
	return vcsim.Config{
		Hosts:           []vcsim.Host{{Path: esx1}, {Path: esx2, Datastores: []string{"shared", "vsan-1"}}},
		VMs:             []vcsim.VM{{Path: w1, Host: esx1}},
		StoragePolicies: []string{"gold"},
	}
}

func lookUp(t *testing.T, client *govmomi.Client, path string) types.ManagedObjectReference {
	t.Helper()
	return must(object.NewSearchIndex(client.Client).FindByInventoryPath(t.Context(), path)).Reference()
}

func read[T any](t *testing.T, client *govmomi.Client, path string, properties ...string) (content T) {
	t.Helper()
	check(t, client.RetrieveOne(t.Context(), lookUp(t, client, path), properties, &content))
	return content
}

func TestADatastoreKnowsItsHosts(t *testing.T) {
	sim := vcsim.Run(t, twoHosts())
	client := connect(t, sim)
	for name, want := range map[string]struct {
		kind  string
		hosts []string
	}{"shared": {"VMFS", []string{esx1, esx2}}, "vsan-1": {"vsan", []string{esx2}}} {
		datastore := read[mo.Datastore](t, client, "/dc1/datastore/"+name, "info", "summary", "host", "customValue")
		var hosts []string
		for _, mount := range datastore.Host {
			hosts = append(hosts, sim.PathOf(mount.Key))
		}
		if datastore.Summary.Type != want.kind || !slices.Equal(hosts, want.hosts) {
			t.Errorf("%s is of type %s on %v, want %v", name, datastore.Summary.Type, hosts, want)
		}
		if info := datastore.Info.GetDatastoreInfo(); info.Name != name || info.Url == "" || info.Url != datastore.Summary.Url {
			t.Errorf("%s has the info %+v, and the URL %s in its summary", name, info, datastore.Summary.Url)
		}
	}
	if cluster := read[mo.ClusterComputeResource](t, client, "/dc1/host/compute", "datastore"); len(cluster.Datastore) != 2 {
		t.Errorf("the cluster has the datastores %v, want each once", cluster.Datastore)
	}
}

func TestAHostListsTheVMsThatItHasNow(t *testing.T) {
	sim := vcsim.Run(t, twoHosts())
	client := connect(t, sim)
	expect := func(host string, want ...types.ManagedObjectReference) {
		t.Helper()
		if got := read[mo.HostSystem](t, client, host, "vm").Vm; !slices.Equal(got, want) {
			t.Errorf("%s has %v, want %v", host, got, want)
		}
	}
	vm := lookUp(t, client, w1)
	check(t, sim.PowerOff(w1))
	expect(esx1, vm)
	check(t, sim.UpdateVM(w1, func(vm *vcsim.VM) { vm.Host = esx2 }))
	expect(esx1)
	expect(esx2, vm)
	check(t, sim.DeleteVM(w1))
	expect(esx2)
}

func TestOnlyVSANSatisfiesTheDefaultPolicy(t *testing.T) {
	sim := vcsim.Run(t, twoHosts())
	ctx, client := t.Context(), connect(t, sim)
	policies := must(pbm.NewClient(ctx, client.Client))
	request := &pbmtypes.PbmCheckCompatibility{This: policies.ServiceContent.PlacementSolver}
	names := map[string]string{}
	for _, name := range []string{"shared", "vsan-1"} {
		datastore := lookUp(t, client, "/dc1/datastore/"+name)
		names[datastore.Value] = name
		request.HubsToSearch = append(request.HubsToSearch, pbmtypes.PbmPlacementHub{HubType: datastore.Type, HubId: datastore.Value})
	}

	for policy, want := range map[string][]string{"gold": {"shared", "vsan-1"}, "vSAN Default Storage Policy": {"vsan-1"}} {
		request.Profile.UniqueId = must(policies.ProfileIDByName(ctx, policy))
		answer := must(pbmmethods.PbmCheckCompatibility(ctx, policies, request)).Returnval
		var got []string
		for _, hub := range pbm.PlacementCompatibilityResult(answer).CompatibleDatastores() {
			got = append(got, names[hub.HubId])
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s is satisfied by %v, want %v", policy, got, want)
		}
	}

	request.Profile.UniqueId = "gold"
	if _, err := pbmmethods.PbmCheckCompatibility(ctx, policies, request); !fault.Is(err, &types.InvalidArgument{}) {
		t.Errorf("a policy's name as its id: %v, want InvalidArgument", err)
	}
}

func TestThePolicyServiceFollowsTheSession(t *testing.T) {
	sim := vcsim.Run(t, twoHosts())
	policies := must(pbm.NewClient(t.Context(), connect(t, sim).Client))
	sim.SetPassword(vcsim.User, "another")
	if _, err := policies.ProfileIDByName(t.Context(), "gold"); err != nil {
		t.Errorf("an open session, after a change of password: %v", err)
	}
	sim.ExpireSessions()
	if _, err := policies.ProfileIDByName(t.Context(), "gold"); !fault.Is(err, &types.NotAuthenticated{}) {
		t.Errorf("an expired session: %v, want NotAuthenticated", err)
	}
}
