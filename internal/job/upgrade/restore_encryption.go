package upgrade

import (
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/encryption"
)

// CheckEncryption refuses a backup with other encryption keys than the node has now.
// etcd's data is not restored, and needs the present ones.
func (r *Restore) CheckEncryption() (bootstrap.Findings, error) {
	saved, err := r.Backup.Saved(r.host)
	if err != nil {
		return nil, err
	}
	then, now := encryption.ReadState(saved), encryption.ReadState(r.host)
	keys, _ := encryption.Read(r.host) // the manifest may be what is damaged
	plain := now != nil && slices.Equal(now.Keys, []encryption.Name{encryption.Identity})
	if then == nil || plain || len(keys) == 0 || slices.Equal(then.Keys, keys.Names()) {
		return nil, nil
	}
	return bootstrap.Findings{checks.EncryptionUnsafe.Finding(r.Backup.Dir,
		"is from before this control plane got the keys "+lists.Join(keys.Names(), ", ")+", so its API server could not read the Secrets",
		"name a later backup; or copy single files back by hand, and keep --"+wellknown.EncryptionFlag+" and its file as they are")}, nil
}
