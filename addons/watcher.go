package addons

import (
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/watchconfig"
)

// watcherFolder holds the rights of `recover --watch`, and how it reaches the vCenters.
func watcherFolder(cluster *bootstrap.Cluster) (*folder, error) {
	var vcenters []watchconfig.VCenter
	for _, vcenter := range cluster.VCenters {
		entry := watchconfig.VCenter{
			Server: vcenter.Server, Port: vcenter.Port, Address: vcenter.Address, Thumbprint: vcenter.Thumbprint, Insecure: vcenter.Insecure,
			Fencing: cluster.Fencing,
		}
		if vcenter.CAFile != "" {
			authorities, err := cluster.Source.Read(vcenter.CAFile)
			if err != nil {
				return nil, err
			}
			entry.Authorities = string(authorities)
		}
		if proxied(cluster, vcenter) {
			entry.Proxy = cluster.HTTPProxy.URL
		}
		vcenters = append(vcenters, entry)
	}
	config, err := watchconfig.Encode(vcenters)
	if err != nil {
		return nil, err
	}
	f := baseFolder("recover-watch")
	addTyped(f, "config.yaml", configMap(Namespace, watchconfig.Name, map[string]string{watchconfig.Key: config}))
	return f, nil
}
