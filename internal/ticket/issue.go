package ticket

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kubelet/reconfig"
)

// nodeGroup is the group to which kubeadm gives the rights that joining needs.
const nodeGroup = "system:bootstrappers:kubeadm:default-node-token"

// Order says what ticket is wanted.
type Order struct {
	// Kubeconfig is the cluster's. Empty means kubectl's rules.
	Kubeconfig   string
	ControlPlane bool
	// Expires is zero for a token that never does.
	Expires time.Time
}

// Issue makes the ticket.
func (o Order) Issue(ctx context.Context, h *host.Host) (Ticket, error) {
	var key bootstrap.Secret
	if o.ControlPlane {
		// The keys are this node's, so the token must be its cluster's, whatever kubectl points at.
		if o.Kubeconfig != "" && o.Kubeconfig != host.AdminKubeconfig {
			return Ticket{}, input.Errorf("--control-plane uses this node's %s; leave out --kubeconfig", host.AdminKubeconfig)
		}
		var err error
		if key, err = shareCertificates(ctx, h); err != nil {
			return Ticket{}, err
		}
		if o.Kubeconfig, err = h.Resolve(host.AdminKubeconfig); err != nil {
			return Ticket{}, err
		}
	}
	client, err := kube.Connect(o.Kubeconfig)
	if err != nil {
		return Ticket{}, err
	}
	issued, err := createToken(ctx, client, h.Gate, o.Expires)
	issued.CertificateKey = key
	return issued, err
}

// createToken does what `kubeadm token create` does.
func createToken(ctx context.Context, client *kube.Client, gate *change.Gate, expires time.Time) (Ticket, error) {
	info, err := readClusterInfo(ctx, client)
	if err != nil {
		return Ticket{}, err
	}
	token, err := bootstraputil.GenerateBootstrapToken()
	if err != nil {
		return Ticket{}, err
	}
	id, secret, _ := strings.Cut(token, ".")
	object := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: bootstraputil.BootstrapTokenSecretName(id)},
		Type:       bootstrapapi.SecretTypeBootstrapToken,
		StringData: map[string]string{
			bootstrapapi.BootstrapTokenIDKey:               id,
			bootstrapapi.BootstrapTokenSecretKey:           secret,
			bootstrapapi.BootstrapTokenDescriptionKey:      "made by kubeadm-vsphere token",
			bootstrapapi.BootstrapTokenExtraGroupsKey:      nodeGroup,
			bootstrapapi.BootstrapTokenUsageAuthentication: "true",
			bootstrapapi.BootstrapTokenUsageSigningKey:     "true",
		},
	}
	if !expires.IsZero() {
		object.StringData[bootstrapapi.BootstrapTokenExpirationKey] = expires.UTC().Format(time.RFC3339)
	}
	err = gate.Do("create a bootstrap token", func() error {
		_, err := client.CoreV1().Secrets(metav1.NamespaceSystem).Create(ctx, object, metav1.CreateOptions{})
		return err
	})
	return Ticket{Endpoint: info.endpoint, Token: bootstrap.Secret(token), CACertHashes: hashes(info.authorities)}, err
}

// shareCertificates has kubeadm put this control plane's keys into the cluster for
// two hours, and returns the key that decrypts them. Any earlier key stops working.
func shareCertificates(ctx context.Context, h *host.Host) (key bootstrap.Secret, err error) {
	const keyed = host.RunDir + "/upload-certs.yaml"
	initYAML, err := h.ReadText(host.InitConfig)
	if err != nil || !h.Exists(host.AdminKubeconfig) {
		return "", input.Problems{{
			Message: "--control-plane needs the cluster's keys, " + host.AdminKubeconfig + " and " + host.InitConfig,
			Fix:     "run it as root on a control plane that kubeadm-vsphere has set up",
		}}
	}
	random := make([]byte, 32)
	_, _ = rand.Read(random) // never fails
	key = bootstrap.Secret(hex.EncodeToString(random))
	config, err := editKind(initYAML, "InitConfiguration", func(config *unstructured.Unstructured) error {
		return unstructured.SetNestedField(config.Object, key.Reveal(), "certificateKey")
	})
	if err != nil {
		return "", err
	}

	unlock, _, err := reconfig.Trial{Service: kubelet.Service{Node: h}}.Lock(ctx, "token --control-plane")
	if err != nil {
		return "", err
	}
	defer unlock()
	defer func() { err = errors.Join(err, h.Remove(keyed)) }()
	if err := h.WriteSecret(keyed, config); err != nil {
		return "", err
	}
	return key, h.Kubeadm(ctx, nil, "init", "phase", "upload-certs", "--upload-certs", "--skip-certificate-key-print", "--config", keyed)
}
