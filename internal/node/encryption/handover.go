package encryption

import (
	"context"
	"encoding/hex"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/kubernetes/cmd/kubeadm/app/util/crypto"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// A handover is two more entries of kubeadm's Secret. Each is a key file, encrypted as kubeadm's own entries are.
const (
	handoverSecret = "kubeadm-certs"
	keysEntry      = "kubeadm-vsphere-encryption-keys"
	retiredEntry   = "kubeadm-vsphere-retired-keys"
)

// Handover is what a joining control plane gets.
type Handover struct{ Keys, Retired Keys }

// HandOver adds this control plane's keys, if it has any, to the certificates that kubeadm has just uploaded.
func HandOver(ctx context.Context, h *host.Host, client *kube.Client, certificateKey bootstrap.Secret) error {
	if !ReadState(h).Encrypts() {
		return nil
	}
	keys, err := Read(h)
	if err != nil {
		return err
	}
	retired, err := ReadRetired(h)
	if err != nil {
		return err
	}
	sealingKey, err := hex.DecodeString(certificateKey.Reveal())
	if err != nil {
		return err
	}
	secrets := client.CoreV1().Secrets(metav1.NamespaceSystem)
	add := func() error {
		secret, err := secrets.Get(ctx, handoverSecret, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for entry, content := range map[string]Keys{keysEntry: keys, retiredEntry: retired} {
			if len(content) == 0 {
				continue
			}
			if secret.Data[entry], err = crypto.EncryptBytes(content.Marshal(), sealingKey); err != nil {
				return err
			}
		}
		_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
		return err
	}
	return h.Gate.Do("add the encryption keys to Secret kube-system/"+handoverSecret, func() error {
		return retry.RetryOnConflict(retry.DefaultRetry, add)
	})
}

// FetchHandover returns an empty one where no keys are handed over.
func FetchHandover(ctx context.Context, client *kube.Client, certificateKey bootstrap.Secret) (handover Handover, _ error) {
	secret, err := client.CoreV1().Secrets(metav1.NamespaceSystem).Get(ctx, handoverSecret, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) { // the right to read it comes with the first upload
		return handover, nil
	} else if err != nil {
		return handover, fmt.Errorf("read Secret kube-system/%s: %w", handoverSecret, err)
	}
	sealingKey, err := hex.DecodeString(certificateKey.Reveal())
	if err != nil {
		return handover, err
	}
	for entry, keys := range map[string]*Keys{keysEntry: &handover.Keys, retiredEntry: &handover.Retired} {
		if len(secret.Data[entry]) == 0 {
			continue
		}
		text, err := crypto.DecryptBytes(secret.Data[entry], sealingKey)
		if err != nil {
			return Handover{}, diag.Problems{{
				Field: "--certificate-key", Message: "does not open the cluster's keys",
				Fix: "run `kubeadm-vsphere token --control-plane` on a control plane, and use what it prints",
			}}
		}
		if *keys, err = Parse("the entry "+entry+" of Secret kube-system/"+handoverSecret, text); err != nil {
			return Handover{}, err
		}
	}
	return handover, nil
}

// RevokeHandover deletes the whole Secret, so that kubeadm also stops on a node that has fetched the keys and is yet to join.
func RevokeHandover(ctx context.Context, client *kube.Client, gate *change.Gate) error {
	return gate.Do("delete Secret kube-system/"+handoverSecret+", which ends every certificate key", func() error {
		return kube.IgnoreNotFound(client.CoreV1().Secrets(metav1.NamespaceSystem).Delete(ctx, handoverSecret, metav1.DeleteOptions{}))
	})
}
