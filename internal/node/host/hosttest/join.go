package hosttest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Join leaves the files that kubeadm and the kubelet have written once a worker has joined the cluster at endpoint.
// The kubelet trusts the CA that the node already has.
func Join(t testing.TB, node *host.Host, name, endpoint, providerID string) {
	t.Helper()
	const credential = host.KubeletDir + "/pki/kubelet-client-current.pem"
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	subject := &x509.Certificate{Subject: pkix.Name{CommonName: "system:node:" + name}, NotAfter: time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)}
	certificate, err := x509.CreateCertificate(rand.Reader, subject, subject, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	authority := ""
	if node.Exists(host.CACertificate) {
		authority = host.CACertificate
	}
	Write(t, node, map[string]string{
		credential: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})) +
			string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
		host.KubeletFlagsEnv: fmt.Sprintf("KUBELET_KUBEADM_ARGS=\"--cloud-provider=external --provider-id=%s\"\n", providerID),
		host.KubeletKubeconfig: fmt.Sprintf(`apiVersion: v1
kind: Config
clusters: [{name: c, cluster: {server: "https://%s", certificate-authority: "%[3]s"}}]
users: [{name: u, user: {client-certificate: %[2]s, client-key: %[2]s}}]
contexts: [{name: x, context: {cluster: c, user: u}}]
current-context: x
`, endpoint, credential, authority),
	})
}
