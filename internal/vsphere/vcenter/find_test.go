package vcenter_test

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func TestFindReadsOnlyWhatLiesAboveTheVM(t *testing.T) {
	const host = "/emea/dc1/host/hall/rack/esx-7"
	sim := vcsim.Run(t, vcsim.Config{VMs: []vcsim.VM{{Path: "/emea/dc1/vm/k8s/w-1", VApp: "outer/inner", UUID: uuid, Host: host}}})
	sessions := vcenter.Sessions{open(t, sim, sim.VCenter())}
	for _, connection := range []bootstrap.Connection{bootstrap.Connected, "notResponding"} {
		check(t, sim.SetHostConnected(host, connection == bootstrap.Connected))
		sim.ResetUsage()
		topology, err := sessions.Find(t.Context(), uuid)
		check(t, err)
		found := topology.VCenters[0]
		equal(t, "VMs", paths(found.Others), []string{"/emea/dc1/vm/k8s/outer/inner/w-1"})
		equal(t, "datacenter", found.Others[0].Datacenter, "/emea/dc1")
		equal(t, "hosts", found.Hosts, []bootstrap.Host{{Name: "esx-7", Path: host, Version: "8.0.3", Connection: connection}})
		equal(t, "calls, none for a view of the inventory", sim.Usage().Methods, map[string]int{"FindAllByUuid": 2, "RetrievePropertiesEx": 2})
	}
}

func TestFindTellsAVMsOwnDisksFromAttachedOnes(t *testing.T) {
	want := []bootstrap.PlainDisk{
		{File: "[shared] w-1/w-1.vmdk", Own: true},
		{File: "[shared] w-1/containers.vmdk", Own: true},
		{File: "[fast] w-1/etcd.vmdk", Own: true},
		{File: "[vsan] 5f2a1c64-0d3e/w-1_2-000001.vmdk", Own: true},
		{File: "[shared] kubevols/pvc-1.vmdk"},
		{File: "[shared] w-1-old/w-1_1.vmdk"},
		{File: "[fast] w-10/w-10_1.vmdk"},
		{File: "[shared] data.vmdk"},
	}
	vm := vcsim.VM{Path: w1, UUID: uuid, Disks: []string{"volume"}}
	for _, disk := range want[1:] {
		vm.PlainDisks = append(vm.PlainDisks, disk.File)
	}
	sim := vcsim.Run(t, vcsim.Config{VMs: []vcsim.VM{vm}})
	topology, err := vcenter.Sessions{open(t, sim, sim.VCenter())}.Find(t.Context(), uuid)
	check(t, err)
	equal(t, "plain disks", topology.VCenters[0].Others[0].PlainDisks, want)
}
