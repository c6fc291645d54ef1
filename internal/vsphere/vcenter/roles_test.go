package vcenter_test

import (
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

// govcCalls runs the script with a stand-in for govc that knows no role and prints its arguments.
func govcCalls(t *testing.T, cluster *bootstrap.Cluster) []string {
	t.Helper()
	const standIn = `govc() { [ "$1" != role.ls ] && (IFS='|'; printf '%s\n' "$*"); }; ACCOUNT=k8s READER=ops` + "\n"
	output, err := exec.CommandContext(t.Context(), "sh", "-ec", standIn+vcenter.RoleCommands(cluster)).CombinedOutput()
	check(t, err)
	return strings.Split(strings.TrimSpace(strings.ReplaceAll(string(output), "permissions.set|-principal|", "")), "\n")
}

func TestWithoutCSIReadOnlyIsEnough(t *testing.T) {
	cluster := plainCluster()
	cluster.VCenters = []bootstrap.VCenter{
		{Server: "vc", Port: 443, Folders: []string{"/emea/dc1/vm"}, Datacenters: []string{"dc1"}, AddonCredentialsFile: "a.yaml"},
	}
	equal(t, "calls", govcCalls(t, cluster), []string{
		"k8s|-role|ReadOnly|-propagate=false|/",
		"k8s|-role|ReadOnly|-propagate=false|/emea",
		"k8s|-role|ReadOnly|-propagate=true|/emea/dc1",
		"ops|-role|ReadOnly|-propagate=false|/",
		"ops|-role|ReadOnly|-propagate=false|/emea",
		"ops|-role|ReadOnly|-propagate=true|/emea/dc1",
	})
}

func TestCSIGetsItsRolesAndAFolderNameStaysText(t *testing.T) {
	cluster := withCSI()
	cluster.VCenters = []bootstrap.VCenter{{Server: "vc", Port: 443, Folders: []string{"/dc1/vm/Bob's $HOME [a]"}}}
	equal(t, "calls", govcCalls(t, cluster)[2:], []string{
		"role.create|kubeadm-vsphere-search|Cns.Searchable|StorageProfile.View",
		"role.create|kubeadm-vsphere-vm|VirtualMachine.Config.AddExistingDisk|VirtualMachine.Config.AddRemoveDevice",
		"role.create|kubeadm-vsphere-datastore|Datastore.FileManagement",
		"k8s|-role|kubeadm-vsphere-search|-propagate=false|/",
		`k8s|-role|kubeadm-vsphere-vm|-propagate=true|/dc1/vm/Bob's $HOME \[a]`,
		"k8s|-role|kubeadm-vsphere-datastore|-propagate=true|/dc1",
	})
}

func TestTheScriptGrantsOnlyWhereVCenterTakesAPermission(t *testing.T) {
	sim := vcsim.Run(t, vcsim.Config{Folders: []string{prod, "/dc2/vm"}})
	address := &url.URL{Scheme: "https", Host: sim.Address(), Path: "/sdk", User: url.UserPassword(vcsim.User, vcsim.Password)}
	client, err := govmomi.NewClient(t.Context(), address, true)
	check(t, err)
	grant := func(path string) error {
		entity := client.ServiceContent.RootFolder
		if path != "/" {
			found, err := object.NewSearchIndex(client.Client).FindByInventoryPath(t.Context(), path)
			if found == nil {
				t.Fatalf("no object %s: %v", path, err)
			}
			entity = found.Reference()
		}
		return object.NewAuthorizationManager(client.Client).SetEntityPermissions(t.Context(), entity, []types.Permission{{Principal: "k8s"}})
	}
	for _, path := range []string{"/dc1/datastore", "/dc2/vm"} {
		equal(t, "the simulator refuses "+path, fault.Is(grant(path), &types.InvalidArgument{}), true)
	}

	cluster := withCSI()
	cluster.VCenters = []bootstrap.VCenter{{Server: "vc", Port: 443, Folders: []string{prod, "/dc2/vm/"}, AddonCredentialsFile: "a.yaml"}}
	held := map[string]string{}
	for _, call := range govcCalls(t, cluster) {
		if words := strings.Split(call, "|"); words[0] != "role.create" {
			check(t, grant(words[4]))
			held[words[0]+" "+words[4]] = words[2]
		}
	}
	equal(t, "the roles in the end", held, map[string]string{
		"k8s /": "kubeadm-vsphere-search", "k8s " + prod: "kubeadm-vsphere-vm",
		"k8s /dc1": "kubeadm-vsphere-datastore", "k8s /dc2": "kubeadm-vsphere-datacenter",
		"ops /": "kubeadm-vsphere-policies", "ops /dc1": "ReadOnly", "ops /dc2": "ReadOnly",
	})
}

// rolesHeld returns the role that each account has on each object in the end, and the privileges of each role.
func rolesHeld(t *testing.T, cluster *bootstrap.Cluster) (held map[string]string, privileges map[string][]string) {
	t.Helper()
	held, privileges = map[string]string{}, map[string][]string{}
	for _, call := range govcCalls(t, cluster) {
		switch words := strings.Split(call, "|"); {
		case words[0] == "role.create":
			privileges[words[1]] = words[2:]
		case words[2] != "ReadOnly":
			held[words[0]+" "+words[4]] = strings.TrimPrefix(words[2], "kubeadm-vsphere-")
		}
	}
	return held, privileges
}

func withMachinePools(cluster *bootstrap.Cluster, server bootstrap.VCenter) *bootstrap.Cluster {
	server.Server, server.Port, server.Folders = "vc", 443, []string{prod}
	cluster.VCenters = []bootstrap.VCenter{server}
	cluster.Pools[0].Machines = &bootstrap.Machines{
		Template: ubuntuTemplate, Placement: []bootstrap.Placement{onCompute}, Networks: []bootstrap.MachineNetwork{{Name: "192.0.2.0/24"}},
	}
	cluster.Pools[1].Machines = &bootstrap.Machines{
		Template:  "library:images/ubuntu",
		Placement: []bootstrap.Placement{{Cluster: "/dc1/host/west", ResourcePool: "gold", Datastore: "/dc1/datastore/ssd/fast"}},
	}
	return cluster
}

func TestMachinesAndFencingGetRolesForTheirOwnAccounts(t *testing.T) {
	t.Setenv("MACHINES", "maker")
	t.Setenv("FENCER", "fencer")
	cluster := withMachinePools(plainCluster(), bootstrap.VCenter{MachineCredentialsFile: "m.yaml", FencingCredentialsFile: "f.yaml"})
	cluster.Fencing = true
	want := map[string]string{
		"maker " + prod: "machines", "maker " + ubuntuTemplate: "template",
		"maker /dc1/host/compute": "placement", "maker /dc1/host/west/Resources/gold": "placement",
		"maker /dc1/datastore/shared": "placement", "maker /dc1/datastore/ssd/fast": "placement",
		"maker /dc1/network/192.0.2.0%2f24": "placement", "fencer " + prod: "fencing",
	}
	held, privileges := rolesHeld(t, cluster)
	equal(t, "roles", held, want)
	equal(t, "the role for fencing", privileges["kubeadm-vsphere-fencing"], []string{"VirtualMachine.Interact.PowerOff"})

	t.Setenv("DRS_RULES", "yes")
	want["maker /dc1/host/compute"] = "drs"
	held, privileges = rolesHeld(t, cluster)
	equal(t, "roles with DRS rules", held, want)
	equal(t, "the role for DRS rules", privileges["kubeadm-vsphere-drs"],
		[]string{"Resource.AssignVMToPool", "VApp.Import", "Datastore.AllocateSpace", "Network.Assign", "Host.Inventory.EditCluster"})
}

func TestOneAccountForMachinesAndCSIKeepsThePrivilegesForVolumes(t *testing.T) {
	held, privileges := rolesHeld(t, withMachinePools(withCSI(), bootstrap.VCenter{}))
	for object, needed := range map[string][]string{
		prod:                    {"VirtualMachine.Config.AddExistingDisk", "VirtualMachine.Inventory.Delete"},
		"/dc1/datastore/shared": {"Datastore.FileManagement", "Datastore.AllocateSpace"},
	} {
		for _, privilege := range needed {
			equal(t, privilege+" on "+object, slices.Contains(privileges["kubeadm-vsphere-"+held["k8s "+object]], privilege), true)
		}
	}
}
