package plancheck

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

func TestFlannelsRoutes(t *testing.T) {
	workerAt := func(address string, backend bootstrap.FlannelBackend) func(site) {
		return func(s site) {
			s.Network.Plugin, s.Network.Flannel.Backend = bootstrap.PluginFlannel, backend
			s.vm("w-1").NICs = []bootstrap.NIC{nic(address)}
		}
	}
	const unroutable = "error pod-network-unroutable network.flannel.backend"
	runScenarios(t, "minimal", []scenario{
		{"host-gw on one subnet", workerAt("192.0.2.21/24", "host-gw"), "", ""},
		{"host-gw on two", workerAt("198.51.100.21/24", "host-gw"), unroutable, "the subnet of cp-1, does not hold w-1 (198.51.100.21)"},
		{"a netmask that hides the others", workerAt("192.0.2.200/25", "host-gw"), unroutable, "the subnet of w-1, does not hold cp-1"},
		{"an address without a length", workerAt("192.0.2.21/32", "host-gw"), "", ""},
		{"vxlan on two", workerAt("198.51.100.21/24", "vxlan"), "", ""},
	})
	split := func(s site) { s.vm("w-1").NICs = []bootstrap.NIC{nic("192.0.2.21/24"), nic("2001:db8::21/64")} }
	runScenarios(t, "dual-stack", []scenario{
		{"a NIC for each family", split, "error pod-network-unroutable network.plugin", "different NICs of w-1"},
		{"which another network may allow", func(s site) {
			split(s)
			s.Network.Plugin = ""
		}, "", ""},
	})
}
