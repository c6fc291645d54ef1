package bootstrap_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

func saved(t *testing.T, found *bootstrap.Topology) string {
	t.Helper()
	text, err := found.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func loadTopology(t *testing.T, text string, lines ...string) (*bootstrap.Topology, error) {
	t.Helper()
	return bootstrap.LoadTopology(filepath.Join(writeFiles(t, "topology.yaml", text), "topology.yaml"), cluster(t, lines...))
}

// FuzzTopologyKeepsAnyText puts the text wherever a guest or a vCenter user can put one.
func FuzzTopologyKeepsAnyText(f *testing.F) {
	for _, text := range []string{
		"w-1", "no", "null", "~", "1e3", "007", "1:30", "2026-01-01", "<<", "a: b", "- a", "#a", " a ",
		"a\nb\n", "a\n\n", " a\nb\n", "---\n# a\n", "1.2.", "12345678-1", "\t", `"'\`, "\x00\x1b[2J",
		"\x7f", "a\u0085b", "\u009b", "\u2028", "\ufeff", "\uffff", "größe 🙂", strings.Repeat("long name ", 200),
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) { // vCenter's XML cannot carry it
			return
		}
		machine := vm("w-1", "k8s 192.0.2.21/24 2001:db8::21")
		machine.Name, machine.Hostname, machine.NICs[0].Network = text, text, text
		want := topology(machine)
		want.VCenters[0].Certificate.NotAfter = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
		want.VCenters[0].Tags = map[string][]bootstrap.Tag{"/" + text: {{Category: "z", Name: text}}}
		got, err := loadTopology(t, saved(t, want))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "the topology", got, want)
	})
}

func TestATopologyMustHaveBeenTakenForThisCluster(t *testing.T) {
	found := topology(vm("w-1", "k8s 192.0.2.21/24"))
	found.VCenters[0].Datacenters = []string{"/dc1", "/emea/a%2fb"}
	found.VCenters[0].Categories, found.VCenters[0].MissingCategories = []string{"r"}, []string{"z"}
	vcenter := func(fields string) string { return "vcenters: [{server: vc.example.com, " + fields + "}]" }
	for line, says := range map[string]string{
		"zones: {regionCategory: r, zoneCategory: z}":                                       "",
		vcenter(`folders: [/dc1/vm/k8s], datacenters: [dc1, a/b, "Datacenter:d-3", /dc1/]`): "",

		"vcenters: [{server: other, folders: [/dc1/vm/k8s]}]":                      "vcenters[0].server: is vc.example.com",
		"vcenters: [{server: a, folders: [/a/vm]}, {server: b, folders: [/b/vm]}]": "cluster.yaml names 2",
		vcenter("folders: [/dc1/vm/k8s, /dc1/vm/more]"):                            "taken for the folders [/dc1/vm/k8s]",
		vcenter("folders: [/dc1/vm/k8s], datacenters: [dc2]"):                      `without the datacenter "dc2"`,
		"zones: {regionCategory: r, zoneCategory: rack}":                           `without the tag category "rack"`,
		"csi: {}": "without csi",
	} {
		_, err := loadTopology(t, saved(t, found), line)
		if says != "" {
			contains(t, problems(t, err).Error(), says, "discover --save")
		} else if err != nil {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestADamagedTopologyIsRefused(t *testing.T) {
	text := saved(t, topology(vm("w-1", "k8s 192.0.2.21/24")))
	for _, c := range []struct{ old, new, says string }{
		{"v1alpha1", "v2", "does not know the format"},
		{"kind: Topology", "kind: Cluster", "not Topology"},
		{"hostname:", "hostName:", "did you mean hostname?"},
		{"192.0.2.21", "192.0.2", "is not an IP address"},
		{"192.0.2.21", "2001:db8::1%eth0", "no plain IP address"},
	} {
		_, err := loadTopology(t, strings.Replace(text, c.old, c.new, 1))
		contains(t, problems(t, err).Error(), "topology.yaml:", c.says)
	}
}

func TestAnUnknownKeyInATopologyPointsToALaterRelease(t *testing.T) {
	_, err := loadTopology(t, saved(t, topology(vm("w-1", "k8s 192.0.2.21/24")))+"future: true\n")
	contains(t, problems(t, err).Error(), "future: is not a known key", "if a later release of kubeadm-vsphere wrote this file")
}
