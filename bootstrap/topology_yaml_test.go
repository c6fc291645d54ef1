package bootstrap_test

import (
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"unicode/utf8"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

func topologyNaming(text string) *bootstrap.Topology {
	nics := []bootstrap.NIC{{}, {Network: text, Virtual: true, Addresses: []bootstrap.Address{{IP: netip.MustParseAddr("2001:db8::"), Bits: 64}}}}
	return &bootstrap.Topology{APIVersion: bootstrap.APIVersion, Kind: bootstrap.TopologyKind, VCenters: []bootstrap.Inventory{{
		Server: "vc", Version: "8.0", Folders: []string{"/dc1/vm"},
		VMs:  []bootstrap.VM{{Name: text, NICs: nics}},
		Tags: map[string][]bootstrap.Tag{"/" + text: {{Category: "zone", Name: text}}},
	}}}
}

func TestATopologyIsWrittenAsBlockYAMLInTheOrderOfItsFields(t *testing.T) {
	const want = `apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Topology
vcenters:
  - server: vc
    version: "8.0"
    folders:
      - /dc1/vm
    vms:
      - name: "No"
        path: ""
        nics:
          - {}
          - network: "No"
            virtual: true
            addresses:
              - ip: "2001:db8::"
                bits: 64
    tags:
      /No:
        - category: zone
          name: "No"
`
	if got, err := topologyNaming("No").Marshal(); err != nil || string(got) != want {
		t.Errorf("got %v and\n%s", err, got)
	}
}

func FuzzATopologyIsReadBackAsItWasSaved(f *testing.F) {
	for _, seed := range []string{"", "w-1", "null", "~", "1e3", "a: b #c", `"\`, "[{,}]", "<<", "x\n- y", "\x00\x1b\x7f\u0085\u009b\u2028\ufeff\ufffe", "Zürich 🚀 "} {
		f.Add(seed)
	}
	cluster := &bootstrap.Cluster{VCenters: []bootstrap.VCenter{{Server: "vc", Folders: []string{"/dc1/vm"}}}}
	path := filepath.Join(f.TempDir(), "topology.yaml")
	f.Fuzz(func(t *testing.T, text string) {
		const longestName = 80 // in vCenter, whose XML is always valid UTF-8
		if !utf8.ValidString(text) || len(text) > longestName {
			return
		}
		saved, err := topologyNaming(text).Marshal()
		if err == nil {
			err = os.WriteFile(path, saved, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		if got, err := bootstrap.LoadTopology(path, cluster); err != nil || !reflect.DeepEqual(got, topologyNaming(text)) {
			t.Errorf("got %+v, %v from\n%s", got, err, saved)
		}
	})
}
