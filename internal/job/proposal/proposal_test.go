package proposal_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/proposal"
)

var server = bootstrap.VCenter{Server: "vc.example", Port: 443, Folders: []string{"/dc1/vm/K8s Prod"}}

// machine has one NIC for each address.
func machine(name string, addresses ...string) bootstrap.VM {
	vm := bootstrap.VM{Name: name, Path: "/dc1/vm/prod/" + name, Host: "/dc1/host/a/esx-1"}
	for i, address := range addresses {
		prefix := netip.MustParsePrefix(address)
		vm.NICs = append(vm.NICs, bootstrap.NIC{Network: fmt.Sprint("net-", i), Virtual: true,
			Addresses: []bootstrap.Address{{IP: prefix.Addr(), Bits: prefix.Bits()}}})
	}
	return vm
}

func filledIn(text string) (*bootstrap.Cluster, error) {
	blanks := strings.NewReplacer("\nkubernetesVersion: \"\"", "\nkubernetesVersion: v1.34.3", "\n  endpoint: \"\"",
		"\n  endpoint: api.example", "\n    vms: []", "\n    vms: [chosen]")
	return bootstrap.Parse("cluster.yaml", []byte(blanks.Replace(text)))
}

func drafted(t *testing.T, inventory bootstrap.Inventory) (cluster *bootstrap.Cluster, text, needed string) {
	t.Helper()
	text, findings := proposal.Draft(server, &inventory)
	cluster, err := filledIn(text)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	for _, finding := range findings {
		needed += finding.Subject + " "
	}
	return cluster, text, needed
}

func TestPoolsFollowTheNames(t *testing.T) {
	for names, want := range map[string]string{
		"cp-1 cp-2 w-1":                       "control-plane[cp-*] workers[w-*]",
		"K8S-Master01 k8s-node01 k8s-gpu01":   "control-plane[K8S-Master*] k8s-gpu[k8s-gpu*] k8s-node[k8s-node*]",
		"cp1 cpu1 w-1 w-gpu-1":                "control-plane[cp[0-9]*] cpu[cpu*] w[w-[0-9]*] w-gpu[w-gpu-*]",
		"cp-1 cp-1-worker-1":                  "control-plane[cp-1] workers[cp-1-worker-*]",
		"master a_1 a-1":                      "control-plane[master] a[a-*] a-2[a_*]",
		"cp-1 ant bee cat dog eel fox gnu":    "control-plane[cp-*] workers[*]",
		"node-1 node-2":                       "control-plane[chosen] workers[node-*]",
		"prod-control-plane-abcde [old]*vm-1": `control-plane[prod-control-plane-abcde] workers[\[old]\*vm-*]`,
	} {
		inventory := bootstrap.Inventory{VMs: []bootstrap.VM{{Name: "golden", Template: true}}}
		for name := range strings.FieldsSeq(names) {
			inventory.VMs = append(inventory.VMs, machine(name))
		}
		cluster, _, needed := drafted(t, inventory)
		var got []string
		for _, pool := range cluster.Pools {
			got = append(got, fmt.Sprint(pool.Name, "", pool.VMs))
		}
		if strings.Join(got, " ") != want || strings.Contains(needed, "pools[0].vms") != strings.Contains(want, "chosen") ||
			cluster.Name != "k8s-prod" {
			t.Errorf("%s: cluster %s has %v and needs %s; want %s", names, cluster.Name, got, needed, want)
		}
	}
}

