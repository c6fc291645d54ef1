package restore

import (
	"maps"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// leaves lists the certificates that are one control plane's own. kubeadm makes them anew, so that none is expired or names another VM.
var leaves = lists.FlatMap([]string{
	"apiserver", "apiserver-kubelet-client", "apiserver-etcd-client", "front-proxy-client",
	"etcd/server", "etcd/peer", "etcd/healthcheck-client",
}, func(name string) []string {
	return []string{archive.PKIDir + "/" + name + ".crt", archive.PKIDir + "/" + name + ".key"}
})

// signingKeys lists what kubeadm needs for that. In place of one that is missing, it would make a new one.
var signingKeys = lists.Map(
	[]string{"ca.crt", "ca.key", "front-proxy-ca.crt", "front-proxy-ca.key", "etcd/ca.crt", "etcd/ca.key", "sa.key", "sa.pub"},
	func(name string) string { return archive.PKIDir + "/" + name })

var kubeconfigs = []string{
	host.AdminKubeconfig, host.SuperAdminKubeconfig, host.KubeletKubeconfig, host.BootstrapKubeletKubeconfig,
	host.KubernetesDir + "/controller-manager.conf", host.KubernetesDir + "/scheduler.conf",
}

// SharedKeys picks those that every control plane gets.
func SharedKeys(keys archive.Keys, origin archive.Origin) archive.Keys {
	shared := maps.Clone(keys)
	maps.DeleteFunc(shared, func(name string, _ archive.Key) bool {
		inPlace := strings.HasPrefix(name, archive.PKIDir+"/") || strings.HasPrefix(name, wellknown.RetiredKeysDir+"/")
		return slices.Contains(leaves, name) || !inPlace && name != origin.EncryptionConfig
	})
	return shared
}

// replaceKeys leaves the files in the PKI's folder that neither kubeadm nor the source knows.
func (n *Node) replaceKeys() error {
	for _, name := range slices.Concat(kubeconfigs, leaves, n.kubeletKeys(), []string{wellknown.EncryptionConfig}) {
		if _, stays := n.Keys[name]; stays {
			continue
		}
		if err := n.Host.Remove(name); err != nil {
			return err
		}
	}
	if err := n.Host.Mkdir(host.BackupDir, 0o700); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(n.Keys)) {
		if err := n.Host.WriteUnprinted(name, n.Keys[name].Content, n.Keys[name].Mode); err != nil {
			return err
		}
	}
	return nil
}

// kubeletKeys lists those that the kubelet gets anew by itself. A serving certificate that somebody has approved or made is not one.
func (n *Node) kubeletKeys() (names []string) {
	entries, _ := n.Host.ReadDir(kubeletPKI) // a bare VM has none
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "kubelet-client") {
			names = append(names, kubeletPKI+"/"+entry.Name())
		}
	}
	const certificate, key = kubeletPKI + "/kubelet.crt", kubeletPKI + "/kubelet.key"
	if config, err := kubelet.Load(n.Host); err == nil && config.Get("tlsCertFile").Text() != "" {
		return names
	}
	return append(names, certificate, key)
}
