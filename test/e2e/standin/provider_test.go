package main

import (
	"encoding/base64"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/vmware/govmomi/vim25/types"
	corev1 "k8s.io/api/core/v1"
)

func TestAddressChoice(t *testing.T) {
	guest := &types.GuestInfo{HostName: "w-1", Net: []types.GuestNicInfo{
		{DeviceConfigId: -1, IpAddress: []string{"10.244.0.1"}},
		{DeviceConfigId: 4000, Network: "storage", IpAddress: []string{"fe80::1", "198.51.100.5"}},
		{DeviceConfigId: 4001, Network: "k8s", IpAddress: []string{"192.0.2.100", "192.0.2.5"}},
	}}
	for name, test := range map[string]struct {
		rules  addressRules
		static []netip.Addr
		family string
		want   string
	}{
		"no rule takes the first NIC": {family: "ipv4", want: "[{InternalIP 198.51.100.5} {ExternalIP 198.51.100.5}]"},
		"a rule that matches nothing is silent": {
			rules: addressRules{InternalCIDRs: "203.0.113.0/24"}, family: "ipv4",
			want: "[{InternalIP 198.51.100.5} {ExternalIP 198.51.100.5}]",
		},
		"a subnet takes a VIP that is listed first": {
			rules: addressRules{InternalCIDRs: "192.0.2.0/24"}, family: "ipv4", want: "[{InternalIP 192.0.2.100}]",
		},
		"subnets are tried in order": {
			rules: addressRules{InternalCIDRs: "192.0.2.5/32,192.0.2.0/24"}, family: "ipv4", want: "[{InternalIP 192.0.2.5}]",
		},
		"an exclusion applies to a named network": {
			rules: addressRules{InternalNetwork: "K8S", ExcludedInternalCIDRs: "192.0.2.100/32"}, family: "ipv4",
			want: "[{InternalIP 192.0.2.5}]",
		},
		"an external rule alone leaves no internal address": {
			rules: addressRules{ExternalNetwork: "storage"}, family: "ipv4", want: "[{ExternalIP 198.51.100.5}]",
		},
		"a static address comes first": {
			rules: addressRules{InternalCIDRs: "192.0.2.0/24"}, static: []netip.Addr{netip.MustParseAddr("192.0.2.5")}, family: "ipv4",
			want: "[{InternalIP 192.0.2.5}]",
		},
		"a family with only a link-local address fails": {
			family: "ipv6", want: "unable to find suitable IP address for node w-1 with IP family ipv6",
		},
	} {
		t.Run(name, func(t *testing.T) {
			addresses, err := chooseAddresses(guest, test.static, []string{test.family}, test.rules)
			got := fmt.Sprint(err)
			if err == nil {
				got = fmt.Sprint(addresses[1:])
			}
			if got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}

func TestSearch(t *testing.T) {
	const own, namesake = "42010203-0405-0607-0809-0a0b0c0d0e0f", "42ffffff-0405-0607-0809-0a0b0c0d0e0f"
	vm := func(uuid, hostName string) machine {
		var m machine
		m.Summary.Config.Uuid, m.Guest = uuid, &types.GuestInfo{HostName: hostName}
		return m
	}
	for name, test := range map[string]struct {
		providerID string
		all        []machine
		want       string
	}{
		"a provider ID ignores names and case": {"vsphere://" + strings.ToUpper(own), []machine{vm(namesake, "w-1"), vm(own, "other")}, own},
		"the system UUID wins among namesakes": {"", []machine{vm(namesake, "w-1"), vm(own, "w-1")}, own},
		"a long host name loses to a namesake": {"", []machine{vm(namesake, "w-1"), vm(own, "w-1.example")}, namesake},
		"two namesakes are an error":           {"", []machine{vm(namesake, "w-1"), vm("", "w-1")}, "multiple VMs found with host name w-1"},
		"a deleted VM is not found":            {"vsphere://" + own, []machine{vm(namesake, "w-1")}, "no VM found"},
	} {
		t.Run(name, func(t *testing.T) {
			var node corev1.Node
			node.Name, node.Spec.ProviderID = "w-1", test.providerID
			node.Status.NodeInfo.SystemUUID = "03020142-0504-0706-0809-0a0b0c0d0e0f"
			found, err := findMachine(&node, test.all)
			got := found.Summary.Config.Uuid
			if err != nil {
				got = err.Error()
			}
			if got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}

func TestSecretKeys(t *testing.T) {
	for want, data := range map[string]map[string][]byte{
		"dotted:pw":                           {"vc.username": []byte("dotted\n"), "vc.password": []byte("pw\n")},
		"numbered:pw":                         {"server_0": []byte("vc"), "username_0": []byte("numbered"), "password_0": []byte("pw")},
		`unknown secret key "ca.crt"`:         {"ca.crt": nil},
		"credentials not found for server vc": {"other.username": []byte("u"), "other.password": []byte("pw")},
	} {
		account, err := accountFor("vc", data)
		got := account.String()
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTwoFamiliesNeedTheEnvironmentVariable(t *testing.T) {
	content := []byte("global: {ipFamily: [ipv4, ipv6]}\nvcenter: {a: {server: vc}}")
	if _, err := parseConfig(content, false); err == nil {
		t.Error("accepted without ENABLE_ALPHA_DUAL_STACK")
	}
	if _, err := parseConfig(content, true); err != nil {
		t.Error(err)
	}
}

func TestNetworkIsReadPlainOrEncoded(t *testing.T) {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	const network = "{ethernets: {id0: {addresses: [192.0.2.5/24]}}}"
	for _, metadata := range []string{"network: " + network, "network.encoding: b64\nnetwork: " + encode(network)} {
		plan, err := networkOf(encode(metadata))
		if got := fmt.Sprint(plan.Ethernets["id0"].Addresses); err != nil || got != "[192.0.2.5/24]" {
			t.Errorf("%q: got %s, %v", metadata, got, err)
		}
	}
}
