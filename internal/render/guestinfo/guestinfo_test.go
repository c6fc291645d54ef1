package guestinfo_test

import (
	"encoding/base64"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/guestinfo"
)

const (
	ed25519Key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIN+RwTp7b5x0bimvDG76Him0Hh2txLXtbHZinNpm0eYy"
	ecdsaKey   = "ecdsa-sha2-nistp256 AAAAE2VjZHNhLXNoYTItbmlzdHAyNTYAAAAIbmlzdHAyNTYAAABBBNXdieLQ" +
		"JKGbwLgoHy4/4xAzAzMqVcFKiPR+Paoxarg17/nK0SXLxfrHyVD6Y0V2w0C8/XUUlw/l1Qs01hnm3u0="
)

// vm is the arguments of Keys.
type vm struct {
	name  string
	mark  bootstrap.Mark
	macs  []string
	login guestinfo.Login
}

func newVM() vm {
	ip, prefix := netip.MustParseAddr, netip.MustParsePrefix
	return vm{
		name: "cp-1",
		mark: bootstrap.Mark{InstanceUUID: "50010203-0405-0607-0809-0a0b0c0d0e0f", NICs: []bootstrap.MarkedNIC{
			{Network: "k8s", Address: prefix("192.0.2.21/24"), Gateway: ip("192.0.2.1"), DNS: []netip.Addr{ip("192.0.2.2")}},
			{Network: "six", Address: prefix("2001:db8::21/64"), Gateway: ip("fe80::1")},
			{Network: "storage", Address: prefix("198.51.100.21/24"), DNS: []netip.Addr{}},
			{Network: "leased"},
		}},
		macs:  []string{"00:50:56:11:22:33", "00:50:56:AA:00:02", "00:50:56:aa:00:03", "00:50:56:aa:00:04"},
		login: guestinfo.Login{User: "ops", PublicKey: ed25519Key + " me@workstation\n"},
	}
}

func (v vm) decoded(t *testing.T, key string) string {
	t.Helper()
	keys, err := guestinfo.Keys(v.name, v.mark, v.macs, v.login)
	if err != nil {
		t.Fatal(err)
	}
	text, err := base64.StdEncoding.DecodeString(keys[key])
	if err != nil || keys[key+".encoding"] != "base64" || len(keys) != 4 {
		t.Fatalf("the keys are %v: %v", keys, err)
	}
	return string(text)
}

func TestMetadataHoldsTheNameAndEachKindOfNIC(t *testing.T) {
	// Without its quotes, the first MAC address would be a number in base 60.
	const want = `instance-id: 50010203-0405-0607-0809-0a0b0c0d0e0f
local-hostname: cp-1
network:
  ethernets:
    nic0:
      addresses:
      - 192.0.2.21/24
      match:
        macaddress: "00:50:56:11:22:33"
      nameservers:
        addresses:
        - 192.0.2.2
      routes:
      - to: 0.0.0.0/0
        via: 192.0.2.1
    nic1:
      accept-ra: false
      addresses:
      - 2001:db8::21/64
      gateway6: fe80::1
      match:
        macaddress: 00:50:56:aa:00:02
    nic2:
      addresses:
      - 198.51.100.21/24
      match:
        macaddress: 00:50:56:aa:00:03
    nic3:
      dhcp4: true
      match:
        macaddress: 00:50:56:aa:00:04
  version: 2
`
	if got := newVM().decoded(t, "guestinfo.metadata"); got != want {
		t.Errorf("the metadata is\n%s\nwant\n%s", got, want)
	}
}

func TestUserDataLetsTheOneUserIn(t *testing.T) {
	for user, want := range map[string][]string{
		"root": {"disable_root: false\n", "\nssh_authorized_keys:\n- " + ed25519Key + "\n", "\nusers: []\n"},
		"no": {"disable_root: true\n", `
users:
- lock_passwd: true
  name: "no"
  no_user_group: true
  shell: /bin/bash
  ssh_authorized_keys:
  - ` + ed25519Key + `
  sudo: ALL=(ALL) NOPASSWD:ALL
write_files:`},
	} {
		v := newVM()
		v.login.User = user
		got := v.decoded(t, "guestinfo.userdata")
		for _, text := range append(want, "\nssh_deletekeys: true\n") {
			if !strings.Contains(got, text) {
				t.Errorf("the user data for %s lacks %q:\n%s", user, text, got)
			}
		}
		if !strings.HasPrefix(got, "#cloud-config\n") || strings.Count(got, ed25519Key) != 1 || strings.Contains(got, "workstation") {
			t.Errorf("want a cloud-config that has the key once, without its comment:\n%s", got)
		}
	}
}

func TestWhatAGuestCouldNotUseIsRefused(t *testing.T) {
	for _, c := range []struct {
		want   string
		change func(*vm)
	}{
		{"cannot be a host's name", func(v *vm) { v.name = "cp-1\nruncmd: [id]" }},
		{"no instance UUID", func(v *vm) { v.mark.InstanceUUID = "" }},
		{"has 3 NICs, and its mark names 4", func(v *vm) { v.macs = v.macs[1:] }},
		{"no MAC address", func(v *vm) { v.macs[0] = "" }},
		{`the user "ops ALL"`, func(v *vm) { v.login.User = "ops ALL" }},
		{`the user "ALL"`, func(v *vm) { v.login.User = "ALL" }},
		{`the user "default"`, func(v *vm) { v.login.User = "default" }},
		{"no port", func(v *vm) { v.login.Port = -1 }},
		{"not one public SSH key", func(v *vm) { v.login.PublicKey = `command="id" ` + ed25519Key }},
		{"a guest can read 64512", func(v *vm) { v.mark.NICs[0].DNS = slices.Repeat(v.mark.NICs[0].DNS, 3000) }},
	} {
		v := newVM()
		c.change(&v)
		if _, err := guestinfo.Keys(v.name, v.mark, v.macs, v.login); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestAHostKeyIsExactlyOneEd25519Key(t *testing.T) {
	if got, err := guestinfo.ParseHostKey(" " + ed25519Key + " root@cp-1\n"); got != ed25519Key || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := guestinfo.ParsePublicKey(ecdsaKey); err != nil {
		t.Errorf("a user's key may be of another type: %v", err)
	}
	for _, text := range []string{
		"", "ssh-ed25519", "ssh-ed25519 !", ed25519Key[:len(ed25519Key)-4], ed25519Key + "AAAA", ecdsaKey,
		"ssh-ed25519 " + strings.Fields(ecdsaKey)[1], "@cert-authority * " + ed25519Key, ed25519Key + "\n* " + ed25519Key,
	} {
		if got, err := guestinfo.ParseHostKey(text); err == nil {
			t.Errorf("%q is taken as %q", text, got)
		}
	}
}
