package vcsim

import (
	"path"
	"slices"
	"strings"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// defaultNetwork is that of a template which names none.
const defaultNetwork = "VM Network"

// network is a port group in the registry.
type network struct {
	Network
	object *mo.Network
	// datacenter is a path.
	datacenter string
	// backing connects a virtual NIC to it.
	backing types.BaseVirtualDeviceBackingInfo
}

func (vm VM) networkPath(nic NIC) string { return vm.datacenter() + "/network/" + nic.Network }

// nicName is the network as NIC.Network names it.
func (n *network) nicName() string { return strings.TrimPrefix(n.Path, n.datacenter+"/network/") }

func (inv *inventory) networkAt(at string) *network {
	if i := slices.IndexFunc(inv.networks, func(n *network) bool { return n.Path == at }); i >= 0 {
		return inv.networks[i]
	}
	return nil
}

// network returns the one at a path, which it makes if there is none.
func (inv *inventory) network(spec Network) (*network, error) {
	if existing := inv.networkAt(spec.Path); existing != nil {
		return existing, nil
	}
	dc, err := inv.datacenterOf(spec.Path, "network")
	if err != nil {
		return nil, err
	}
	n, name := &network{Network: spec, datacenter: inv.paths[dc.Self]}, path.Base(spec.Path)
	if spec.Distributed {
		_, err = ensure(inv, spec.Path, &mo.DistributedVirtualPortgroup{}, func(group *mo.DistributedVirtualPortgroup) {
			dvs := inv.distributedSwitch(dc)
			group.Key = group.Self.Value
			group.Config = types.DVPortgroupConfigInfo{Key: group.Key, Name: name, DistributedVirtualSwitch: &dvs.Self}
			port := types.DistributedVirtualSwitchPortConnection{PortgroupKey: group.Key, SwitchUuid: dvs.Uuid}
			n.object, n.backing = &group.Network, &types.VirtualEthernetCardDistributedVirtualPortBackingInfo{Port: port}
		})
	} else {
		_, err = ensure(inv, spec.Path, &mo.Network{}, func(object *mo.Network) {
			backing := &types.VirtualEthernetCardNetworkBackingInfo{Network: &object.Self}
			backing.DeviceName = name
			n.object, n.backing = object, backing
		})
	}
	if err != nil {
		return nil, err
	}
	n.object.Name, n.object.Summary = name, &types.NetworkSummary{Network: &n.object.Self, Name: name, Accessible: true}
	inv.networks, dc.Network = append(inv.networks, n), append(dc.Network, n.object.Self)
	for _, host := range inv.hosts {
		inv.connect(host, n)
	}
	return n, nil
}

// distributedSwitch returns a datacenter's only one.
func (inv *inventory) distributedSwitch(dc *simulator.Datacenter) *mo.VmwareDistributedVirtualSwitch {
	folder := inv.paths[dc.NetworkFolder]
	dvs, exists := inv.objects[folder+"/DSwitch"].(*mo.VmwareDistributedVirtualSwitch)
	if !exists {
		dvs = &mo.VmwareDistributedVirtualSwitch{}
		dvs.Uuid = uuidFrom(0x50, inv.paths[dc.Self])
		inv.add(folder+"/DSwitch", dvs, inv.objects[folder], nil)
	}
	return dvs
}

// connect gives a host a network, if it is one of those that have it.
func (inv *inventory) connect(host *simulator.HostSystem, n *network) {
	at := inv.paths[host.Self]
	if !strings.HasPrefix(at, n.datacenter+"/host/") || n.Hosts != nil && !slices.Contains(n.Hosts, at) {
		return
	}
	host.Network, n.object.Host = append(host.Network, n.object.Self), append(n.object.Host, host.Self)
	cluster := inv.clusterOf(at)
	cluster.Network = lists.Union(cluster.Network, n.object.Self)
}

// networkOn returns the network of a host that a NIC's backing leads to, or nil. A standard port group goes by its name alone.
func (inv *inventory) networkOn(host string, backing types.BaseVirtualDeviceBackingInfo) *network {
	for _, n := range inv.networks {
		if slices.Contains(n.object.Host, inv.objects[host].Reference()) && n.isBehind(backing) {
			return n
		}
	}
	return nil
}

func (n *network) isBehind(backing types.BaseVirtualDeviceBackingInfo) bool {
	switch backing := backing.(type) {
	case *types.VirtualEthernetCardNetworkBackingInfo:
		return !n.Distributed && backing.DeviceName == n.object.Name
	case *types.VirtualEthernetCardDistributedVirtualPortBackingInfo:
		own, ok := n.backing.(*types.VirtualEthernetCardDistributedVirtualPortBackingInfo)
		return ok && backing.Port.PortgroupKey == own.Port.PortgroupKey && backing.Port.SwitchUuid == own.Port.SwitchUuid
	}
	return false
}
