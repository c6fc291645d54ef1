package report

import (
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// topology builds a new one, field by field. Never start from a copy here: a field that is added later would pass unchanged.
func (r *replacer) topology(topology *bootstrap.Topology) *bootstrap.Topology {
	return &bootstrap.Topology{
		APIVersion: bootstrap.APIVersion, Kind: bootstrap.TopologyKind, VCenters: lists.Map(topology.VCenters, r.inventory),
	}
}

func (r *replacer) inventory(in bootstrap.Inventory) bootstrap.Inventory {
	return bootstrap.Inventory{
		Server:     r.name(serverKind, in.Server),
		Port:       in.Port,
		Version:    versionIn(in.Version),
		APIVersion: versionIn(in.APIVersion),
		Certificate: bootstrap.Certificate{
			SHA256: r.name(idKind, in.Certificate.SHA256), SHA1: r.name(idKind, in.Certificate.SHA1), NotAfter: in.Certificate.NotAfter,
		},
		Datacenters:        lists.Map(in.Datacenters, r.paths(datacenterKind)),
		MissingDatacenters: lists.Map(in.MissingDatacenters, r.paths(datacenterKind)),
		Folders:            lists.Map(in.Folders, r.paths(folderKind)),
		MissingFolders:     lists.Map(in.MissingFolders, r.paths(folderKind)),
		VMs:                lists.Map(in.VMs, r.vm),
		Others:             lists.Map(in.Others, r.vm),
		Hosts:              lists.Map(in.Hosts, r.host),
		Categories:         lists.Map(in.Categories, r.names(categoryKind)),
		MissingCategories:  lists.Map(in.MissingCategories, r.names(categoryKind)),
		Tags:               r.tags(in.Tags),
		Datastores:         lists.Map(in.Datastores, r.datastore),
		StoragePolicies:    lists.Map(in.StoragePolicies, r.names(policyKind)),
		MisplacedTags:      lists.Map(in.MisplacedTags, r.misplacedTag),
		AddonUser:          r.name(userKind, in.AddonUser),
		MissingPrivileges:  lists.Map(in.MissingPrivileges, r.missingPrivileges),
	}
}

func (r *replacer) vm(in bootstrap.VM) bootstrap.VM {
	return bootstrap.VM{
		Name:            r.name(vmKind, in.Name),
		Path:            r.path(vmKind, in.Path),
		Ref:             r.name(idKind, in.Ref),
		Datacenter:      r.path(datacenterKind, in.Datacenter),
		Host:            r.path(hostKind, in.Host),
		ResourcePool:    r.path(poolKind, in.ResourcePool),
		UUID:            r.name(idKind, in.UUID),
		InstanceUUID:    r.name(idKind, in.InstanceUUID),
		Hostname:        r.name(nodeKind, in.Hostname),
		Power:           bootstrap.Power(r.word(string(in.Power))),
		Connection:      bootstrap.Connection(r.word(string(in.Connection))),
		ToolsRunning:    in.ToolsRunning,
		Template:        in.Template,
		Placeholder:     in.Placeholder,
		NICs:            lists.Map(in.NICs, r.nic),
		LastKnown:       r.knownNode(in.LastKnown),
		Mark:            r.mark(in.Mark),
		CPUs:            in.CPUs,
		MemoryMB:        in.MemoryMB,
		HardwareVersion: in.HardwareVersion,
		DiskUUID:        in.DiskUUID,
		PVSCSI:          in.PVSCSI,
		ChangeTracking:  in.ChangeTracking,
		Disks:           lists.Map(in.Disks, r.disk),
		PlainDisks:      lists.Map(in.PlainDisks, r.plainDisk),
	}
}

func (r *replacer) nic(in bootstrap.NIC) bootstrap.NIC {
	return bootstrap.NIC{
		Network: r.name(networkKind, in.Network),
		MAC:     r.name(idKind, in.MAC),
		Virtual: in.Virtual,
		Addresses: lists.Map(in.Addresses, func(a bootstrap.Address) bootstrap.Address {
			return bootstrap.Address{IP: r.address(a.IP), Bits: a.Bits, DHCP: a.DHCP}
		}),
	}
}

func (r *replacer) knownNode(in *bootstrap.KnownNode) *bootstrap.KnownNode {
	if in == nil {
		return nil
	}
	return &bootstrap.KnownNode{
		Name:    r.name(nodeKind, in.Name),
		IPs:     lists.Map(in.IPs, r.address),
		Subnets: lists.Map(in.Subnets, r.prefix),
		Rules:   lists.Map(in.Rules, r.prefix),
	}
}

func (r *replacer) mark(in *bootstrap.Mark) *bootstrap.Mark {
	if in == nil {
		return nil
	}
	return &bootstrap.Mark{
		Version:      in.Version,
		Cluster:      r.name(clusterKind, in.Cluster),
		Endpoint:     r.endpoint(in.Endpoint),
		InstanceUUID: r.name(idKind, in.InstanceUUID),
		Template:     r.path(vmKind, in.Template),
		CPUs:         in.CPUs,
		MemoryMB:     in.MemoryMB,
		DiskMB:       in.DiskMB,
		Placement: bootstrap.Placement{
			Cluster:      r.path(folderKind, in.Placement.Cluster),
			Datastore:    r.path(datastoreKind, in.Placement.Datastore),
			ResourcePool: r.path(poolKind, in.Placement.ResourcePool),
			Host:         r.path(hostKind, in.Placement.Host),
		},
		NICs:     lists.Map(in.NICs, r.markedNIC),
		DiskKeys: in.DiskKeys,
		Disks:    lists.Map(in.Disks, r.names(idKind)),
		HostKey:  r.name(idKind, in.HostKey),
	}
}

func (r *replacer) markedNIC(in bootstrap.MarkedNIC) bootstrap.MarkedNIC {
	return bootstrap.MarkedNIC{
		Network: r.path(networkKind, in.Network),
		Address: r.prefix(in.Address),
		Gateway: r.address(in.Gateway),
		DNS:     lists.Map(in.DNS, r.address),
	}
}

func (r *replacer) endpoint(endpoint string) string {
	host, port, err := net.SplitHostPort(endpoint)
	if err != nil {
		return r.name(clusterKind, endpoint)
	}
	return net.JoinHostPort(r.name(clusterKind, host), r.word(port))
}

func (r *replacer) disk(in bootstrap.Disk) bootstrap.Disk {
	return bootstrap.Disk{ID: r.name(idKind, in.ID), File: r.diskFile(in.File)}
}

func (r *replacer) plainDisk(in bootstrap.PlainDisk) bootstrap.PlainDisk {
	return bootstrap.PlainDisk{File: r.diskFile(in.File), Own: in.Own}
}

// diskFile takes a path such as "[shared] w-1/w-1.vmdk".
func (r *replacer) diskFile(file string) string {
	datastore, path, found := strings.Cut(strings.TrimPrefix(file, "["), "] ")
	if !found {
		return r.path(fileKind, file)
	}
	return "[" + r.name(datastoreKind, datastore) + "] " + r.path(fileKind, path)
}

func (r *replacer) host(in bootstrap.Host) bootstrap.Host {
	return bootstrap.Host{
		Name:          r.name(hostKind, in.Name),
		Path:          r.path(hostKind, in.Path),
		Version:       versionIn(in.Version),
		Connection:    bootstrap.Connection(r.word(string(in.Connection))),
		InMaintenance: in.InMaintenance,
		Datastores:    lists.Map(in.Datastores, r.names(idKind)),
	}
}

func (r *replacer) tags(in map[string][]bootstrap.Tag) map[string][]bootstrap.Tag {
	out := map[string][]bootstrap.Tag{}
	for _, object := range slices.Sorted(maps.Keys(in)) {
		path := r.path(folderKind, object)
		for _, tag := range in[object] {
			out[path] = append(out[path], bootstrap.Tag{Category: r.name(categoryKind, tag.Category), Name: r.name(tagKind, tag.Name)})
		}
	}
	return out
}

func (r *replacer) misplacedTag(in bootstrap.MisplacedTag) bootstrap.MisplacedTag {
	return bootstrap.MisplacedTag{
		Category: r.name(categoryKind, in.Category),
		Name:     r.name(tagKind, in.Name),
		Kind:     r.word(in.Kind),
		Object:   r.path(objectKind, in.Object),
	}
}

func (r *replacer) datastore(in bootstrap.Datastore) bootstrap.Datastore {
	return bootstrap.Datastore{
		Name: r.name(datastoreKind, in.Name), Path: r.path(datastoreKind, in.Path), URL: r.name(idKind, in.URL), Type: r.word(in.Type),
	}
}

func (r *replacer) missingPrivileges(in bootstrap.MissingPrivileges) bootstrap.MissingPrivileges {
	return bootstrap.MissingPrivileges{Object: r.path(objectKind, in.Object), Privileges: lists.Map(in.Privileges, r.word)}
}
