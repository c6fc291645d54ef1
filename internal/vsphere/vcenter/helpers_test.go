package vcenter_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

const (
	prod    = "/dc1/vm/k8s/prod"
	cp1     = prod + "/cp-1"
	w1      = prod + "/w-1"
	uuid    = "42010203-0405-0607-0809-0a0b0c0d0e0f"
	swapped = "03020142-0504-0706-0809-0A0B0C0D0E0F"
)

func small() vcsim.Config {
	return vcsim.Config{VMs: []vcsim.VM{
		{Path: cp1, NICs: vcsim.On("k8s", "192.0.2.11/24")},
		{Path: w1, UUID: uuid, NICs: vcsim.On("k8s", "192.0.2.21/24")},
	}}
}

// twoPages has one more VM in the folder than a page holds.
func twoPages() vcsim.Config {
	return vcsim.Config{VMs: vcsim.Fleet(prod+"/w-", 1001, netip.MustParsePrefix("198.18.0.0/16"))}
}

func plainCluster() *bootstrap.Cluster {
	return &bootstrap.Cluster{
		ControlPlane: bootstrap.ControlPlane{Endpoint: "192.0.2.100:6443"},
		Pools: []bootstrap.Pool{
			{Role: bootstrap.RoleControlPlane, VMs: []string{"cp-*"}},
			{Role: bootstrap.RoleWorker, VMs: []string{"w-*"}},
		},
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{}), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func says(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(diag.Describe(err), text) {
			t.Errorf("error %v, want one with %q", err, text)
		}
	}
}

// open connects, and checks at the test's end that closing leaves no session behind.
func open(t *testing.T, sim *vcsim.Server, server bootstrap.VCenter) *vcenter.Session {
	t.Helper()
	session, err := vcenter.Connect(t.Context(), server, nil, sim.Account())
	check(t, err)
	t.Cleanup(func() {
		session.Close()
		equal(t, "open sessions", sim.Usage().OpenSessions, 0)
	})
	return session
}

func discover(t *testing.T, sim *vcsim.Server, cluster *bootstrap.Cluster, query vcenter.Query, folders ...string) bootstrap.Inventory {
	t.Helper()
	topology, err := vcenter.Sessions{open(t, sim, sim.VCenter(folders...))}.Discover(t.Context(), cluster, query)
	check(t, err)
	return topology.VCenters[0]
}

func paths(vms []bootstrap.VM) []string {
	var found []string
	for _, vm := range vms {
		found = append(found, vm.Path)
	}
	return found
}
