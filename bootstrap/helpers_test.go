package bootstrap_test

import (
	"errors"
	"fmt"
	"hash/crc32"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

const folder = "/dc1/vm/k8s"

// clusterYAML is the smallest cluster.yaml. Each line given replaces the one of its key, or follows from line 8 on.
func clusterYAML(changes ...string) string {
	lines := []string{
		"apiVersion: kubeadm-vsphere.dev/v1alpha1",
		"kind: Cluster",
		"name: prod",
		"kubernetesVersion: v1.34.3",
		"vcenters: [{server: vc.example.com, folders: [" + folder + "]}]",
		"controlPlane: {endpoint: 192.0.2.100}",
		`pools: [{name: control-plane, role: control-plane, vms: ["cp-*"]}, {name: workers, vms: ["w-*"]}]`,
	}
next:
	for _, change := range changes {
		key, _, _ := strings.Cut(change, ":")
		for i, line := range lines {
			if strings.HasPrefix(line, key+":") {
				lines[i] = change
				continue next
			}
		}
		lines = append(lines, change)
	}
	return strings.Join(lines, "\n") + "\n"
}

func cluster(t testing.TB, changes ...string) *bootstrap.Cluster {
	t.Helper()
	parsed, err := bootstrap.Parse("cluster.yaml", []byte(clusterYAML(changes...)))
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

// vm is a running VM. Each NIC is a port group and its addresses; the port group "-" marks one that only the guest has.
func vm(name string, nics ...string) bootstrap.VM {
	machine := bootstrap.VM{
		Name: name, Path: folder + "/" + name, Hostname: name,
		UUID:  fmt.Sprintf("%08x-0405-0607-0809-0a0b0c0d0e0f", crc32.ChecksumIEEE([]byte(name))),
		Power: bootstrap.PoweredOn, Connection: bootstrap.Connected, ToolsRunning: true,
	}
	for _, text := range nics {
		words := strings.Fields(text)
		nic := bootstrap.NIC{Network: strings.TrimPrefix(words[0], "-"), Virtual: words[0] != "-"}
		for _, word := range words[1:] {
			if prefix, err := netip.ParsePrefix(word); err == nil {
				nic.Addresses = append(nic.Addresses, bootstrap.Address{IP: prefix.Addr(), Bits: prefix.Bits()})
			} else {
				nic.Addresses = append(nic.Addresses, bootstrap.Address{IP: netip.MustParseAddr(word)})
			}
		}
		machine.NICs = append(machine.NICs, nic)
	}
	return machine
}

func topology(vms ...bootstrap.VM) *bootstrap.Topology {
	return &bootstrap.Topology{APIVersion: bootstrap.APIVersion, Kind: bootstrap.TopologyKind, VCenters: []bootstrap.Inventory{
		{Server: "vc.example.com", Datacenters: []string{"/dc1"}, Folders: []string{folder}, VMs: vms},
	}}
}

// summary gives each finding as "check subject".
func summary(findings bootstrap.Findings) []string {
	var lines []string
	for _, finding := range findings {
		lines = append(lines, finding.Check+" "+finding.Subject)
	}
	return lines
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	options := cmp.Options{
		cmpopts.EquateEmpty(), cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{}), cmpopts.IgnoreTypes(bootstrap.Source{}),
	}
	if diff := cmp.Diff(want, got, options); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func problems(t *testing.T, err error) diag.Problems {
	t.Helper()
	found, wrong := errors.AsType[diag.Problems](err)
	if !wrong {
		t.Fatalf("got %v, want an error of wrong input", err)
	}
	return found
}

// writeFiles makes a folder from pairs of name and content.
func writeFiles(t *testing.T, pairs ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(pairs); i += 2 {
		path := filepath.Join(dir, pairs[i])
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(pairs[i+1]), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}
