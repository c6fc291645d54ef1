package lab

import (
	"fmt"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

// What the vCenter of NewWithTemplates has for `machines`.
const (
	// Template and NewerTemplate boot the same Debian with cloud-init. A clone has its template's path in TemplateFile.
	// Both have vApp options, hardware version 13, no disk UUIDs, and one NIC on NodeNetwork.
	Template, NewerTemplate = "/dc1/vm/templates/debian-12", "/dc1/vm/templates/debian-12-newer"
	TemplateFile            = "/etc/lab-template"

	// ComputeCluster has DRS and the hosts esx-1 to esx-3, which mount Datastore. It is in ZoneA.
	ComputeCluster, Datastore = "/dc1/host/machines", "shared"

	// NodeNetwork is the port group of NodeSubnet, and leases addresses from 192.0.2.51. StorageNetwork is that of StorageSubnet.
	NodeNetwork, StorageNetwork = "k8s", "storage"
	// Gateway is the gateway and the name server on NodeNetwork.
	Gateway = "192.0.2.1"
	// ControlPlaneAddresses and WorkerAddresses are the static ranges of Pools.
	ControlPlaneAddresses, WorkerAddresses = "192.0.2.31-192.0.2.39", "192.0.2.40-192.0.2.50"
)

const (
	firstCloneNumber, firstLeasedNumber = 31, 51

	// templateKey is an advanced setting of each template. Its clones inherit it, and that is how the lab knows them.
	templateKey = "lab.template"
)

// nicNetworks is indexed as nicSubnets is.
var nicNetworks = []string{StorageNetwork, NodeNetwork}

// NewWithTemplates is New with templates and a compute cluster to clone them into, and with Pools in ClusterYAML.
// A clone becomes a bare node when a client of vCenter powers it on. The workstation has an SSH key, and knows no clone's host key.
func NewWithTemplates(t T) *Lab {
	t.Helper()
	return (&Lab{hasTemplates: true}).startForTest(t)
}

// Pools is a change for ClusterYAML: the pools cp-* and w-*, with that many VMs from a template.
func Pools(controlPlanes, workers int, template string) string {
	machines := func(count int, addresses string) string {
		return fmt.Sprintf(`
    machines:
      count: %d
      template: %s
      placement: [{cluster: %s, datastore: %s}]
      networks: [{name: %s, addresses: %s, prefix: 24, gateway: %s, dns: [%[7]s]}]`,
			count, template, ComputeCluster, Datastore, NodeNetwork, addresses, Gateway)
	}
	return fmt.Sprintf(`pools:
  - name: control-plane
    role: control-plane
    vms: ["cp-*"]%s
  - name: workers
    vms: ["w-*"]%s
`, machines(controlPlanes, ControlPlaneAddresses), machines(workers, WorkerAddresses))
}

func addTemplates(config *vcsim.Config) {
	config.Clusters = append(config.Clusters, vcsim.Cluster{Path: ComputeCluster, DRS: true})
	config.Tags[ComputeCluster] = map[string]string{zoneCategory: ZoneA}
	for i := range 3 {
		config.Hosts = append(config.Hosts, vcsim.Host{Path: fmt.Sprint(ComputeCluster, "/esx-", i+1)})
	}
	for _, name := range nicNetworks {
		config.Networks = append(config.Networks, vcsim.Network{Path: "/dc1/network/" + name})
	}
	for _, template := range []string{Template, NewerTemplate} {
		config.VMs = append(config.VMs, vcsim.VM{
			Path: template, Host: ComputeCluster + "/esx-1", Template: true, ExtraConfig: map[string]string{templateKey: template},
			CPUs: 2, MemoryMB: 4096, DiskMB: 10240, NICs: vcsim.On(NodeNetwork), Hardware: 13, VAppConfig: true, NoDiskUUID: true,
		})
	}
}

// prepareForClones starts what a clone needs of the workstation.
func (l *Lab) prepareForClones(t T) {
	t.Helper()
	testbin.Tool(t, templateRoot, ".packages")
	l.startBareServices(t)
	l.Workstation.Run(t, "dnsmasq", "--port=0", "--interface=br1", "--bind-interfaces", "--no-ping", "--leasefile-ro", "--pid-file=",
		fmt.Sprintf("--dhcp-range=%s,%s,1d", address(NodeSubnet, firstLeasedNumber), address(NodeSubnet, lastNumber)),
		"--dhcp-option=option:dns-server,"+Gateway)
}
