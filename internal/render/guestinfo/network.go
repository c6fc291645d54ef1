package guestinfo

import (
	"fmt"
	"net"
	"net/netip"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// network is cloud-init's network configuration, version 2.
type network struct {
	Version   int                 `json:"version"`
	Ethernets map[string]ethernet `json:"ethernets"`
}

type ethernet struct {
	Match struct {
		MAC string `json:"macaddress"`
	} `json:"match"`
	DHCP4       bool           `json:"dhcp4,omitempty"`
	Addresses   []netip.Prefix `json:"addresses,omitempty"`
	AcceptRA    *bool          `json:"accept-ra,omitempty"`
	Gateway6    netip.Addr     `json:"gateway6,omitzero"`
	Routes      []route        `json:"routes,omitempty"`
	Nameservers struct {
		Addresses []netip.Addr `json:"addresses"`
	} `json:"nameservers,omitzero"`
}

type route struct {
	To  string     `json:"to"`
	Via netip.Addr `json:"via"`
}

func newNetwork(nics []bootstrap.MarkedNIC, macs []string) (network, error) {
	if len(nics) == 0 || len(nics) != len(macs) {
		return network{}, fmt.Errorf("the VM has %d NICs, and its mark names %d networks", len(macs), len(nics))
	}
	ethernets := map[string]ethernet{}
	for i, nic := range nics {
		mac, err := net.ParseMAC(macs[i])
		if err != nil {
			return network{}, fmt.Errorf("the NIC on %q has %q, which is no MAC address", nic.Network, macs[i])
		}
		ethernets[fmt.Sprintf("nic%d", i)] = newEthernet(nic, mac)
	}
	return network{Version: 2, Ethernets: ethernets}, nil
}

// newEthernet leaves the NIC the name that the guest gives it. cloud-init looks that up by the MAC address from 22.3.
func newEthernet(nic bootstrap.MarkedNIC, mac net.HardwareAddr) ethernet {
	var e ethernet
	e.Match.MAC = mac.String() // cloud-init compares it in lower case
	if len(nic.DNS) > 0 {
		e.Nameservers.Addresses = nic.DNS
	}
	if !nic.Address.IsValid() {
		e.DHCP4 = true // not DHCPv6 as well: some of cloud-init's renderers would then need an answer to both
		return e
	}
	e.Addresses = []netip.Prefix{nic.Address}
	switch {
	case nic.Gateway.Is4():
		// cloud-init 22.4 fails on `to: default`, and deprecates gateway4. With ifupdown, this route needs net-tools.
		e.Routes = []route{{To: "0.0.0.0/0", Via: nic.Gateway}}
	case nic.Gateway.Is6():
		// gateway6 is deprecated too, but without netplan 22.4 writes a route to ::/0 as one to ::/64.
		e.Gateway6 = nic.Gateway
		e.AcceptRA = new(false) // a router's advertisement would add a second address that could be the node IP
	}
	return e
}
