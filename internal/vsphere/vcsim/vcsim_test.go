package vcsim_test

import (
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vapi/tags"
	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

const w1 = "/dc1/vm/k8s/w-1"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect logs in as any govmomi program would, trusting the server's authority.
func connect(t *testing.T, sim *vcsim.Server) *govmomi.Client {
	t.Helper()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	check(t, os.WriteFile(ca, sim.CA(), 0o600))
	transport := soap.NewClient(must(soap.ParseURL(sim.Address())), false)
	check(t, transport.SetRootCAs(ca))
	vim := must(vim25.NewClient(t.Context(), transport))
	client := &govmomi.Client{Client: vim, SessionManager: session.NewManager(vim)}
	check(t, client.Login(t.Context(), url.UserPassword(vcsim.User, vcsim.Password)))
	return client
}

func TestAnswersTheCallsOfTheCloudProvider(t *testing.T) {
	sim := vcsim.Run(t, vcsim.Config{
		VMs: []vcsim.VM{
			{Path: "/emea/dc2/vm/w-1", NICs: vcsim.On("k8s", "203.0.113.21/24")},
			{Path: w1, NICs: []vcsim.NIC{{Network: "k8s", Distributed: true, IPs: []string{"192.0.2.21/24"}}}},
		},
		Tags: map[string]map[string]string{"/dc1/host/compute": {"k8s-zone": "eu-a"}},
	})
	ctx, client := t.Context(), connect(t, sim)
	dc := must(find.NewFinder(client.Client, false).Datacenter(ctx, "dc1"))
	search := object.NewSearchIndex(client.Client)

	if found := must(search.FindByUuid(ctx, dc, sim.UUID("/emea/dc2/vm/w-1"), true, nil)); found != nil {
		t.Errorf("found %v of another datacenter", found)
	}
	named := must(search.FindAllByDnsName(ctx, dc, "w-1", true))
	if len(named) != 1 {
		t.Fatalf("found %v by name, want the one in dc1", named)
	}
	var vm mo.VirtualMachine
	check(t, client.RetrieveOne(ctx, named[0].Reference(), []string{"config", "summary", "guest", "resourcePool"}, &vm))
	if vm.Summary.Config.Uuid != sim.UUID(w1) || vm.Guest.Net[0].IpAddress[0] != "192.0.2.21" {
		t.Errorf("UUID %s, NICs %+v", vm.Summary.Config.Uuid, vm.Guest.Net)
	}
	var host mo.HostSystem
	check(t, client.RetrieveOne(ctx, *vm.Summary.Runtime.Host, []string{"summary"}, &host))

	tagging := rest.NewClient(client.Client)
	check(t, tagging.Login(ctx, url.UserPassword(vcsim.User, vcsim.Password)))
	ancestors := must(mo.Ancestors(ctx, client.Client, client.ServiceContent.PropertyCollector, host.Self))
	attached := must(tags.NewManager(tagging).GetAttachedTags(ctx, ancestors[len(ancestors)-2]))
	if len(attached) != 1 || attached[0].Name != "eu-a" {
		t.Errorf("the host's cluster has tags %+v, want eu-a", attached)
	}

	if usage := sim.Usage(); usage.Logins != 2 || usage.OpenSessions != 2 {
		t.Errorf("usage %+v, want 2 logins, both open", usage)
	}
	check(t, tagging.Logout(ctx))
	check(t, client.Logout(ctx))
	if open := sim.Usage().OpenSessions; open != 0 {
		t.Errorf("%d sessions are open after the logouts", open)
	}
}

func TestAnswersInPagesAndListsVAppsInTheirFolder(t *testing.T) {
	vms := vcsim.Fleet("/dc1/vm/k8s/w-", 249, netip.MustParsePrefix("198.18.0.0/16"))
	sim := vcsim.Run(t, vcsim.Config{VMs: append(vms, vcsim.VM{Path: "/dc1/vm/k8s/db", VApp: "shop/data"})})
	ctx, client := t.Context(), connect(t, sim)
	folder := must(object.NewSearchIndex(client.Client).FindByInventoryPath(ctx, "/dc1/vm/k8s"))
	kind := []string{"VirtualMachine"}
	var found []mo.VirtualMachine
	vmView := must(view.NewManager(client.Client).CreateContainerView(ctx, folder.Reference(), kind, true))
	check(t, vmView.Retrieve(ctx, kind, []string{"name"}, &found))

	if more := sim.Usage().Methods["ContinueRetrievePropertiesEx"]; len(found) != 250 || more != 2 {
		t.Errorf("%d VMs with %d further pages, want 250 with 2", len(found), more)
	}
}

func TestADiskOutlivesItsVMOnlyWhenDetached(t *testing.T) {
	sim := vcsim.Run(t, vcsim.Config{VMs: []vcsim.VM{{Path: w1, Disks: []string{"kept"}}, {Path: "/dc1/vm/k8s/w-2"}}})
	check(t, sim.AttachDisk(w1, "lost"))
	if err := sim.AttachDisk("/dc1/vm/k8s/w-2", "lost"); err == nil {
		t.Error("one disk was attached to two VMs")
	}
	check(t, sim.DetachDisk(w1, "kept"))
	check(t, sim.DeleteVM(w1))

	if _, err := os.Stat(sim.DiskFile("kept")); err != nil {
		t.Errorf("the detached disk: %v", err)
	}
	if _, err := os.Stat(sim.DiskFile("lost")); !os.IsNotExist(err) {
		t.Errorf("the attached disk: %v, want it gone", err)
	}
}

func TestRefusesAWrongDescription(t *testing.T) {
	for name, config := range map[string]vcsim.Config{
		"no datacenter":     {VMs: []vcsim.VM{{Path: "/vm/w-1"}}},
		"relative path":     {VMs: []vcsim.VM{{Path: "dc1/vm/w-1"}}},
		"same path twice":   {VMs: []vcsim.VM{{Path: w1}, {Path: w1}}},
		"no prefix length":  {VMs: []vcsim.VM{{Path: w1, NICs: vcsim.On("k8s", "192.0.2.1")}}},
		"host of a cluster": {VMs: []vcsim.VM{{Path: w1, Host: "/dc1/host/esx-1"}}},
		"tag on nothing":    {Tags: map[string]map[string]string{"/dc9": {"zone": "a"}}},
	} {
		if sim, err := vcsim.Start(config); err == nil {
			sim.Close()
			t.Errorf("%s: accepted", name)
		}
	}
}
