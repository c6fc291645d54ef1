package host

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
)

// Interface is a network interface of the guest.
type Interface struct {
	Name string
	MAC  string
	Up   bool
	// Device marks a virtual NIC, or a bond or VLAN on one, as against what only the guest knows, such as a container bridge.
	Device    bool
	Addresses []netip.Prefix
	// Leased lists the addresses that expire unless they are renewed, as those from DHCP or a router advertisement do.
	Leased []netip.Addr
}

// Interfaces is a guest's interfaces.
type Interfaces []Interface

// Interfaces lists the running node's interfaces.
func (h *Host) Interfaces() (Interfaces, error) {
	if !h.Live() {
		return nil, ErrNotLive
	}
	interfaces, err := h.Machine.Interfaces()
	if err != nil {
		return nil, err
	}
	// vCenter ties a guest's interface to a virtual NIC by its MAC, which bonds and VLANs share.
	var macs []string
	for _, nic := range interfaces {
		if nic.MAC != "" && h.Exists("/sys/class/net/"+nic.Name+"/device") {
			macs = append(macs, nic.MAC)
		}
	}
	for i := range interfaces {
		interfaces[i].Device = slices.Contains(macs, interfaces[i].MAC)
	}
	return interfaces, nil
}

// Holder returns the interface that has an address, one that is up if there is a choice.
func (all Interfaces) Holder(address netip.Addr) (holder Interface, found bool) {
	for _, nic := range all {
		if !holder.Up && slices.ContainsFunc(nic.Addresses, func(p netip.Prefix) bool { return p.Addr() == address }) {
			holder, found = nic, true
		}
	}
	return holder, found
}

// String lists the global addresses for a message: "192.0.2.11 (eth0), 198.51.100.11 (eth1)".
func (all Interfaces) String() string {
	var texts []string
	for _, nic := range all {
		for _, address := range nic.Addresses {
			if address.Addr().IsGlobalUnicast() {
				texts = append(texts, address.Addr().String()+" ("+nic.Name+")")
			}
		}
	}
	if len(texts) == 0 {
		return "no global address"
	}
	return strings.Join(texts, ", ")
}

// Hostname is the name that VMware Tools reports.
func (h *Host) Hostname() string {
	name, _ := h.ReadFile("/proc/sys/kernel/hostname")
	return cmp.Or(strings.TrimSpace(string(name)), "localhost")
}
