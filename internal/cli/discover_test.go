package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testport"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

// atSite starts a simulated vCenter, and makes a working folder whose cluster.yaml names it and ends with more.
func atSite(t *testing.T, config vcsim.Config, more string) *vcsim.Server {
	t.Helper()
	sim := vcsim.Run(t, config)
	t.Setenv("VSPHERE_USER", vcsim.User)
	t.Setenv("VSPHERE_PASSWORD", vcsim.Password)
	inFolder(t, map[string]string{"cluster.yaml": fmt.Sprintf(`apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: prod
kubernetesVersion: v1.34.3
controlPlane: {endpoint: 192.0.2.100}
pools: [{name: control-plane, role: control-plane, vms: ["cp-*"]}, {name: general, vms: ["w-*"]}]
vcenters:
  - server: %s
    thumbprint: %s
    folders: [/dc1/vm/prod]
%s`, sim.Address(), sim.Thumbprint(), more)})
	return sim
}

const siteZones = "zones: {regionCategory: region, zoneCategory: zone}\n"

func twoRacks() vcsim.Config {
	return vcsim.Config{
		VMs: []vcsim.VM{
			{Path: "/dc1/vm/prod/cp-1", UUID: "42000000-0000-0000-0000-000000000001", Host: "/dc1/host/a/esx-1",
				NICs: vcsim.On("k8s", "192.0.2.11/24")},
			{Path: "/dc1/vm/prod/w-1", UUID: "42000000-0000-0000-0000-000000000002", Hostname: "NO", Host: "/dc1/host/b/esx-2",
				NICs: vcsim.On("k8s", "192.0.2.21/24")},
		},
		Tags: map[string]map[string]string{"/dc1": {"region": "eu"}, "/dc1/host/a": {"zone": "eu-a"}, "/dc1/host/b": {"zone": "eu-b"}},
	}
}

func (o outcome) expectStdout(t *testing.T, exit int, want string) {
	t.Helper()
	o.expect(t, exit)
	if diff := cmp.Diff(want, o.stdout); diff != "" {
		t.Errorf("standard output (-want +got):\n%s", diff)
	}
}

