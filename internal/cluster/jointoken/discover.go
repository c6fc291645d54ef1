package jointoken

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// Direct returns a client that goes past any proxy in the environment, as kubeadm and the kubelet will.
func Direct(config *rest.Config) (*kube.Client, error) {
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	config.Timeout = 30 * time.Second
	return kube.ForConfig(config)
}

// Connect returns a client that holds the token. The token is sent only to a
// server that has proved itself with a CA whose hash is in the ticket.
//
// It waits until ctx ends for an endpoint that is not up yet, as when all VMs boot at once.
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
		return nil, t.otherCA(fmt.Sprintf("offers a CA with the hash %s, which is not the one given", strings.Join(hashes(offered.authorities), ", ")))
	}
	trusted, err := certutil.EncodeCertificates(pinned...)
	if err != nil {
		return nil, err
	}
	client, err := Direct(&rest.Config{Host: "https://" + t.Endpoint, BearerToken: t.Token.Reveal(), TLSClientConfig: rest.TLSClientConfig{CAData: trusted}})
	if err != nil {
		return nil, err
	}
	return client, t.logIn(ctx, client)
}

func (t Info) awaitClusterInfo(ctx context.Context, progress *term.Progress) (clusterInfo, error) {
	// Nothing that this client reads is believed until the hash has vouched for it, and it sends no secret.
	stranger, err := Direct(&rest.Config{Host: "https://" + t.Endpoint, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	if err != nil {
		return clusterInfo{}, err
	}
	var last error
	for {
		info, err := readClusterInfo(ctx, stranger)
		if err == nil {
			return info, nil
		}
		if last == nil {
			progress.Printf("waiting for a cluster at %s: %v", t.Endpoint, err)
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return clusterInfo{}, fmt.Errorf("no cluster answers at %s (%w): %w", t.Endpoint, context.Cause(ctx), last)
		case <-time.After(time.Second):
		}
	}
}

func (t Info) logIn(ctx context.Context, client *kube.Client) error {
	// An API server learns of a new token a moment after it was stored.
	const tries, pause = 8, 250 * time.Millisecond
	for try := 1; ; try++ {
		err := client.Discovery().RESTClient().Get().AbsPath("/api").Do(ctx).Error()
		if _, unproved := errors.AsType[x509.UnknownAuthorityError](err); unproved {
			return t.otherCA("names the right CA, but its certificate is not signed by it")
		}
		switch {
		case err == nil:
			return nil
		case !apierrors.IsUnauthorized(err):
			return fmt.Errorf("API server %s: %w", t.Endpoint, err)
		case try == tries:
			id, _, _ := strings.Cut(t.Token.Reveal(), ".")
			return bootstrap.Findings{checks.TokenRejected.Finding("--token",
				fmt.Sprintf("the cluster at %s rejects the token %s: it has expired, was deleted, or is mistyped", t.Endpoint, id), whereFrom)}.Err()
		}
		time.Sleep(pause)
	}
}

func (t Info) otherCA(what string) error {
	return bootstrap.Findings{checks.CAMismatch.Finding("--discovery-token-ca-cert-hash",
		fmt.Sprintf("%s %s: it is another cluster, or something in between answers. The token was not sent", t.Endpoint, what),
		"check the endpoint; "+whereFrom)}.Err()
}

// Pins reports whether the ticket has the hash of one of the authorities in a PEM file.
func (t Info) Pins(authorities []byte) bool {
	parsed, _ := certutil.ParseCertsPEM(authorities)
	return slices.ContainsFunc(parsed, t.pins)
}

func (t Info) pins(ca *x509.Certificate) bool { return slices.Contains(t.CACertHashes, hash(ca)) }

func hash(ca *x509.Certificate) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(ca.RawSubjectPublicKeyInfo))
}

func hashes(authorities []*x509.Certificate) []string {
	texts := make([]string, len(authorities))
	for i, ca := range authorities {
		texts[i] = hash(ca)
	}
	return texts
}

// clusterInfo is what kubeadm publishes to anybody who asks.
type clusterInfo struct {
	endpoint    string
	authorities []*x509.Certificate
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
