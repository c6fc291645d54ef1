package bootstrap_test

import (
	"net/netip"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

func topologyNaming(text string) *bootstrap.Topology {
	nics := []bootstrap.NIC{
		{},
		{Network: text, Virtual: true, Addresses: []bootstrap.Address{{IP: netip.MustParseAddr("2001:db8::"), Bits: 64}}},
	}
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

func TestAClusterIsWrittenAsAPersonWouldWriteIt(t *testing.T) {
	got, err := cluster(t, `pools: [{name: "no", vms: ["w-*"], labels: {a: "1.10"}}]`, "csi: {}",
		"kubelet: {maxPods: 150, clusterDNS: [10.96.0.10], tlsCipherSuites: []}", `patches: [{patch: "a:\n  b: c\n"}]`).Marshal()
	equal(t, "the error", err, nil)
	equal(t, "the text", string(got), `apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: prod
kubernetesVersion: v1.34.3
vcenters:
  - server: vc.example.com
    port: 443
    folders:
      - /dc1/vm/k8s
controlPlane:
  endpoint: "192.0.2.100:6443"
pools:
  - name: "no"
    role: worker
    vms:
      - "w-*"
    labels:
      a: "1.10"
kubelet:
  maxPods: 150
  clusterDNS:
    - "10.96.0.10"
  tlsCipherSuites: []
csi: {}
patches:
  - patch: |
      a:
        b: c
`)
}
