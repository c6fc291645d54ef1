package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func TestAnImportedClusterRendersWithTheNamesAndAddressesThatItHas(t *testing.T) {
	twoNICs := func(n int) []vcsim.NIC {
		return append(vcsim.On("storage", fmt.Sprintf("198.51.100.%d/24", n)), vcsim.On("k8s", fmt.Sprintf("192.0.2.%d/24", n))...)
	}
	uuid := func(n int) string { return fmt.Sprintf("42101010-2020-3030-4040-%012d", n) }
	sim := atSite(t, vcsim.Config{VMs: []vcsim.VM{
		{Path: "/dc1/vm/old/Master", UUID: uuid(11), NICs: twoNICs(11)},
		{Path: "/dc1/vm/apps/Worker", VApp: "outer/inner", UUID: uuid(12), NICs: twoNICs(12)},
		{Path: "/dc1/vm/other/Worker", Hostname: "node-12", NICs: twoNICs(13)},
	}}, "")
	dump := `{apiVersion: v1, kind: ConfigMap, metadata: {name: kubeadm-config, namespace: kube-system}, data: {ClusterConfiguration:
  "{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, kubernetesVersion: v1.33.4, controlPlaneEndpoint: 192.0.2.11}"}}`
	for n, labels := range map[int]string{11: `node-role.kubernetes.io/control-plane: ""`, 12: ""} {
		dump += fmt.Sprintf("\n---\n{apiVersion: v1, kind: Node, metadata: {name: node-%d, labels: {%s}}, status: {nodeInfo: {systemUUID: %s}, "+
			"addresses: [{type: InternalIP, address: 192.0.2.%[1]d}]}}", n, labels, uuid(n))
	}
	inFolder(t, map[string]string{"dump.yaml": dump})
	t.Setenv("VSPHERE_SERVER", sim.Address())
	t.Setenv("VSPHERE_THUMBPRINT", sim.Thumbprint())

	got := runWithInput(t, "KUBELET_EXTRA_ARGS=--max-pods=77\n", "config", "import", "--objects", "dump.yaml", "-")
	got.expect(t, 0, "maxPods: 77", "not-checked  kubelet-config")
	if err := os.WriteFile("cluster.yaml", []byte(got.stdout), 0o600); err != nil || strings.Contains(got.stdout, "NEEDED") {
		t.Fatalf("%v\n%s", err, got.stdout)
	}
	run(t, "render").expect(t, 0, "for 2 nodes")
	join, _ := os.ReadFile("bundle/nodes/node-12/join.yaml")
	if !strings.Contains(string(join), `"192.0.2.12"`) || !strings.Contains(string(join), "vsphere://"+uuid(12)) {
		t.Errorf("node-12 lost its address or VM:\n%s", join)
	}
	if open := sim.Usage().OpenSessions; open != 0 {
		t.Errorf("%d sessions are still open", open)
	}
}

func TestConfigImportNamesEveryWrongFileAndPrintsNothing(t *testing.T) {
	inFolder(t, map[string]string{"good.conf": "[Global]\nserver = vc\n", "bad.conf": "[Global]\nport = x\nserver = vc\n"})
	run(t, "config", "import").expect(t, 2, "--from-cluster")
	got := run(t, "config", "import", "good.conf", "missing.yaml", "bad.conf")
	got.expect(t, 2, "missing.yaml: cannot be read", "bad.conf:2: [Global] port")
	got.expectStdout(t, 2, "")
}
