package kube_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testport"
)

// selfSigned returns a certificate for 127.0.0.1 that is valid for two days from that many days after now.
func selfSigned(t *testing.T, name string, fromDay int) (certificate, key []byte) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	from := time.Now().AddDate(0, 0, fromDay)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotBefore: from, NotAfter: from.AddDate(0, 0, 2),
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	must(t, err)
	key, err = keyutil.MarshalPrivateKeyToPEM(private)
	must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), key
}

// answering starts a stand-in that gives every request that status.
func answering(t *testing.T, fromDay, status int) *rest.Config {
	certificate, key := selfSigned(t, "kube-apiserver", fromDay)
	pair, err := tls.X509KeyPair(certificate, key)
	must(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{pair}}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{CAData: certificate}}
}

func loggingInAs(t *testing.T, name string, fromDay int) *rest.Config {
	config := answering(t, -1, http.StatusUnauthorized)
	config.CertData, config.KeyData = selfSigned(t, name, fromDay)
	return config
}

// hangingUp starts a stand-in for a load balancer with nothing behind it.
func hangingUp(t *testing.T) *rest.Config {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	t.Cleanup(server.Close)
	return &rest.Config{Host: server.URL}
}

func TestAnAPIServerThatCannotBeUsedIsNamedWithAFix(t *testing.T) {
	otherCA, otherName := answering(t, -1, http.StatusOK), answering(t, -1, http.StatusOK)
	otherCA.CAData, _ = selfSigned(t, "kubernetes", -1)
	otherName.ServerName = "api.example"
	for name, c := range map[string]struct {
		config    *rest.Config
		says, fix string
	}{
		"stopped":                   {&rest.Config{Host: "https://" + testport.Reserve(t).String()}, "is down: nothing listens", "crictl ps"},
		"behind a load balancer":    {hangingUp(t), "is down: the connection ends", "load balancer"},
		"without etcd":              {answering(t, -1, http.StatusInternalServerError), "as when it or etcd is down", "crictl logs"},
		"its certificate expired":   {answering(t, -5, http.StatusOK), "has a certificate that expired on", "vsphere certs renew"},
		"our clock is behind":       {answering(t, 1, http.StatusOK), "this machine's clock is behind", "NTP"},
		"admin.conf expired":        {loggingInAs(t, "kubernetes-admin", -5), "for kubernetes-admin expired on", "vsphere certs renew"},
		"kubelet.conf expired":      {loggingInAs(t, "system:node:w-1", -5), "expired on", "brings this kubelet back"},
		"its clock is behind":       {loggingInAs(t, "kubernetes-admin", 1), "the clock of the API server at", "on the control planes"},
		"a login that is not known": {loggingInAs(t, "kubernetes-admin", -1), "does not accept the kubeconfig's login", "admin.conf"},
		"another cluster":           {otherCA, "another authority", "made anew"},
		"another name":              {otherName, "does not name api.example", "certSANs"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel() // client-go tries a closed connection again for ten seconds
			client, err := kube.ForConfig(c.config)
			must(t, err)
			_, err = client.Read(t.Context(), kube.Nodes)
			failure, ok := errors.AsType[*kube.AccessError](err)
			if !ok || err.Error() != failure.Error() || !strings.Contains(err.Error(), c.says) || !strings.Contains(diag.Fix(err), c.fix) {
				t.Errorf("got %v, with the fix %q", err, diag.Fix(err))
			}
		})
	}
}

func TestAnyCallNamesAnExpiredLoginAndStaysUnauthorized(t *testing.T) {
	client, err := kube.ForConfig(loggingInAs(t, "kubernetes-admin", -5))
	must(t, err)
	_, err = client.CoreV1().Nodes().Get(t.Context(), "w-1", metav1.GetOptions{})
	if !apierrors.IsUnauthorized(err) || !strings.Contains(err.Error(), "expired on") || diag.Fix(err) == "" {
		t.Errorf("got %v", err)
	}
}
