package importer

import (
	"context"
	"net/netip"
	"path"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

const controlPlaneLabel = `node-role.kubernetes.io/control-plane: ""`

// withVMs gives the Nth Node the VM of the Nth path, whose address has that prefix length.
func withVMs(t *testing.T, nodes string, bits int, paths ...string) outcome {
	t.Helper()
	m := load(t, "nodes.yaml", nodes, "kubeadm.yaml", clusterHead+"kubernetesVersion: v1.33.4\ncontrolPlaneEndpoint: 192.0.2.1")
	m.AddVCenter(bootstrap.VCenter{Server: "vc.example.com"})
	err := m.FindVMs(t.Context(), func(context.Context, bootstrap.VCenter, []byte, []string) (vms []bootstrap.VM, _ error) {
		for i, vm := range paths {
			address := bootstrap.Address{IP: netip.AddrFrom4([4]byte{192, 0, 2, byte(i + 1)}), Bits: bits}
			vms = append(vms, bootstrap.VM{Path: vm, Name: path.Base(vm), UUID: uuid(i + 1),
				NICs: []bootstrap.NIC{{Virtual: true, Addresses: []bootstrap.Address{address}}}})
		}
		return vms, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return finish(t, m)
}

func TestTheVirtualAddressIsNotPinnedUnasked(t *testing.T) {
	node := nodeObject("cp", 1, controlPlaneLabel, "")
	withVMs(t, node, 24, "/dc/vm/cp").reports("value-needed")
	o := withVMs(t, node, 32, "/dc/vm/cp")
	o.reports("value-needed", "nodes[0].ips")
	o.has(`network: null`)
}

func TestNamesakesInTwoPoolsAreReported(t *testing.T) {
	withVMs(t, nodeObject("cp", 1, controlPlaneLabel, "")+nodeObject("w", 2, "", ""), 24, "/dc/vm/a/node", "/dc/vm/b/node").
		reports("value-needed", "pools[1].vms")
}

func TestATransientTaintMakesNoPool(t *testing.T) {
	const taint = "{key: node.cilium.io/agent-not-ready, effect: NoSchedule}"
	imported(t, "nodes.yaml", nodeObject("w1", 1, "", "")+nodeObject("w2", 2, "", taint)).
		has(`pools: [{name: workers, role: worker, vms: [w1, w2]}]`)
}

func TestWhatLiveNodesHaveAndTheFileLacksIsReported(t *testing.T) {
	node := strings.Replace(nodeObject("cp", 1, controlPlaneLabel, ""), "addresses: [",
		"addresses: [{type: ExternalIP, address: 203.0.113.1}, ", 1)
	imported(t, "nodes.yaml", node).reports("not-imported", "ExternalIP", "the control plane's taint")
	imported(t, "nodes.yaml", node, "vsphere.conf", "global: {server: vc}\nnodes: {externalNetworkSubnetCidr: 203.0.113.0/24}").
		reports("not-imported", "the control plane's taint")
}
