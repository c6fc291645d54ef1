package backup

import (
	"io/fs"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// ReadKeys reads a control plane's PKI, its retired encryption keys, and encryptionConfig unless that is empty.
func ReadKeys(h *host.Host, encryptionConfig string) (archive.Keys, error) {
	keys := archive.Keys{}
	read := func(name string, info fs.FileInfo) error {
		content, err := h.ReadFile(name)
		keys[name] = archive.Key{Mode: info.Mode().Perm(), Content: content}
		return err
	}
	for _, name := range []string{archive.PKIDir, wellknown.RetiredKeysDir, encryptionConfig} {
		if name == "" {
			continue
		}
		if err := walk(h, name, nil, read); err != nil {
			return nil, err
		}
	}
	return keys, nil
}
