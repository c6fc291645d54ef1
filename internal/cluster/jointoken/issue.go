package jointoken

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"
	bootstraptokenv1 "k8s.io/kubernetes/cmd/kubeadm/app/apis/bootstraptoken/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// signatureLimit covers the start of a new cluster's controller manager.
const signatureLimit = 10 * time.Second

// Create does what `kubeadm token create` does. With a zero expires, the token never does.
func Create(ctx context.Context, client *kube.Client, gate *change.Gate, expires time.Time) (Info, error) {
	info, err := readClusterInfo(ctx, client)
	if err != nil {
		return Info{}, err
	}
	token, err := bootstraputil.GenerateBootstrapToken()
	if err != nil {
		return Info{}, err
	}
	id, secret, _ := strings.Cut(token, ".")
	stored := &bootstraptokenv1.BootstrapToken{
		Token:       &bootstraptokenv1.BootstrapTokenString{ID: id, Secret: secret},
		Description: "made by kubeadm-vsphere token",
		Usages:      bootstraptokenv1.DefaultTokenUsages,
		Groups:      bootstraptokenv1.DefaultTokenGroups,
	}
	if !expires.IsZero() {
		stored.Expires = &metav1.Time{Time: expires}
	}
	object := bootstraptokenv1.BootstrapTokenToSecret(stored)
	err = gate.Do("create a bootstrap token", func() error {
		_, err := client.CoreV1().Secrets(metav1.NamespaceSystem).Create(ctx, object, metav1.CreateOptions{})
		return err
	})
	return Info{Endpoint: info.endpoint, Token: bootstrap.Secret(token), CACertHashes: info.hashes()}, err
}

// AwaitSignature gives the controller manager a moment to sign cluster-info with a new token, since a kubeadm join
// that comes too early sleeps for five seconds. It only saves time: if no signature comes, the join says so.
func AwaitSignature(ctx context.Context, client *kube.Client, token bootstrap.Secret) {
	ctx, cancel := context.WithTimeout(ctx, signatureLimit)
	defer cancel()
	id, _, _ := strings.Cut(token.Reveal(), ".")
	configMaps := client.CoreV1().ConfigMaps(metav1.NamespacePublic)
	_ = kube.Await(ctx, func(ctx context.Context) error {
		info, err := configMaps.Get(ctx, bootstrapapi.ConfigMapClusterInfo, metav1.GetOptions{})
		if err == nil && info.Data[bootstrapapi.JWSSignatureKeyPrefix+id] == "" {
			return errors.New("not signed yet")
		}
		return nil
	}, kube.Named(configMaps, bootstrapapi.ConfigMapClusterInfo))
}

// Revoke deletes a token.
func Revoke(ctx context.Context, client *kube.Client, gate *change.Gate, token bootstrap.Secret) error {
	id, _, _ := strings.Cut(token.Reveal(), ".")
	return gate.Do("delete the bootstrap token", func() error {
		secrets := client.CoreV1().Secrets(metav1.NamespaceSystem)
		return kube.IgnoreNotFound(secrets.Delete(ctx, bootstraputil.BootstrapTokenSecretName(id), metav1.DeleteOptions{}))
	})
}

// NeedKeys refuses a machine on which [UploadCertificates] cannot work. A bundle stands in for the node's own init.yaml.
func NeedKeys(h *host.Host, hasBundle bool) error {
	if _, err := h.ReadFile(host.InitConfig); (err == nil || hasBundle) && h.Exists(host.AdminKubeconfig) {
		return nil
	}
	return diag.Problems{{
		Message: "--control-plane needs the cluster's keys, " + host.AdminKubeconfig + " and " + host.InitConfig,
		Fix:     "run it as root on a control plane that kubeadm-vsphere has set up, or on any other with --bundle",
	}}
}

// UploadCertificates has kubeadm put this control plane's keys into the cluster for
// two hours, and returns the key that decrypts them. Any earlier key stops working. The caller holds the node's lock.
func UploadCertificates(ctx context.Context, h *host.Host, initYAML []byte) (key bootstrap.Secret, err error) {
	const keyed = host.RunDir + "/upload-certs.yaml"
	random := make([]byte, 32)
	_, _ = rand.Read(random) // never fails
	key = bootstrap.Secret(hex.EncodeToString(random))
	config, err := editKind(initYAML, "InitConfiguration", func(config *unstructured.Unstructured) error {
		return unstructured.SetNestedField(config.Object, key.Reveal(), "certificateKey")
	})
	if err != nil {
		return "", err
	}

	defer func() { err = errors.Join(err, h.Remove(keyed)) }()
	if err := h.WriteSecret(keyed, config); err != nil {
		return "", err
	}
	return key, h.Kubeadm(ctx, nil, "init", "phase", "upload-certs", "--upload-certs", "--skip-certificate-key-print", "--config", keyed)
}
