// Package certstest gives a stand-in node the certificates that kubeadm and the kubelet would have made.
package certstest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"fmt"
	"net"
	"testing"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// The kubelet's files.
const (
	KubeletClient  = host.KubeletDir + "/pki/kubelet-client-current.pem"
	KubeletServing = host.KubeletDir + "/pki/kubelet.crt"
	pki            = host.KubernetesDir + "/pki/"
)

// Pair is a certificate and its key.
type Pair struct {
	Certificate     *x509.Certificate
	CertPEM, KeyPEM string
	key             crypto.Signer
}

// NewCA makes a CA that ends so far from now.
func NewCA(t testing.TB, name string, left time.Duration) Pair {
	t.Helper()
	return Pair{}.sign(t, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, left)
}

// Issue signs for a client, and a server on loopback, for a year that ends so far from now.
func (ca Pair) Issue(t testing.TB, left time.Duration, name string, groups ...string) Pair {
	t.Helper()
	return ca.sign(t, &x509.Certificate{
		Subject:  pkix.Name{CommonName: name, Organization: groups},
		DNSNames: []string{"kubernetes"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}, left)
}

func (ca Pair) sign(t testing.TB, template *x509.Certificate, left time.Duration) Pair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template.NotAfter = time.Now().Add(left)
	template.NotBefore = template.NotAfter.AddDate(-1, 0, 0)
	if ca.key == nil {
		ca, template.NotBefore = Pair{Certificate: template, key: key}, template.NotAfter.AddDate(-10, 0, 0)
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Certificate, key.Public(), ca.key)
	must(t, err)
	certificate, err := x509.ParseCertificate(der)
	must(t, err)
	certPEM, err := certutil.EncodeCertificates(certificate)
	must(t, err)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	must(t, err)
	return Pair{certificate, string(certPEM), string(keyPEM), key}
}

// Kubeconfig embeds a client's pair.
func (ca Pair) Kubeconfig(server string, client Pair) string {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	return ca.kubeconfig(server, "client-certificate-data: "+encode(client.CertPEM)+", client-key-data: "+encode(client.KeyPEM))
}

func (ca Pair) kubeconfig(server, user string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: x
contexts: [{name: x, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s}}]
users: [{name: u, user: {%s}}]
`, server, base64.StdEncoding.EncodeToString([]byte(ca.CertPEM)), user)
}

// Worker returns a joined node's files.
func (ca Pair) Worker(t testing.TB, name, server string, left time.Duration) map[string]string {
	t.Helper()
	client := ca.Issue(t, left, "system:node:"+name, "system:nodes")
	serving := NewCA(t, name+"-ca@1700000000", left).Issue(t, left, name+"@1700000000")
	return map[string]string{
		host.CACertificate:     ca.CertPEM,
		host.KubeletKubeconfig: ca.kubeconfig(server, "client-certificate: "+KubeletClient+", client-key: "+KubeletClient),
		KubeletClient:          client.CertPEM + client.KeyPEM,
		KubeletServing:         serving.CertPEM, host.KubeletDir + "/pki/kubelet.key": serving.KeyPEM,
	}
}

// ControlPlane returns what a first control plane with its own etcd has beside a worker's files, other than its manifests.
// One CA stands for all three.
func (ca Pair) ControlPlane(t testing.TB, server string, left time.Duration) map[string]string {
	t.Helper()
	pairs := map[string]Pair{"ca": ca, "front-proxy-ca": ca, "etcd/ca": ca}
	for _, name := range []string{
		"apiserver", "apiserver-kubelet-client", "front-proxy-client",
		"etcd/server", "etcd/peer", "etcd/healthcheck-client", "apiserver-etcd-client",
	} {
		pairs[name] = ca.Issue(t, left, name)
	}
	files := map[string]string{}
	for name, pair := range pairs {
		files[pki+name+".crt"], files[pki+name+".key"] = pair.CertPEM, pair.KeyPEM
	}
	for _, name := range []string{"admin", "super-admin", "controller-manager", "scheduler"} {
		files[host.KubernetesDir+"/"+name+".conf"] = ca.Kubeconfig(server, ca.Issue(t, left, name))
	}
	return files
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