func TestDiscoverListsTheNodes(t *testing.T) {
	atSite(t, twoRacks(), siteZones)
	run(t, "discover").expectStdout(t, 0,
		`NAME   ROLE            POOL            NODE-IP      REGION   ZONE   PROVIDER-ID                                      VM
cp-1   control-plane   control-plane   192.0.2.11   eu       eu-a   vsphere://42000000-0000-0000-0000-000000000001   /dc1/vm/prod/cp-1
no     worker          general         192.0.2.21   eu       eu-b   vsphere://42000000-0000-0000-0000-000000000002   /dc1/vm/prod/w-1
`)
	var result struct{ Nodes []map[string]any }
	if err := json.Unmarshal([]byte(run(t, "discover", "-o", "json").stdout), &result); err != nil || len(result.Nodes) != 2 {
		t.Fatalf("got %+v, %v", result, err)
	}
	want := map[string]any{
		"name": "no", "vm": "/dc1/vm/prod/w-1", "role": "worker", "pool": "general", "region": "eu", "zone": "eu-b",
		"providerID": "vsphere://42000000-0000-0000-0000-000000000002", "ips": []any{"192.0.2.21"},
	}
	if diff := cmp.Diff(want, result.Nodes[1]); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestDiscoverDrawsEveryVMInItsPlace(t *testing.T) {
	config := twoRacks()
	config.VMs = append(config.VMs,
		vcsim.VM{Path: "/dc1/vm/prod/w-2", Host: "/dc1/host/b/esx-2", PoweredOff: true},
		vcsim.VM{Path: "/dc1/vm/prod/db\u202e\n1", Host: "/dc1/host/b/esx-3"},
		vcsim.VM{Path: "/dc1/vm/test/cp-1", Host: "/dc1/host/a/esx-1"})
	atSite(t, config, siteZones)
	run(t, "discover", "-o", "tree").expect(t, 1, "error  vm-powered-off  w-2", `127.0.0.1 (vCenter 8.0.3)
└─ dc1
   ├─ a
   │  └─ esx-1
   │     ├─ /dc1/vm/test/cp-1 (outside the folders)
   │     └─ cp-1 (control-plane node cp-1, 192.0.2.11, eu-a)
   └─ b
      ├─ esx-2
      │  ├─ w-1 (worker node no, 192.0.2.21, eu-b)
      │  └─ w-2 (left out)
      └─ esx-3
         └─ db\u202e\u000a1 (not a node)
`)
}

func TestJSONAndYAMLSpellOutWhatCouldActOnATerminal(t *testing.T) {
	config := twoRacks()
	config.VMs = append(config.VMs, vcsim.VM{Path: "/dc1/vm/prod/db\u202e1", Host: "/dc1/host/b/esx-3"})
	atSite(t, config, siteZones)
	for format, want := range map[string]string{"json": `"subject": "db\u202e1"`, "yaml": `subject: "db\u202e1"`} {
		result := run(t, "discover", "-o", format)
		result.expect(t, 0, want)
		if strings.Contains(result.stdout, "\u202e") {
			t.Errorf("-o %s prints the direction mark itself", format)
		}
	}
}

func TestDiscoverPrintsAnAnsibleInventory(t *testing.T) {
	atSite(t, twoRacks(), siteZones)
	run(t, "discover", "-o", "ansible").expectStdout(t, 0, `all:
  children:
    control_plane:
      hosts:
        cp-1: {}
    pool_control_plane:
      hosts:
        cp-1: {}
    pool_general:
      hosts:
        "no": {}
    region_eu:
      hosts:
        cp-1: {}
        "no": {}
    workers:
      hosts:
        "no": {}
    zone_eu_a:
      hosts:
        cp-1: {}
    zone_eu_b:
      hosts:
        "no": {}
  hosts:
    cp-1:
      ansible_host: 192.0.2.11
      provider_id: vsphere://42000000-0000-0000-0000-000000000001
    "no":
      ansible_host: 192.0.2.21
      provider_id: vsphere://42000000-0000-0000-0000-000000000002
`)
}

func TestDiscoverPrintsNoInventoryThatWouldMislead(t *testing.T) {
	config := twoRacks()
	config.VMs[1].PoweredOff = true
	atSite(t, config, "")
	refused := run(t, "discover", "-o", "ansible")
	refused.expectStdout(t, 1, "")
	refused.expect(t, 1, "vm-powered-off")
	run(t, "discover", "-o", "ansible", "--ignore-checks", "vm-powered-off").expect(t, 0, "workers:\n      hosts: {}")

	config = twoRacks()
	config.Tags["/dc1/host/b"]["zone"] = "eu.a"
	atSite(t, config, siteZones)
	run(t, "discover", "-o", "ansible").expect(t, 3, `"eu-a" and "eu.a" would both be the Ansible group zone_eu_a`)
}

func TestASavedTopologyReplacesVCenter(t *testing.T) {
	config := twoRacks()
	config.Listener = testport.Listen(t)
	sim := atSite(t, config, siteZones)
	run(t, "discover", "--save", "saved.yaml", "--dry-run").expect(t, 0, "saved.yaml")
	if _, err := os.Stat("saved.yaml"); err == nil {
		t.Error("a dry run saved the topology")
	}
	run(t, "discover", "--save", "saved.yaml").expect(t, 0)
	live := run(t, "discover", "--save", "saved.yaml")
	sim.Close()
	run(t, "discover", "--topology", "saved.yaml").expectStdout(t, 0, live.stdout)
	if saved, _ := os.ReadFile("saved.yaml"); strings.Contains(string(saved), vcsim.Password) {
		t.Error("the topology holds the password")
	}
}

func TestDiscoverSavesOverNothingButATopology(t *testing.T) {
	sim := atSite(t, twoRacks(), "")
	for _, target := range []string{"cluster.yaml", "."} {
		run(t, "discover", "--save", target).expect(t, 2, "is not a saved topology")
	}
	if calls := sim.Usage().Calls; calls != 0 {
		t.Errorf("%d calls were made first", calls)
	}
}

func TestAMisspeltDatacenterIsAFinding(t *testing.T) {
	atSite(t, twoRacks(), "    datacenters: [dc1, dc9]\n")
	run(t, "check").expect(t, 1, "error  datacenter-not-found  dc9", "1 error")
}

func TestRolesArePrintedWithoutALogin(t *testing.T) {
	sim := atSite(t, twoRacks(), "csi: {clusterID: prod}\n")
	run(t, "check", "--print-roles").
		expect(t, 0, `govc permissions.set -principal "$ACCOUNT" -role kubeadm-vsphere-vm -propagate=true '/dc1/vm/prod'`)
	run(t, "check", "--print-roles", "--list").expect(t, 2)
	if calls := sim.Usage().Calls; calls != 0 {
		t.Errorf("%d calls were made", calls)
	}
}

// twoSites adds a vCenter with a worker, an authority and an account of its own.
func twoSites(t *testing.T) (first, second *vcsim.Server) {
	second = vcsim.Run(t, vcsim.Config{
		VMs:      []vcsim.VM{{Path: "/dc2/vm/edge/w-2", NICs: vcsim.On("k8s", "192.0.2.22/24")}},
		Accounts: []vcsim.Account{{User: "edge@example.com", Password: "another"}},
	})
	first = atSite(t, twoRacks(),
		fmt.Sprintf("  - {server: localhost, port: %d, caFile: ca.pem, credentialsFile: edge.yaml, folders: [/dc2/vm/edge]}\n", second.Port()))
	for name, content := range map[string]string{"ca.pem": string(second.CA()), "edge.yaml": "{user: edge@example.com, password: another}"} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return first, second
}

func TestSeveralVCentersAreReadAtOnce(t *testing.T) {
	first, second := twoSites(t)
	// Neither answers a read until the other has been asked too.
	reading := []chan struct{}{make(chan struct{}), make(chan struct{})}
	for i, sim := range []*vcsim.Server{first, second} {
		arrive := sync.OnceFunc(func() { close(reading[i]) })
		sim.Inject(vcsim.Faults{Before: func(method string) {
			if method == "RetrievePropertiesEx" {
				arrive()
				select {
				case <-reading[1-i]:
				case <-t.Context().Done():
				}
			}
		}})
	}
	run(t, "discover", "--timeout", "2m").expect(t, 0, "/dc1/vm/prod/w-1", "/dc2/vm/edge/w-2")
}

func TestALoginRejectedByOneVCenterEndsTheSessionOfAnother(t *testing.T) {
	first, second := twoSites(t)
	second.SetPassword("edge@example.com", "rotated")
	run(t, "discover").expect(t, 3, "vCenter localhost rejected the login of edge@example.com")
	if one, other := first.Usage(), second.Usage(); one.Logins != 1 || one.OpenSessions != 0 || other.Logins != 1 {
		t.Errorf("the vCenters saw %+v and %+v", one, other)
	}
}

func TestPrivilegesAreCheckedForTheAccountThatWillUseThem(t *testing.T) {
	config := twoRacks()
	config.Accounts = []vcsim.Account{
		{User: vcsim.User, Password: vcsim.Password, Denied: map[string][]string{"/": {"Cns.Searchable"}}},
		{User: "addons@vsphere.local", Password: "another",
			Denied: map[string][]string{"/dc1/vm/prod/w-1": {"VirtualMachine.Config.AddExistingDisk"}}},
	}
	atSite(t, config, "    addonCredentialsFile: addons.yaml\ncsi: {clusterID: prod}\n")
	if err := os.WriteFile("addons.yaml", []byte("{user: addons@vsphere.local, password: another}"), 0o600); err != nil {
		t.Fatal(err)
	}
	got := run(t, "check")
	got.expect(t, 1, "1 error", "privilege-missing", "addons@vsphere.local", "w-1", "VirtualMachine.Config.AddExistingDisk")
	if strings.Contains(got.stdout, "Cns.Searchable") {
		t.Errorf("the reading account was judged:\n%s", got.stdout)
	}
}
