package lab

import (
	"fmt"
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
	config := vcsim.Config{
		Listener: l.listen(t, VCenterName, 443),
		Guests:   l.followVCenter,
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
	}
	if l.hasTemplates {
		addTemplates(&config)
	}
	server, err := vcsim.Start(config)
	must(t, err)
	l.VCenter = server
}

// SecondVCenter is another simulator, with a compute cluster of its own.
type SecondVCenter struct {
	*vcsim.Server
	// HostPort is its server in cluster.yaml, and Folder holds its VMs.
	HostPort, Folder string
	// Region and Zone are its tags, in the categories of the first vCenter.
	Region, Zone string
}

// MoveToSecondVCenter starts a second vCenter, until the test ends, and moves a node's VM there.
// The node's own methods, such as PowerOff, no longer find that VM.
func (l *Lab) MoveToSecondVCenter(t T, node *Node) SecondVCenter {
	t.Helper()
	const name, port, computeCluster = "vcenter-2.lab.test", 8443, "/dc3/host/zone-d"
	second := SecondVCenter{HostPort: fmt.Sprintf("%s:%d", name, port), Folder: "/dc3/vm/k8s/lab", Region: "east", Zone: "zone-d"}
	vm, _ := l.VCenter.VM(node.Path)
	must(t, l.VCenter.DeleteVM(node.Path))
	vm.Path, vm.Host = path.Join(second.Folder, node.Name), computeCluster+"/esx-d"
	node.Path, node.Zone = vm.Path, second.Zone

	server, err := vcsim.Start(vcsim.Config{
		Listener: l.listen(t, name, port),
		Names:    []string{name},
		Guests:   l.followVCenter,
		Services: []vcsim.Service{cnssim.Service},
		VMs:      []vcsim.VM{vm},
		Tags:     map[string]map[string]string{"/dc3": {regionCategory: second.Region}, computeCluster: {zoneCategory: second.Zone}},
	})
	must(t, err)
	t.Cleanup(server.Close)
	second.Server = server
	return second
}

// addVM adds a VM whose NICs have a number's addresses.
func (l *Lab) addVM(t T, vmPath, hostName, zone string, number int) VM {
	t.Helper()
	vm := vcsim.VM{Path: vmPath, Hostname: hostName, UUID: "42" + uuid.NewString()[2:], Host: hostIn[zone]}
	for nic, network := range nicNetworks {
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
