package jointoken_test

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/jointoken"
)

// authority is a CA, and a certificate for loopback that it has signed.
type authority struct {
	pem     []byte
	hash    string
	serving tls.Certificate
}

func newAuthority(t *testing.T) (a authority) {
	t.Helper()
	chain, private, err := certutil.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	must(t, err)
	certificates, err := certutil.ParseCertsPEM(chain)
	must(t, err)
	a.pem, err = certutil.EncodeCertificates(certificates[1])
	must(t, err)
	a.serving, err = tls.X509KeyPair(chain, private)
	must(t, err)
	a.hash = fmt.Sprintf("sha256:%x", sha256.Sum256(certificates[1].RawSubjectPublicKeyInfo))
	return a
}

func clusterInfo(server string, authorities []byte) map[string]string {
	return map[string]string{"kubeconfig": fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "", "cluster":
		{"server": %q, "certificate-authority-data": %q}}]}`, server, base64.StdEncoding.EncodeToString(authorities))}
}

// standInServer serves cluster-info to anybody, and everything else to the token.
type standInServer struct {
	endpoint  string
	downFor   atomic.Int32
	sawSecret atomic.Bool
}

func serve(t *testing.T, signer authority, offered []byte) *standInServer {
	t.Helper()
	s := &standInServer{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		login := r.Header.Get("Authorization")
		s.sawSecret.CompareAndSwap(false, login != "")
		w.Header().Set("Content-Type", "application/json")
		switch {
		case s.downFor.Add(-1) >= 0:
			w.WriteHeader(http.StatusServiceUnavailable)
		case strings.HasSuffix(r.URL.Path, "/cluster-info"):
			_ = json.NewEncoder(w).Encode(corev1.ConfigMap{Data: clusterInfo("https://"+r.Host, offered)})
		case login != "Bearer "+token:
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{signer.serving}}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	s.endpoint = server.Listener.Addr().String()
	return s
}

func refusedBy(err error) string {
	if refusal, ok := errors.AsType[*bootstrap.Refusal](err); ok {
		return refusal.Findings[0].Check
	}
	return ""
}

func TestTheTokenGoesOnlyToAServerThatProvesThePinnedCA(t *testing.T) {
	ours, other := newAuthority(t), newAuthority(t)
	for name, test := range map[string]struct {
		signer  authority
		offered []byte
		want    string
	}{
		"the cluster":                  {ours, ours.pem, ""},
		"the cluster, changing its CA": {ours, slices.Concat(other.pem, ours.pem), ""},
		"another cluster":              {other, other.pem, "ca-mismatch"},
		"the CA is only named":         {other, ours.pem, "ca-mismatch"},
		"the CA is next to the signer": {other, slices.Concat(other.pem, ours.pem), "ca-mismatch"},
	} {
		server := serve(t, test.signer, test.offered)
		info := jointoken.Info{Endpoint: server.endpoint, Token: token, CACertHashes: []string{ours.hash}}
		_, err := info.Connect(t.Context(), nil)
		if accepted := test.want == ""; refusedBy(err) != test.want || (err == nil) != accepted || server.sawSecret.Load() != accepted {
			t.Errorf("%s: error %v; token sent: %v", name, err, server.sawSecret.Load())
		}
	}
}

func TestARejectedTokenIsNamedByItsPublicPart(t *testing.T) {
	ca := newAuthority(t)
	info := jointoken.Info{Endpoint: serve(t, ca, ca.pem).endpoint, Token: "zzzzzz.9999999999999999", CACertHashes: []string{ca.hash}}
	_, err := info.Connect(t.Context(), nil)
	if refusedBy(err) != "token-rejected" {
		t.Fatalf("the error is %v", err)
	}
	refusal, _ := errors.AsType[*bootstrap.Refusal](err)
	if text := fmt.Sprint(refusal.Findings); !strings.Contains(text, "zzzzzz") || strings.Contains(text, "9999999") {
		t.Errorf("the finding is %s", text)
	}
}

func TestConnectWaitsForAClusterThatIsStillStarting(t *testing.T) {
	ca := newAuthority(t)
	server := serve(t, ca, ca.pem)
	info := jointoken.Info{Endpoint: server.endpoint, Token: token, CACertHashes: []string{ca.hash}}

	server.downFor.Store(1)
	_, err := info.Connect(t.Context(), nil)
	must(t, err)

	server.downFor.Store(1000)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err = info.Connect(ctx, nil)
	if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "no cluster answers at "+server.endpoint) {
		t.Errorf("the error is %v", err)
	}
}
