package vcenter_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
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
		"k8s|-role|kubeadm-vsphere-datastore|-propagate=true|/dc1/datastore",
	})
}
