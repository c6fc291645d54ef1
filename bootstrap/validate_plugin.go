package bootstrap

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

var defaultPodSubnets = map[Family]netip.Prefix{
	IPv4: netip.MustParsePrefix("10.244.0.0/16"),
	IPv6: netip.MustParsePrefix("fd00:10:244::/56"),
}

// validatePlugin also fills in the pod subnets, without which Flannel starts on no node.
func (v *validator) validatePlugin() {
	network := &v.Network
	switch {
	case v.hasProblem("network.plugin"):
	case strings.EqualFold(string(network.Plugin), string(PluginFlannel)):
		network.Plugin = PluginFlannel
		network.Flannel.Backend = cmp.Or(oneOf(v, "network.flannel.backend", network.Flannel.Backend, FlannelVXLAN, FlannelHostGW), FlannelVXLAN)
		if len(network.PodSubnets) == 0 {
			network.PodSubnets = lists.Map(network.Families(), func(family Family) netip.Prefix { return defaultPodSubnets[family] })
		}
	case network.Plugin != "":
		v.reject("network.plugin", fmt.Sprintf("%q is not built in", network.Plugin),
			"use flannel; for any other pod network, remove this key and list its files under manifests")
	case network.Flannel != Flannel{}:
		v.reject("network.flannel", "has no effect without network.plugin", "add plugin: flannel beside it, or remove it")
	}
}
