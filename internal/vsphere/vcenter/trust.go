package vcenter

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"sync/atomic"

	"github.com/vmware/govmomi/vim25/soap"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// trust verifies a vCenter's certificate during each handshake. govmomi's own thumbprints
// do not pin: it consults them only after other verification has failed.
type trust struct {
	server bootstrap.VCenter
	// roots is nil to use the system's CAs.
	roots *x509.CertPool
	last  atomic.Pointer[bootstrap.Certificate]
}

func newTrust(server bootstrap.VCenter, authorities []byte) (*trust, error) {
	t := &trust{server: server}
	if len(authorities) > 0 || server.CAFile != "" {
		t.roots = x509.NewCertPool()
		if !t.roots.AppendCertsFromPEM(authorities) {
			return nil, diag.Problems{{
				File: server.CAFile, Message: "holds no certificate in PEM form",
				Fix: "save the authority's certificate from https://" + server.HostPort() + "/certs/download.zip",
			}}
		}
	}
	return t, nil
}

func (t *trust) config() *tls.Config {
	// verify replaces the built-in verification, which can neither pin nor show what it refused.
	return &tls.Config{InsecureSkipVerify: true, VerifyConnection: t.verify}
}

func (t *trust) verify(state tls.ConnectionState) error {
	leaf := state.PeerCertificates[0]
	seen := bootstrap.Certificate{SHA256: soap.ThumbprintSHA256(leaf), SHA1: soap.ThumbprintSHA1(leaf), NotAfter: leaf.NotAfter.UTC()}
	switch pin := t.server.Thumbprint; {
	case pin != "":
		if !strings.EqualFold(pin, seen.SHA256) && !strings.EqualFold(pin, seen.SHA1) {
			return &UntrustedError{Server: t.server.Server, Certificate: seen, Pinned: true}
		}
	case !t.server.Insecure:
		options := x509.VerifyOptions{DNSName: t.server.Server, Roots: t.roots, Intermediates: x509.NewCertPool()}
		for _, intermediate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(intermediate)
		}
		if _, err := leaf.Verify(options); err != nil {
			return &UntrustedError{Server: t.server.Server, Certificate: seen, Reason: err}
		}
	}
	t.last.Store(&seen)
	return nil
}

// lastCertificate returns the certificate of the latest handshake. Call it only after one has succeeded.
func (t *trust) lastCertificate() bootstrap.Certificate { return *t.last.Load() }
