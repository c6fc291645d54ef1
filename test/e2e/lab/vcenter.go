package lab

import (
	"path"

	"github.com/google/uuid"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim/cnssim"
)

const (
	// VCenterName is the simulator's name in the lab's DNS. It listens on port 443.
	VCenterName = "vcenter.lab.test"
	// Folder holds the cluster's VMs.
	Folder = "/dc1/vm/k8s/lab"

	// Region is the tag on the cluster's datacenter, and ZoneA and ZoneB those on its two compute clusters.
	Region, ZoneA, ZoneB = "north", "zone-a", "zone-b"

	foreignZone                  = "zone-c"
	regionCategory, zoneCategory = "k8s-region", "k8s-zone"
)

// hostIn names each zone's one ESXi host.
var hostIn = map[string]string{
	ZoneA:       "/dc1/host/zone-a/esx-a",
	ZoneB:       "/dc1/host/zone-b/esx-b",
	foreignZone: "/dc2/host/zone-c/esx-c",
}

// Credentials is the vCenter account, as environment variables.
func Credentials() []string {
	return []string{"VSPHERE_USER=" + vcsim.User, "VSPHERE_PASSWORD=" + vcsim.Password}
}

// VM is a virtual machine in the simulator. Lab.VCenter changes it, given its path.
type VM struct {
	Path string
	// UUID is the BIOS UUID.
	UUID string
}

// ProviderID is what a Node that is bound to this VM has.
func (vm VM) ProviderID() string { return "vsphere://" + vm.UUID }

func (l *Lab) startVCenter(t T) {
	t.Helper()
	server, err := vcsim.Start(vcsim.Config{
		Listener: l.listen(t, VCenterName, 443),
		Names:    []string{VCenterName, hubAddress.String()},
		Services: []vcsim.Service{cnssim.Service},
		Folders:  []string{Folder},
		Hosts:    []vcsim.Host{{Path: hostIn[ZoneA]}, {Path: hostIn[ZoneB]}, {Path: hostIn[foreignZone]}},
		Tags: map[string]map[string]string{
			"/dc1":             {regionCategory: Region},
			"/dc1/host/zone-a": {zoneCategory: ZoneA},
			"/dc1/host/zone-b": {zoneCategory: ZoneB},
			"/dc2":             {regionCategory: "south"},
			"/dc2/host/zone-c": {zoneCategory: foreignZone},
		},
		StoragePolicies: []string{"gold"}, // vcsim.DefaultPolicy needs vSAN, and the lab's datastore is VMFS
	})
	must(t, err)
	l.VCenter = server
}

// addVM adds a VM whose NICs have a number's addresses.
func (l *Lab) addVM(t T, vmPath, hostName, zone string, number int) VM {
	t.Helper()
	vm := vcsim.VM{Path: vmPath, Hostname: hostName, UUID: "42" + uuid.NewString()[2:], Host: hostIn[zone]}
	for nic, network := range []string{"storage", "k8s"} {
		vm.NICs = append(vm.NICs, vcsim.On(network, address(nicSubnets[nic], number).String()+"/24")...)
	}
	must(t, l.VCenter.AddVM(vm))
	return VM{Path: vm.Path, UUID: vm.UUID}
}

// namesakes returns two VMs of other clusters that report a node's host name, adding them if need be.
func (l *Lab) namesakes(t T, name string, number int) []VM {
	t.Helper()
	var vms []VM
	for i, place := range []struct{ folder, zone string }{{"/dc1/vm/k8s/other", ZoneA}, {"/dc2/vm/k8s/lab", foreignZone}} {
		vm := VM{Path: path.Join(place.folder, name)}
		vm.UUID = l.VCenter.UUID(vm.Path)
		if vm.UUID == "" {
			vm = l.addVM(t, vm.Path, name, place.zone, number+(i+1)*lastNumber)
		}
		vms = append(vms, vm)
	}
	return vms
}
