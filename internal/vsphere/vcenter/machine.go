package vcenter

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// The summary is what the cloud provider reads, and it stays available when a VM's files are unreadable.
const (
	uuidProperty         = "summary.config.uuid"
	hostnameProperty     = "guest.hostName"
	nicsProperty         = "guest.net"
	devicesProperty      = "config.hardware.device"
	vmxProperty          = "summary.config.vmPathName"
	cpusProperty         = "summary.config.numCpu"
	memoryProperty       = "summary.config.memorySizeMB"
	firstAddressProperty = "guest.ipAddress"
)

// machine is a VM with the references that its paths came from.
type machine struct {
	bootstrap.VM
	ref, parent, host, pool ref
	// devicesUnreadable means that vCenter returned a fault in place of the devices.
	devicesUnreadable bool
}

func (t *tree) machineProperties(options readOptions) types.PropertySpec {
	paths := []string{
		"name", "parent", uuidProperty, "summary.config.instanceUuid", "summary.config.template", "summary.config.managedBy",
		"runtime.host", "runtime.powerState", "runtime.connectionState", hostnameProperty, "guest.toolsRunningStatus", nicsProperty,
	}
	if t.hasVApps {
		paths = append(paths, "parentVApp")
	}
	if options.tags() {
		paths = append(paths, "resourcePool")
	}
	if options.csi || options.everywhere || options.marks {
		paths = append(paths, "config.version", "config.flags.diskUuidEnabled", "config.changeTrackingEnabled", devicesProperty)
	}
	if options.everywhere || options.marks {
		paths = append(paths, vmxProperty)
	}
	if options.marks {
		paths = append(paths, markProperty)
	}
	return types.PropertySpec{Type: "VirtualMachine", PathSet: paths}
}

func (t *tree) machineOf(o object) *machine {
	m := &machine{
		ref:    o.ref(),
		parent: cmp.Or(o.link("parentVApp"), o.link("parent")),
		host:   o.link("runtime.host"),
		pool:   o.link("resourcePool"),
	}
	m.VM = bootstrap.VM{
		Name:           unescape(o.text("name")),
		Path:           t.childPath(m.parent, o.text("name")),
		Ref:            m.ref.Value,
		Host:           t.pathOf(m.host),
		ResourcePool:   t.join(m.pool, byOwner),
		UUID:           strings.ToLower(o.text(uuidProperty)),
		InstanceUUID:   strings.ToLower(o.text("summary.config.instanceUuid")),
		Hostname:       o.text(hostnameProperty),
		Power:          bootstrap.Power(property[types.VirtualMachinePowerState](o, "runtime.powerState")),
		Connection:     bootstrap.Connection(property[types.VirtualMachineConnectionState](o, "runtime.connectionState")),
		ToolsRunning:   slices.Contains([]string{"guestToolsRunning", "guestToolsExecutingScripts"}, o.text("guest.toolsRunningStatus")),
		Template:       property[bool](o, "summary.config.template"),
		Placeholder:    property[types.ManagedByInfo](o, "summary.config.managedBy").Type == "placeholderVm",
		NICs:           nicsOf(o),
		Mark:           markOf(o),
		DiskUUID:       property[bool](o, "config.flags.diskUuidEnabled"),
		ChangeTracking: property[bool](o, "config.changeTrackingEnabled"),
	}
	if dc := cmp.Or(t.datacenterOf(m.parent), t.datacenterOf(m.host)); dc != nil {
		m.Datacenter = dc.path
	}
	m.HardwareVersion, _ = strconv.Atoi(strings.TrimPrefix(o.text("config.version"), "vmx-"))
	m.devicesUnreadable = slices.ContainsFunc(o.MissingSet, func(p types.MissingProperty) bool { return p.Path == devicesProperty })
	m.addDevices(property[types.ArrayOfVirtualDevice](o, devicesProperty).VirtualDevice, o.text(vmxProperty))
	return m
}

// nicsOf takes the addresses from the list that the cloud provider reads, in its order.
func nicsOf(o object) []bootstrap.NIC {
	var nics []bootstrap.NIC
	for _, info := range property[types.ArrayOfGuestNicInfo](o, nicsProperty).GuestNicInfo {
		nic := bootstrap.NIC{Network: info.Network, MAC: info.MacAddress, Virtual: info.DeviceConfigId != -1}
		for _, text := range info.IpAddress {
			if ip := parseIP(text); ip.IsValid() {
				nic.Addresses = append(nic.Addresses, addressOf(ip, info.IpConfig))
			}
		}
		nics = append(nics, nic)
	}
	return nics
}

func addressOf(ip netip.Addr, config *types.NetIpConfigInfo) bootstrap.Address {
	address := bootstrap.Address{IP: ip}
	if config == nil {
		return address
	}
	for _, detail := range config.IpAddress {
		if parseIP(detail.IpAddress) != ip {
			continue
		}
		if bits := int(detail.PrefixLength); bits > 0 && bits <= ip.BitLen() {
			address.Bits = bits
		}
		address.DHCP = detail.Origin == "dhcp" || detail.Origin == "" && usesDHCP(ip, config.Dhcp)
	}
	return address
}

func usesDHCP(ip netip.Addr, dhcp *types.NetDhcpConfigInfo) bool {
	if dhcp == nil {
		return false
	}
	options := dhcp.Ipv6
	if ip.Is4() {
		options = dhcp.Ipv4
	}
	return options != nil && options.Enable
}

func parseIP(text string) netip.Addr {
	ip, _ := netip.ParseAddr(text)
	return ip.WithZone("").Unmap()
}
