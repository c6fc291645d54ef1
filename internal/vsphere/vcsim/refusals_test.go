package vcsim_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func TestChangesPermissionsOnlyWhereVCenterDoes(t *testing.T) {
	sim := vcsim.Run(t, twoHosts())
	client := connect(t, sim)
	manager := object.NewAuthorizationManager(client.Client)
	expect := func(name string, entity types.ManagedObjectReference, want types.BaseMethodFault) {
		t.Helper()
		granted := manager.SetEntityPermissions(t.Context(), entity, []types.Permission{{Principal: "k8s", RoleId: -2}})
		removed := manager.RemoveEntityPermission(t.Context(), entity, "k8s", false)
		for _, err := range []error{granted, removed} {
			if want == nil && err != nil || want != nil && !fault.Is(err, want) {
				t.Errorf("%s: the grant: %v; the removal: %v; want %T", name, granted, removed, want)
				return
			}
		}
	}

	for _, path := range []string{"/dc1/vm", "/dc1/host", "/dc1/datastore", "/dc1/network", "/dc1/host/compute/Resources"} {
		expect(path, lookUp(t, client, path), &types.InvalidArgument{})
	}
	for _, path := range []string{"/dc1", "/dc1/vm/k8s", w1, "/dc1/host/compute", esx1, "/dc1/datastore/shared"} {
		expect(path, lookUp(t, client, path), nil)
	}
	expect("the root", client.ServiceContent.RootFolder, nil)
	vm := lookUp(t, client, w1)
	check(t, sim.DeleteVM(w1))
	expect("a deleted VM", vm, &types.ManagedObjectNotFound{})
}

func TestRejectsALoginInVCentersWords(t *testing.T) {
	sim := vcsim.Run(t, vcsim.Config{})
	client := connect(t, sim)
	check(t, client.Logout(t.Context()))
	sim.SetPassword(vcsim.User, "another")

	const want = "ServerFaultCode: Cannot complete login due to an incorrect user name or password."
	for name, account := range map[string]*url.Userinfo{
		"the empty one that the cloud provider tries first": url.UserPassword("", ""),
		"the old password": url.UserPassword(vcsim.User, vcsim.Password),
		"an unknown user":  url.UserPassword("nobody@vsphere.local", "another"),
	} {
		if err := client.Login(t.Context(), account); !fault.Is(err, &types.InvalidLogin{}) || err.Error() != want {
			t.Errorf("%s: %v, want %s", name, err, want)
		}
		if err := rest.NewClient(client.Client).Login(t.Context(), account); !rest.IsStatusError(err, http.StatusUnauthorized) {
			t.Errorf("%s, for tags: %v, want status 401", name, err)
		}
	}
	check(t, client.Login(t.Context(), url.UserPassword(vcsim.User, "another")))
}

func TestRefusesAQuestionAboutPrivilegesOnNothing(t *testing.T) {
	manager := object.NewAuthorizationManager(connect(t, vcsim.Run(t, vcsim.Config{})).Client)
	_, err := manager.HasUserPrivilegeOnEntities(t.Context(), nil, vcsim.User, []string{"System.Read"})
	if !fault.Is(err, &types.InvalidRequest{}) {
		t.Errorf("%v, want InvalidRequest", err)
	}
}

func TestALinuxGuestDoesNotSayThatItsAddressIsLeased(t *testing.T) {
	leased := []vcsim.NIC{{Network: "k8s", DHCP: true, IPs: []string{"192.0.2.21/24"}}}
	const windows = "/dc1/vm/k8s/windows"
	client := connect(t, vcsim.Run(t, vcsim.Config{VMs: []vcsim.VM{{Path: w1, NICs: leased}, {Path: windows, NICs: leased, Windows: true}}}))
	for vm, want := range map[string]string{w1: "", windows: "dhcp"} {
		config := read[mo.VirtualMachine](t, client, vm, "guest.net").Guest.Net[0].IpConfig
		if config.IpAddress[0].Origin != want || config.Dhcp != nil {
			t.Errorf("%s reports %+v, want the origin %q and no DHCP settings", vm, config, want)
		}
	}
}
