package importer

import (
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

// addFlannel takes over the built-in Flannel, which a cluster.yaml without network.plugin would remove. Any other stays as it is.
func (m *Import) addFlannel(objects *kube.Snapshot, from place) (found bool) {
	if objects.Flannel() == nil {
		return false
	}
	network := &m.cluster.Network
	network.Plugin = bootstrap.PluginFlannel
	var config manifest.FlannelConfig
	stored, err := objects.ConfigMap(wellknown.FlannelNamespace, wellknown.FlannelName)
	if err == nil {
		config, err = manifest.ParseFlannelConfig(stored.Data[manifest.FlannelConfigKey])
	}
	switch backend := bootstrap.FlannelBackend(config.Backend.Type); {
	case err != nil:
		m.valueNeeded("network.flannel.backend", "could not be read: "+err.Error(), "set it to host-gw if Flannel runs with that")
	case backend == bootstrap.FlannelHostGW:
		network.Flannel.Backend = backend
	case backend != bootstrap.FlannelVXLAN:
		m.notImported("Flannel's backend "+string(backend), from, "only vxlan and host-gw are built in", "keep it with patches")
	}
	return true
}
