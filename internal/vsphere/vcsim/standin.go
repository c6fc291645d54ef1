package vcsim

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"
)

const hostKeyInfo = "guestinfo.kubeadm-vsphere.host-key"

// metadata is as much of cloud-init's as the stand-in reads.
type metadata struct {
	Hostname string `json:"local-hostname"`
	Network  struct {
		Ethernets map[string]struct {
			Match     struct{ MACAddress string }
			Addresses []string
			DHCP4     bool
		}
	}
}

// CloudInitStandIn is a value for Config.Guests that stands in for cloud-init and VMware Tools, and runs neither.
// When a VM is powered on, it reports the host name and addresses of guestinfo.metadata, with a lease from 198.18.0.0/16 for DHCP.
// At the first start it publishes a new SSH host key. vApp options hide the guestinfo, as they do in Ubuntu's cloud image.
func CloudInitStandIn(s *Server, event Event, vm VM) error {
	text := vm.ExtraConfig["guestinfo.metadata"]
	if event != PoweredOn || text == "" {
		return nil
	}
	if vm.VAppConfig {
		return s.UpdateVM(vm.Path, func(vm *VM) { vm.NoTools, vm.Hostname = false, "ubuntuguest" })
	}
	meta, err := parseMetadata(text, vm.ExtraConfig["guestinfo.metadata.encoding"])
	if err != nil {
		return fmt.Errorf("guestinfo.metadata of %s: %w", vm.Path, err)
	}
	hostKey, err := newHostKey()
	if err != nil {
		return err
	}
	return s.UpdateVM(vm.Path, func(vm *VM) {
		if vm.NoTools || vm.ExtraConfig[hostKeyInfo] == "" {
			vm.setExtraConfig(hostKeyInfo, hostKey)
		}
		vm.NoTools, vm.Hostname = false, meta.Hostname
		for i := range vm.NICs {
			meta.configure(&vm.NICs[i], vm.MAC(i), s.inventory.nextSerial())
		}
	})
}

func parseMetadata(text, encoding string) (meta metadata, err error) {
	data := []byte(text)
	if encoding == "base64" || encoding == "b64" {
		if data, err = base64.StdEncoding.DecodeString(text); err != nil {
			return meta, err
		}
	}
	err = yaml.Unmarshal(data, &meta)
	return meta, err
}

// configure gives a NIC the addresses of the entry that matches its MAC address. One that has a lease keeps it.
func (meta metadata) configure(nic *NIC, mac string, lease int32) {
	for _, ethernet := range meta.Network.Ethernets {
		if nic.Unplugged || nic.DHCP || !strings.EqualFold(ethernet.Match.MACAddress, mac) {
			continue
		}
		nic.IPs, nic.DHCP = ethernet.Addresses, ethernet.DHCP4
		if nic.DHCP {
			nic.IPs = append(nic.IPs, fmt.Sprintf("198.18.%d.%d/16", lease/250%256, lease%250+1))
		}
	}
}

// newHostKey returns the public half of a new Ed25519 key, as in a .pub file.
func newHostKey() (string, error) {
	public, _, err := ed25519.GenerateKey(nil)
	wire := append([]byte("\x00\x00\x00\x0bssh-ed25519\x00\x00\x00\x20"), public...)
	return "ssh-ed25519 " + base64.StdEncoding.EncodeToString(wire), err
}
