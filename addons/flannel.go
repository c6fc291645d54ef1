package addons

import (
	"encoding/json"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

func flannelFolder(cluster *bootstrap.Cluster) (*folder, error) {
	config, err := json.MarshalIndent(flannelConfig(cluster.Network), "", "  ")
	if err != nil {
		return nil, err
	}
	text := string(config) + "\n"
	f := baseFolder("flannel")
	f.setTags(map[string]string{flannelImage: flannelRelease, flannelPluginImage: flannelPluginRelease})
	data := map[string]string{manifest.FlannelConfigKey: text}
	addTyped(f, "config.yaml", configMap(wellknown.FlannelNamespace, wellknown.FlannelName, data))

	settings := appendTo(container(0, "command"), nodeIPFlags(cluster.Network.Families())...)
	settings = append(settings, appendTo(container(0, "env"), endpointEnv(cluster)...)...)
	f.addPatch("daemonset-settings.yaml", "DaemonSet", wellknown.FlannelName, append(settings, restartOnChange([]byte(text))))
	return f, nil
}

func flannelConfig(network bootstrap.Network) (config manifest.FlannelConfig) {
	for _, subnet := range network.PodSubnets {
		if subnet.Addr().Is4() {
			config.EnableIPv4, config.Network = true, subnet
		} else {
			config.EnableIPv6, config.IPv6Network = true, subnet
		}
	}
	config.Backend.Type = string(network.Flannel.Backend)
	if network.Flannel.Backend == bootstrap.FlannelVXLAN {
		config.Backend.Port = wellknown.FlannelPort
	}
	return config
}

// nodeIPFlags has flanneld use the NIC of the primary node IP, and not that of the default route.
func nodeIPFlags(families []bootstrap.Family) []string {
	switch {
	case families[0] == bootstrap.IPv4:
		return []string{"--iface=$(NODE_IP)"}
	case len(families) == 1:
		// --iface would also take the address for the IPv4 one, and host-gw then refuses to start.
		return []string{"--iface-regex=^$(NODE_IP)$"}
	}
	// With two families, it finds a NIC by an IPv6 address only through the second flag.
	return []string{"--iface=$(NODE_IP)", "--public-ipv6=$(NODE_IP)"}
}