func TestNodeSubnetsAreProposedOnlyWhereThereIsNoChoice(t *testing.T) {
	for _, c := range []struct{ name, first, second, want, says string }{
		{"one subnet", "192.0.2.1/24", "192.0.2.2/24", "[192.0.2.0/24]", ""},
		{"one for each rack", "192.0.2.1/25", "192.0.2.129/25", "[192.0.2.0/25 192.0.2.128/25]", ""},
		{"storage on workers only", "192.0.2.1/24", "198.51.100.2/24 192.0.2.2/24", "[192.0.2.0/24]", ""},
		{"virtual and link-local", "203.0.113.9/32 169.254.0.1/16 192.0.2.1/24", "", "[192.0.2.0/24]", ""},
		{"two everywhere", "198.51.100.1/24 192.0.2.1/24", "198.51.100.2/24 192.0.2.2/24", "[]",
			"192.0.2.0/24, on 2 VMs of the port group net-1"},
		{"IPv6 only", "2001:db8::1/64", "2001:db8::2/64", "[2001:db8::/64]", "\n  serviceSubnets:"},
		{"both families", "2001:db8::1/64 192.0.2.1/24", "192.0.2.2/24", "[192.0.2.0/24]", "dual stack"},
	} {
		cluster, text, needed := drafted(t,
			bootstrap.Inventory{VMs: []bootstrap.VM{machine("cp-1", strings.Fields(c.first)...), machine("w-1", strings.Fields(c.second)...)}})
		if fmt.Sprint(cluster.Network.NodeSubnets) != c.want || !strings.Contains(text, c.says) ||
			strings.Contains(needed, "nodeSubnets") != (c.want == "[]") {
			t.Errorf("%s: want %s and %q; it needs %s in\n%s", c.name, c.want, c.says, needed, text)
		}
	}
}

func TestFlannelIsProposedOnASubnetThatNoVMIsIn(t *testing.T) {
	for address, want := range map[string]string{
		"192.0.2.1/24": "[10.244.0.0/16]", "10.244.7.1/24": "[172.30.0.0/16]", "2001:db8::1/64": "[fd00:10:244::/56]",
	} {
		cluster, text, _ := drafted(t, bootstrap.Inventory{VMs: []bootstrap.VM{machine("cp-1", address)}})
		if cluster.Network.Plugin != "flannel" || fmt.Sprint(cluster.Network.PodSubnets) != want || !strings.Contains(text, "\n  podSubnets:") {
			t.Errorf("%s: want flannel on %s in\n%s", address, want, text)
		}
	}
}

func TestZonesAreOnOnlyIfEveryVMHasBothTags(t *testing.T) {
	inventory := bootstrap.Inventory{
		VMs:        []bootstrap.VM{machine("cp-1")},
		Categories: []string{"DNS zone", "Region", "k8s-zone"},
		Tags:       map[string][]bootstrap.Tag{"/dc1": {{Category: "Region", Name: "eu"}}, "/dc1/host/a": {{Category: "k8s-zone", Name: "eu-a"}}},
	}
	want := bootstrap.Zones{RegionCategory: "Region", ZoneCategory: "k8s-zone"}
	if cluster, text, _ := drafted(t, inventory); cluster.Zones == nil || *cluster.Zones != want {
		t.Errorf("want zones in\n%s", text)
	}
	inventory.VMs = append(inventory.VMs, bootstrap.VM{Name: "w-1", Host: "/dc1/host/b/esx-2"})
	if cluster, text, _ := drafted(t, inventory); cluster.Zones != nil || !strings.Contains(text, `["DNS zone", Region, k8s-zone]`) {
		t.Errorf("want only a list of categories in\n%s", text)
	}
}

func TestAnyNameFromVCenterStaysText(t *testing.T) {
	names := rapid.OneOf(rapid.StringN(1, 20, -1), rapid.StringMatching(`[cpw19*?\[\]\\#:'" \n\x{2028}\x{202e}/-]{1,6}`),
		rapid.SampledFrom([]string{"no", "Null", "1e3", "~"}))
	rapid.Check(t, func(t *rapid.T) {
		inventory := bootstrap.Inventory{Categories: []string{names.Draw(t, "category")}}
		for _, name := range rapid.SliceOfN(names, 1, 8).Draw(t, "VMs") {
			vm := machine(name, "192.0.2.1/24", "198.51.100.1/24")
			vm.NICs[0].Network = name
			inventory.VMs = append(inventory.VMs, vm)
		}
		text, _ := proposal.Draft(server, &inventory)
		cluster, err := filledIn(text)
		if err != nil || term.Clean(text) != text {
			t.Fatalf("%v\n%q", err, text)
		}
		for _, vm := range inventory.VMs {
			if cluster.PoolOf(vm.Name) == nil {
				t.Fatalf("%q is in no pool of\n%s", vm.Name, text)
			}
		}
	})
}
