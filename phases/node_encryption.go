package phases

import (
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/join"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/encryption"
)

// findEncryptionKeys returns the keys that a control plane must get before kubeadm runs, or refuses.
func (r *NodeRun) findEncryptionKeys(ctx context.Context) (found encryption.Handover, err error) {
	switch {
	case !r.self.IsControlPlane():
		return found, nil
	case r.self.Action == join.Init:
		found.Keys, err = r.self.FirstEncryptionKey()
		return found, err
	case r.self.Member() || !r.self.Host.Live():
		return found, nil
	}
	if err := r.connect(ctx); err != nil {
		return found, err
	}
	return r.self.FetchEncryptionKeys(ctx, r.cluster)
}

func (r *NodeRun) writeEncryptionKeys(ctx context.Context) error {
	if r.self.IsControlPlane() && r.self.Action == join.Join && !r.self.Host.Live() && r.self.Cluster.EncryptSecrets {
		return r.rc.Note(checks.NotChecked.Finding("encryptSecrets",
			"the key is not written, because no cluster is asked on behalf of a copy", "run prepare on the node"))
	}
	found, err := r.findEncryptionKeys(ctx)
	if err != nil || len(found.Keys) == 0 {
		return err
	}
	r.Result.Changed = true
	if err := found.Retired.Retire(r.self.Host); err != nil {
		return err
	}
	return found.Keys.Write(r.self.Host)
}
