package plancheck

import (
	"net/netip"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

func TestIdentity(t *testing.T) {
	runScenarios(t, "minimal", []scenario{
		{"no control plane VM", func(s site) { s.remove("cp-1") }, "error no-control-plane pools", "(cp-*)"},
		{"no control plane pool", func(s site) { s.Pools[0].Role = bootstrap.RoleWorker },
			"error no-control-plane pools", "add role: control-plane"},
		{"a control plane that is off still counts", func(s site) { s.vm("cp-1").Power = bootstrap.PoweredOff }, "error vm-powered-off cp-1", ""},
		{"a missing folder is the one cause", func(s site) {
			s.found.VMs, s.found.MissingFolders, s.Nodes = nil, s.found.Folders, []bootstrap.NodeOverride{{VM: "w-1"}}
		}, "error folder-not-found /dc1/vm/k8s/lab", ""},

		{"an entry for no VM", func(s site) {
			s.Nodes = []bootstrap.NodeOverride{{VM: "w-1"}, {VM: "/dc1/vm/k8s/lab/cp-1"}, {VM: "w-9"}}
		}, "warning node-entry-unused w-9", ""},
		{"an entry for a VM that is yet to be made", func(s site) {
			s.Pools[0].Machines, s.Nodes = &bootstrap.Machines{Count: new(2)}, []bootstrap.NodeOverride{{VM: "cp-2"}, {VM: "cp-3"}}
		}, "warning node-entry-unused cp-3", ""},

		{"a copy elsewhere that is off", func(s site) {
			other := s.outsider()
			other.UUID, other.InstanceUUID, other.Power = s.vm("w-1").UUID, "5001", bootstrap.PoweredOff
		}, "error uuid-duplicate w-1", "/dc1/vm/dev/other (instance UUID 5001)"},
		{"two nodes with one UUID", func(s site) { s.vm("w-1").UUID = s.vm("cp-1").UUID }, "error uuid-duplicate cp-1", "/dc1/vm/k8s/lab/w-1"},
		{"a placeholder is no copy", func(s site) {
			other := s.outsider()
			other.UUID, other.Hostname, other.Placeholder = s.vm("w-1").UUID, "w-1", true
		}, "", ""},

		{"a namesake elsewhere", func(s site) { s.outsider().Hostname = "W-1.dev.example" }, "warning hostname-twin w-1", "/dc1/vm/dev/other"},
		{"a name that only begins alike", func(s site) { s.outsider().Hostname = "w-10" }, "", ""},

		{"a comma above the datacenter", func(s site) { s.found.Datacenters = []string{"/North, 2/dc1"} },
			"error datacenter-name /North, 2/dc1", "look for /North"},
	})
	runScenarios(t, "two-vcenters", []scenario{
		{"one UUID on two vCenters", func(s site) { s.vm("w-2").UUID = s.vm("w-1").UUID }, "error uuid-duplicate w-1", "/west/"},
		{"one name on two vCenters", func(s site) { s.vm("w-2").Hostname = "w-1" }, "error node-name-duplicate w-1", "/west/"},
	})
}

func TestAddresses(t *testing.T) {
	pin := func(vm, ip string) []bootstrap.NodeOverride {
		return []bootstrap.NodeOverride{{VM: vm, IPs: []netip.Addr{netip.MustParseAddr(ip)}}}
	}
	runScenarios(t, "minimal", []scenario{
		{"one address on two VMs", func(s site) { s.vm("w-1").NICs = s.vm("cp-1").NICs }, "error address-duplicate cp-1", "cp-1, w-1"},
		{"a node's address on a VM elsewhere", func(s site) { s.outsider(s.vm("w-1").NICs...) },
			"warning address-in-use w-1", "/dc1/vm/dev/other"},
		{"on one that is off", func(s site) { s.outsider(s.vm("w-1").NICs...).Power = bootstrap.PoweredOff }, "", ""},
		{"on another port group", func(s site) { s.outsider(s.vm("w-1").NICs[0]).NICs[0].Network = "isolated" }, "", ""},
		{"one bridge address on all", func(s site) {
			bridge := bootstrap.NIC{Addresses: nic("10.96.0.1/16").Addresses}
			s.vm("cp-1").NICs, s.vm("w-1").NICs = append(s.vm("cp-1").NICs, bridge), append(s.vm("w-1").NICs, bridge)
		}, "", ""},

		{"one VM's pin on another", func(s site) {
			s.Network.NodeSubnets, s.Nodes = subnets("192.0.2.0/24"), pin("w-1", "203.0.113.5")
			s.vm("cp-1").NICs, s.vm("w-1").NICs = []bootstrap.NIC{nic("192.0.2.11/24", "203.0.113.5/24")}, []bootstrap.NIC{nic("203.0.113.5/24")}
		}, "error address-disagrees cp-1", "would choose [203.0.113.5]"},
		{"a pinned VM that is off", func(s site) {
			s.Nodes, s.NodeNames, s.vm("w-1").Power = pin("w-1", "192.0.2.9"), bootstrap.NamesFromVM, bootstrap.PoweredOff
		}, "error vm-powered-off w-1", ""},

		{"pods among the services", func(s site) { s.Network.PodSubnets = subnets("10.100.0.0/16") },
			"error subnet-overlap network.podSubnets", "10.96.0.0/12"},
		{"nodes among the pods", func(s site) { s.Network.PodSubnets = subnets("192.0.0.0/16") },
			"error subnet-overlap network.podSubnets", "192.0.2.21 (w-1)"},
		{"a node among the default services", func(s site) { s.vm("w-1").NICs = []bootstrap.NIC{nic("10.100.0.21/24")} },
			"error subnet-overlap network.serviceSubnets", "10.96.0.0/12 holds 10.100.0.21"},
		{"the endpoint among the services", func(s site) { s.ControlPlane.Endpoint = "10.96.0.5:6443" },
			"error subnet-overlap network.serviceSubnets", "the API endpoint"},
		{"vCenter among the services", func(s site) { s.VCenters[0].Address = netip.MustParseAddr("10.96.0.5") },
			"error subnet-overlap network.serviceSubnets", "(vCenter)"},
		{"pods in the rest of the nodes' network", func(s site) { s.Network.PodSubnets = subnets("192.0.2.128/25") },
			"warning subnet-overlap network.podSubnets", "192.0.2.0/24"},
		{"pods next to it", func(s site) { s.Network.PodSubnets = subnets("192.0.3.0/24") }, "", ""},
		{"a service address that a network addon put on a NIC",
			func(s site) { s.vm("w-1").NICs = []bootstrap.NIC{nic("192.0.2.21/24", "10.96.0.10/32")} }, "", ""},

		{"a load balancer holds the endpoint", func(s site) {
			s.ControlPlane.Endpoint = "192.0.2.100:6443"
			s.outsider(nic("192.0.2.100/24"))
		}, "", ""},
		{"the VIP is all that a control plane has", func(s site) { s.ControlPlane.KubeVIP = true }, "error endpoint-in-use cp-1", ""},

		{"DHCP on a control plane", func(s site) { s.vm("cp-1").NICs[0].Addresses[0].DHCP = true }, "warning control-plane-dhcp cp-1", ""},
		{"DHCP on a worker", func(s site) { s.vm("w-1").NICs[0].Addresses[0].DHCP = true }, "", ""},
	})
	runScenarios(t, "highly-available", []scenario{
		{"kube-vip at work", func(s site) { s.vm("cp-2").NICs[1] = nic("192.0.2.100/32", "192.0.2.12/24") }, "", ""},
		{"the VIP on a worker", func(s site) { s.vm("w-1").NICs[1] = nic("192.0.2.100/32", "192.0.2.21/24") }, "error endpoint-in-use w-1", ""},
		{"the VIP in another cluster", func(s site) { s.outsider(nic("192.0.2.100/32")) }, "error endpoint-in-use other", "/dc1/vm/dev/other"},
		{"the VIP on a VM that is off", func(s site) { s.outsider(nic("192.0.2.100/32")).Power = bootstrap.PoweredOff }, "", ""},
		{"the VIP in another subnet", func(s site) { s.ControlPlane.Endpoint = "192.0.3.100:6443" },
			"warning endpoint-off-link controlPlane.endpoint", "cp-3 (192.0.2.0/24)"},
		{"a load balancer in another subnet", func(s site) { s.ControlPlane = bootstrap.ControlPlane{Endpoint: "192.0.3.100:6443"} }, "", ""},
		{"a subnet of unknown length", func(s site) { s.vm("cp-1").NICs[1].Addresses[0].Bits = 0 }, "", ""},
		{"DHCP on the storage NIC", func(s site) { s.vm("cp-1").NICs[0].Addresses[0].DHCP = true }, "", ""},
	})
}

func TestZones(t *testing.T) {
	const west, zone = "/west/host/main", "k8s-zone"
	inWest := func(change func(site)) func(site) {
		return func(s site) {
			s.found = &s.topology.VCenters[1]
			change(s)
		}
	}
	onlyOnTheFolder := inWest(func(s site) {
		delete(s.found.Tags, west)
		s.tag("/west/vm/k8s/wide", zone, "west-a")
	})
	runScenarios(t, "two-vcenters", []scenario{
		{"no tag", inWest(func(s site) { delete(s.found.Tags, west) }), "error zone-missing w-2", `govc tags.attach -c "k8s-zone"`},
		{"no category", inWest(func(s site) {
			delete(s.found.Tags, west)
			s.found.Categories = []string{"k8s-region"}
		}), "error zone-missing w-2", "does not exist on vc-west.example.com"},
		{"a category that only CSI needs", func(s site) {
			s.CSI.Topology = &bootstrap.CSITopology{Categories: []string{"rack"}}
			s.tag("/east", "rack", "one")
		}, "error zone-missing w-2", "CSI driver"},
		{"a tag that CSI does not see", onlyOnTheFolder, "error zone-disagrees w-2", `finds "west-a"`},
		{"the same without CSI", func(s site) {
			onlyOnTheFolder(s)
			s.CSI = nil
		}, "", ""},
		{"a tag that is no label value", inWest(func(s site) { s.found.Tags[west][0].Name = "Hall 2" }), "error zone-invalid w-2", `"Hall 2"`},
		{"two tags of one category", inWest(func(s site) { s.tag(west, zone, "west-b") }), "error zone-invalid w-2", "west-a and west-b"},
	})
}

func TestPlacement(t *testing.T) {
	size := func(name string, cpus, memory int) func(site) {
		return func(s site) { s.vm(name).CPUs, s.vm(name).MemoryMB = cpus, memory }
	}
	runScenarios(t, "highly-available", []scenario{
		{"two of three on one host", func(s site) { s.vm("cp-2").Host = s.vm("cp-1").Host },
			"warning control-plane-placement cp-1", "cp-1, cp-2 run on one ESXi host, esx-1"},
		{"two of five on one host", func(s site) { s.Pools[0].VMs = []string{"cp-*", "w-*"} }, "", ""},
		{"two control planes", func(s site) { s.remove("cp-3") }, "warning control-plane-even pools", ""},
		{"one CPU", size("cp-1", 1, 4096), "error control-plane-size cp-1", "has 1 CPU and"},
		{"too little memory", size("cp-1", 2, 1699), "error control-plane-size cp-1", ""},
		{"just enough", size("cp-1", 2, 1700), "", ""},
		{"a small worker", size("w-1", 1, 512), "", ""},
		{"too small and off", func(s site) {
			size("cp-1", 1, 512)(s)
			s.vm("cp-1").Power = bootstrap.PoweredOff
		}, "error vm-powered-off cp-1; error control-plane-size cp-1", ""},

		{"an API too old for CSI", func(s site) { s.found.Version, s.found.APIVersion = "6.7.0", "6.7.2" },
			"error vsphere-version-old vc.example.com", ""},
		{"6.7 Update 3", func(s site) { s.found.Version, s.found.APIVersion = "6.7.0", "6.7.3" }, "", ""},
		{"a host too old for CSI", func(s site) { s.found.Hosts[1].Version = "6.5.0" }, "error vsphere-version-old esx-2", ""},
	})
	expiresIn := func(days time.Duration) func(site) {
		return func(s site) { s.found.Certificate.NotAfter = today.Add(days * 24 * time.Hour) }
	}
	runScenarios(t, "minimal", []scenario{
		{"vCenter 6.5", func(s site) { s.found.Version = "6.5.0" }, "error vsphere-version-old vc.example.com", ""},
		{"insecure", func(s site) { s.VCenters[0].Insecure = true }, "warning tls-insecure vc.example.com", ""},
		{"a certificate with 30 days left", expiresIn(30), "warning certificate-expiring vc.example.com", "2030-01-31"},
		{"one with 31", expiresIn(31), "", ""},
		{"an expired one with its thumbprint", func(s site) {
			expiresIn(-1)(s)
			s.VCenters[0].Thumbprint, s.found.Certificate.SHA1 = "AB:CD", "AB:CD"
		}, "error certificate-expiring vc.example.com", "expired on 2029-12-31"},
		{"an expired one that has been replaced since the topology was saved", func(s site) {
			expiresIn(-1)(s)
			s.VCenters[0].Thumbprint, s.found.Certificate.SHA1 = "EF:01", "AB:CD"
		}, "warning certificate-expiring vc.example.com", ""},
	})
}

func TestStorage(t *testing.T) {
	user := func(name string) func(site) { return func(s site) { s.found.AddonUser = name } }
	class := func(datastore string) func(site) {
		return func(s site) {
			s.found.Datastores = append(s.found.Datastores,
				bootstrap.Datastore{Name: "local", Path: "/dc1/datastore/local", URL: "ds:///local/"},
				bootstrap.Datastore{Name: "shared", Path: "/dc2/datastore/shared", URL: "ds:///other/"})
			s.found.Hosts[0].Datastores = append(s.found.Hosts[0].Datastores, "ds:///local/")
			s.CSI.StorageClasses[0].Datastore = datastore
		}
	}
	runScenarios(t, "air-gapped", []scenario{
		{"no disk UUIDs", func(s site) { s.vm("w-1").DiskUUID = false }, "error disk-uuid-off w-1", "off and on"},
		{"hardware 14", func(s site) { s.vm("w-1").HardwareVersion = 14 }, "error hardware-version-old w-1", ""},
		{"hardware 15", func(s site) { s.vm("w-1").HardwareVersion = 15 }, "", ""},
		{"no PVSCSI", func(s site) { s.vm("w-1").PVSCSI = false }, "warning no-pvscsi w-1", ""},
		{"tracking on one", func(s site) { s.vm("w-1").ChangeTracking = true }, "warning cbt-mixed w-1", "off for cp-1"},
		{"tracking on all", func(s site) { s.vm("cp-1").ChangeTracking, s.vm("w-1").ChangeTracking = true, true }, "", ""},
		{"hardware that vCenter cannot read", func(s site) {
			s.vm("w-1").Connection, s.vm("w-1").DiskUUID, s.vm("w-1").PVSCSI = "inaccessible", false, false
		}, "error vm-unreachable w-1", ""},
		{"none of it without CSI", func(s site) { s.CSI, s.found.AddonUser, s.vm("w-1").DiskUUID = nil, "svc", false }, "", ""},

		{"no domain", user("svc-k8s"), "error user-without-domain svc-k8s", ""},
		{"an underscore in the domain", user("svc@my_lab"), "error user-without-domain svc@my_lab", ""},
		{"a Windows name", user(`LAB\svc_k8s`), "", ""},

		{"one role missing on two objects", func(s site) {
			s.found.MissingPrivileges = []bootstrap.MissingPrivileges{
				{Object: "/", Privileges: []string{"Cns.Searchable"}},
				{Object: "/dc1", Privileges: []string{"Cns.Searchable"}},
			}
		}, "error privilege-missing k8s-addons@vsphere.local", "lacks Cns.Searchable on the vCenter's root folder, /dc1"},

		{"only local disks", func(s site) { s.found.Hosts[1].Datastores = []string{"ds:///local/"} },
			"error datastore-not-shared csi", "esx-1, esx-2"},
		{"a class on a local disk", class("local"), "error datastore-not-shared standard", "not mounted on esx-2"},
		{"a name that another VM's host has too", class("shared"), "", ""},
		{"an old host of a VM that is no node", func(s site) {
			s.found.Hosts = append(s.found.Hosts, bootstrap.Host{Name: "old", Path: "/dc2/host/old", Version: "6.5.0"})
		}, "", ""},
		{"a class on no datastore", class("absent"), "error datastore-not-shared standard", "use one of: shared, local"},
		{"a class on an ambiguous name", func(s site) {
			class("shared")(s)
			s.found.Hosts[1].Datastores = append(s.found.Hosts[1].Datastores, "ds:///other/")
		}, "error datastore-not-shared standard", "several datastores"},
		{"a class by path", class("/dc1/datastore/shared"), "", ""},
	})
	idleHost := func(cluster string) func(site) {
		return func(s site) {
			s.found.Hosts = append(s.found.Hosts, bootstrap.Host{Name: "idle", Path: cluster + "/idle"})
		}
	}
	misplace := func(tag string) func(site) {
		return func(s site) {
			s.found.MisplacedTags = []bootstrap.MisplacedTag{
				{Category: "k8s-zone", Name: tag, Kind: "Datastore", Object: "/dc1/datastore/shared"},
				{Category: "k8s-zone", Name: tag, Kind: "VirtualMachine", Object: "/dc1/vm/db"},
			}
		}
	}
	withoutTopology := func(change func(site)) func(site) {
		return func(s site) {
			change(s)
			s.CSI.Topology = &bootstrap.CSITopology{Disabled: true}
		}
	}
	runScenarios(t, "highly-available", []scenario{
		{"each zone has its own datastore", func(s site) { s.found.Hosts[1].Datastores = []string{"ds:///b/"} }, "", ""},
		{"a host of the zone runs no node and mounts nothing", idleHost("/dc1/host/rack-a"),
			"error datastore-not-shared csi", "north/north-a (esx-1, idle)"},
		{"the same without topology", withoutTopology(idleHost("/dc1/host/rack-a")), "", ""},
		{"such a host in maintenance", func(s site) {
			idleHost("/dc1/host/rack-a")(s)
			s.found.Hosts[3].InMaintenance = true
		}, "", ""},
		{"such a host in no zone", idleHost("/dc1/host/other"), "", ""},
		{"a second compute cluster with the zone's tag", func(s site) {
			idleHost("/dc1/host/other")(s)
			s.tag("/dc1/host/other", "k8s-zone", "north-b")
		}, "error datastore-not-shared csi", "north/north-b (esx-2, idle)"},

		{"a zone's tag on a datastore and a VM", misplace("north-a"),
			"error zone-tag-misplaced north-a", "Datastore /dc1/datastore/shared, VirtualMachine /dc1/vm/db"},
		{"the tag of a zone without nodes", misplace("south-a"), "", ""},
		{"a misplaced tag without topology", withoutTopology(misplace("north-a")), "", ""},
	})
}
