package jointoken

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	"k8s.io/kubernetes/cmd/kubeadm/app/util/pubkeypin"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// Connect returns a client that holds the token. The token is sent only to a
// server that has proved itself with a CA whose hash is in the Info.
//
// It waits for an endpoint that is not up yet, as when all VMs boot at once.
func (t Info) Connect(ctx context.Context, progress *term.Progress) (*kube.Client, error) {
	if err := t.NeedToken(); err != nil {
		return nil, err
	}
	offered, err := t.awaitClusterInfo(ctx, progress)
	if err != nil {
		return nil, err
	}
	// Only the pinned authorities: anybody can offer the real one next to their own.
	pinned := slices.DeleteFunc(slices.Clone(offered.authorities), func(ca *x509.Certificate) bool { return !t.pins(ca) })
	if len(pinned) == 0 {
		return nil, t.otherCA("offers a CA with the hash " + strings.Join(offered.hashes(), ", ") + ", which is not the one given")
	}
	trusted, err := certutil.EncodeCertificates(pinned...)
	if err != nil {
		return nil, err
	}
	client, err := kube.Direct("https://"+t.Endpoint, rest.TLSClientConfig{CAData: trusted}, t.Token.Reveal())
	if err != nil {
		return nil, err
	}
	return client, t.logIn(ctx, client)
}

func (t Info) awaitClusterInfo(ctx context.Context, progress *term.Progress) (offered clusterInfo, _ error) {
	// Nothing that this client reads is believed until it matches the hash, and it sends no secret.
	unverified, err := kube.Direct("https://"+t.Endpoint, rest.TLSClientConfig{Insecure: true}, "")
	if err != nil {
		return offered, err
	}
	var announce sync.Once
	err = wait.For(ctx, func(ctx context.Context) (err error) {
		if offered, err = readClusterInfo(ctx, unverified); err != nil {
			announce.Do(func() { progress.Printf("waiting for a cluster at %s: %v", t.Endpoint, err) })
		}
		return err
	})
	if err != nil {
		return offered, fmt.Errorf("no cluster answers at %s: %w", t.Endpoint, err)
	}
	return offered, nil
}

func (t Info) logIn(ctx context.Context, client *kube.Client) error {
	// An API server learns of a new token a moment after it was stored.
	grace, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	err := wait.Until(grace, 250*time.Millisecond, func(context.Context) error {
		err := client.Discovery().RESTClient().Get().AbsPath("/api").Do(ctx).Error()
		if apierrors.IsUnauthorized(err) {
			return err
		}
		return wait.Permanent(err)
	})
	_, unsigned := errors.AsType[x509.UnknownAuthorityError](err)
	switch {
	case err == nil:
		return nil
	case unsigned:
		return t.otherCA("names the right CA, but its certificate is not signed by it")
	case ctx.Err() != nil || !apierrors.IsUnauthorized(err):
		return fmt.Errorf("API server %s: %w", t.Endpoint, err)
	}
	id, _, _ := strings.Cut(t.Token.Reveal(), ".")
	return bootstrap.Findings{checks.TokenRejected.Finding("--token",
		fmt.Sprintf("the cluster at %s rejects the token %s: it has expired, was deleted, or is mistyped", t.Endpoint, id), whereFrom)}.Err()
}

func (t Info) otherCA(what string) error {
	return bootstrap.Findings{checks.CAMismatch.Finding("--discovery-token-ca-cert-hash",
		fmt.Sprintf("%s %s: it is another cluster, or something in between answers. The token was not sent", t.Endpoint, what),
		"check the endpoint; "+whereFrom)}.Err()
}

// Pins reports whether it has the hash of one of the authorities in a PEM file.
func (t Info) Pins(authorities []byte) bool {
	parsed, _ := certutil.ParseCertsPEM(authorities)
	return slices.ContainsFunc(parsed, t.pins)
}

func (t Info) pins(ca *x509.Certificate) bool {
	return slices.Contains(t.CACertHashes, pubkeypin.Hash(ca))
}

// clusterInfo is what kubeadm publishes to anybody who asks.
type clusterInfo struct {
	endpoint    string
	authorities []*x509.Certificate
}

func (c clusterInfo) hashes() (texts []string) {
	for _, ca := range c.authorities {
		texts = append(texts, pubkeypin.Hash(ca))
	}
	return texts
}

// CAHashes returns the hashes of a cluster's authorities, as a join pins them.
func CAHashes(ctx context.Context, client *kube.Client) ([]string, error) {
	info, err := readClusterInfo(ctx, client)
	return info.hashes(), err
}

func readClusterInfo(ctx context.Context, client *kube.Client) (clusterInfo, error) {
	configMap, err := client.CoreV1().ConfigMaps(metav1.NamespacePublic).Get(ctx, bootstrapapi.ConfigMapClusterInfo, metav1.GetOptions{})
	if err != nil {
		return clusterInfo{}, fmt.Errorf("read ConfigMap kube-public/cluster-info: %w", err)
	}
	if kubeconfig, err := clientcmd.Load([]byte(configMap.Data[bootstrapapi.KubeConfigKey])); err == nil && len(kubeconfig.Clusters) == 1 {
		for _, cluster := range kubeconfig.Clusters {
			if authorities, err := certutil.ParseCertsPEM(cluster.CertificateAuthorityData); err == nil && hostPort(cluster.Server) != "" {
				return clusterInfo{endpoint: hostPort(cluster.Server), authorities: authorities}, nil
			}
		}
	}
	return clusterInfo{}, errors.New("ConfigMap kube-public/cluster-info does not name one server and its CA")
}
