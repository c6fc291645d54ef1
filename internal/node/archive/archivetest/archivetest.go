// Package archivetest makes archives for tests. Their keys and their snapshot are stand-ins, and only the CA's certificate is real.
package archivetest

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Snapshot stands for etcd's.
const Snapshot = "a stand-in for a snapshot"

// Authority returns the certificate of a new CA.
func Authority(t testing.TB) []byte {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	if err != nil {
		t.Fatal(err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
}

// New returns an archive of the cluster prod, with all the keys that a restore needs and one that is cp-1's own.
func New(t testing.TB) *archive.Archive {
	t.Helper()
	a := &archive.Archive{
		Origin: archive.Origin{
			Cluster: "prod", Endpoint: "192.0.2.100:6443", Kubernetes: "v1.34.3", Node: "cp-1", Taken: time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC),
		},
		ClusterYAML: []byte("name: prod\n"),
		Keys:        archive.Keys{host.CACertificate: {Mode: 0o644, Content: Authority(t)}},
	}
	for name := range strings.FieldsSeq("ca.key front-proxy-ca.crt front-proxy-ca.key etcd/ca.crt etcd/ca.key sa.key sa.pub apiserver.key") {
		a.Keys[archive.PKIDir+"/"+name] = archive.Key{Mode: 0o600, Content: []byte("archived " + name)}
	}
	return a
}

// Bytes returns an archive's file.
func Bytes(t testing.TB, a *archive.Archive) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := a.Write(&file, strings.NewReader(Snapshot)); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}
