package main

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net/netip"
	"strings"

	"github.com/vmware/govmomi/vim25/types"
	"go.yaml.in/yaml/v2"
)

type netplan struct {
	Ethernets map[string]struct {
		Addresses []string `yaml:"addresses"`
	} `yaml:"ethernets"`
}

// staticAddresses lists the addresses that cloud-init's metadata gives a VM, which the provider prefers.
func staticAddresses(vm *types.VirtualMachineConfigInfo) ([]netip.Addr, error) {
	if vm == nil {
		return nil, nil
	}
	settings := map[string]string{}
	for _, option := range vm.ExtraConfig {
		value := option.GetOptionValue()
		settings[value.Key], _ = value.Value.(string)
	}
	if settings["guestinfo.metadata.encoding"] != "base64" {
		return nil, nil
	}
	network, err := networkOf(settings["guestinfo.metadata"])
	if err != nil {
		return nil, fmt.Errorf("guestinfo.metadata: %w", err)
	}
	var addresses []netip.Addr
	for _, ethernet := range network.Ethernets {
		for _, text := range ethernet.Addresses {
			text, _, _ = strings.Cut(text, "/")
			if address, err := netip.ParseAddr(text); err == nil {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses, nil
}

// networkOf reads the metadata's network key, which is either netplan or netplan encoded once more.
func networkOf(encoded string) (netplan, error) {
	metadata, err := decode(encoded, "base64")
	if err != nil {
		return netplan{}, err
	}
	var nested struct {
		Encoding string `yaml:"network.encoding"`
		Network  string `yaml:"network"`
	}
	var plain struct {
		Network netplan `yaml:"network"`
	}
	if yaml.Unmarshal(metadata, &nested) != nil || nested.Encoding == "" {
		err := yaml.Unmarshal(metadata, &plain)
		return plain.Network, err
	}
	inner, err := decode(nested.Network, nested.Encoding)
	if err == nil {
		err = yaml.Unmarshal(inner, &plain.Network)
	}
	return plain.Network, err
}

func decode(text, encoding string) ([]byte, error) {
	content, err := base64.StdEncoding.DecodeString(text)
	if err != nil || !strings.HasPrefix(encoding, "gz") {
		return content, err
	}
	reader, err := gzip.NewReader(bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}
