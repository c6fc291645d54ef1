package join

import (
	"context"
	"errors"
	"io/fs"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/encryption"
)

// FirstEncryptionKey returns the key file that a new cluster's control plane lacks, if any.
func (n *NodeSetup) FirstEncryptionKey() (encryption.Keys, error) {
	started := encryption.ReadState(n.Host)
	switch {
	case n.Finished():
		return nil, nil
	case !n.Cluster.EncryptSecrets && started.Encrypts():
		return nil, n.encryptionUnsafe("has begun the cluster with encryptSecrets, and an API server without the key could not read its Secrets",
			"put encryptSecrets back; "+startOver)
	case !n.Cluster.EncryptSecrets:
		return nil, nil
	}
	switch _, err := encryption.Read(n.Host); {
	case errors.Is(err, encryption.ErrForeign):
		return nil, n.encryptionUnsafe(err.Error(), "move it away if no Secret needs it, or remove encryptSecrets")
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	keys := encryption.Keys{encryption.Generate(encryption.Identity)}
	if started != nil { // the run that was cut short may have stored plain Secrets, which `up` then encrypts
		keys = append(keys, encryption.Key{Name: encryption.Identity})
	}
	return keys, nil
}

// FetchEncryptionKeys returns the keys that a joining control plane needs. It goes
// by kubeadm-config, from which kubeadm makes the API server, and not by cluster.yaml.
func (n *NodeSetup) FetchEncryptionKeys(ctx context.Context, client *kube.Client) (handover encryption.Handover, err error) {
	flagged, err := hasEncryptionFlag(ctx, client)
	if err == nil && n.Info.CertificateKey != "" {
		handover, err = encryption.FetchHandover(ctx, client, n.Info.CertificateKey)
	}
	_, unread := encryption.Read(n.Host)
	switch handed := len(handover.Keys) > 0; {
	case err != nil, flagged && handed:
		return handover, err
	case handed && handover.Keys[0].Name == encryption.Identity: // the key has not written yet, and will not until this node has it too
		return encryption.Handover{}, nil
	case handed:
		return handover, n.encryptionUnsafe(
			"would start its API server without a key: the cluster has one, and "+controlplane.ConfigName+" lacks the flag",
			"run `kubeadm-vsphere up`, which finishes turning encryption on; then make a new token")
	case flagged && !errors.Is(unread, encryption.ErrForeign): // a configuration of the user's own is theirs to copy
		return handover, n.encryptionUnsafe("has not been handed the present key, with which the cluster encrypts its Secrets",
			"run `kubeadm-vsphere token --control-plane` on a control plane, and use what it prints; "+
				"if "+wellknown.EncryptionConfig+" is your own, copy it here")
	}
	return handover, nil
}

func hasEncryptionFlag(ctx context.Context, client *kube.Client) (bool, error) {
	configMap, found, err := client.GetConfigMap(ctx, metav1.NamespaceSystem, "kubeadm-config")
	if !found {
		return false, err // without it, kubeadm joins no control plane
	}
	config, err := controlplane.ParseConfig(controlplane.ConfigName, []byte(configMap.Data["ClusterConfiguration"]))
	return err == nil && encryption.HasFlag(config.Args(controlplane.APIServer)), err
}

func (n *NodeSetup) encryptionUnsafe(message, fix string) error {
	return refuse(checks.EncryptionUnsafe.Finding(n.Name, message, fix))
}
