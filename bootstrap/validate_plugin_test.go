package bootstrap_test

import (
	"fmt"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

func TestWrongPodNetworks(t *testing.T) {
	refuses(t, []wrong{
		{"network: {plugin: calico}", "network.plugin", "under manifests"},
		{"network: {plugin: calico, flannel: {backend: vxlan}}", "network.plugin", "is not built in"},
		{"network: {flannel: {backend: host-gw}}", "network.flannel", "add plugin: flannel"},
		{"network: {plugin: flannel, flannel: {backend: wireguard}}", "network.flannel.backend", "vxlan, host-gw"},
		{`network: {plugin: flannel, podSubnets: ["fd00::/56"]}`, "network.podSubnets", "same families"},
	})
}

func TestThePluginBringsItsDefaults(t *testing.T) {
	for network, want := range map[string]string{
		"{}":                "  []",
		"{plugin: Flannel}": "flannel vxlan [10.244.0.0/16]",
		"{plugin: flannel, flannel: {backend: Host-GW}, podSubnets: [10.200.0.0/16]}": "flannel host-gw [10.200.0.0/16]",
		`{plugin: flannel, serviceSubnets: ["fd00:96::/112", 10.96.0.0/12]}`:          "flannel vxlan [fd00:10:244::/56 10.244.0.0/16]",
	} {
		cluster, err := bootstrap.Parse("cluster.yaml", []byte(clusterYAML("network: "+network)))
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintf("%s %s %s", cluster.Network.Plugin, cluster.Network.Flannel.Backend, cluster.Network.PodSubnets); got != want {
			t.Errorf("%s gives %q, want %q", network, got, want)
		}
	}
}
