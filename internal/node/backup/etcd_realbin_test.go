//go:build realbin

package backup

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testport"
)

// selfSigned returns a certificate for loopback that is its own CA, and its key.
func selfSigned(t *testing.T) (certPEM, keyPEM []byte) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = "etcd"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := keyutil.MarshalPrivateKeyToPEM(key)
	must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), private
}

// startEtcd starts an etcd that demands a client certificate, as kubeadm's does, and stores one key.
func startEtcd(t *testing.T, certPEM, keyPEM []byte) (url string) {
	t.Helper()
	url, peer := "https://"+testport.Reserve(t).String(), "http://"+testport.Reserve(t).String()
	cert, key := filepath.Join(t.TempDir(), "etcd.crt"), filepath.Join(t.TempDir(), "etcd.key")
	must(t, os.WriteFile(cert, certPEM, 0o600))
	must(t, os.WriteFile(key, keyPEM, 0o600))
	etcd := exec.Command(testbin.Tool(t, "bin", "etcd"), "--data-dir", t.TempDir(),
		"--listen-client-urls", url, "--advertise-client-urls", url,
		"--cert-file", cert, "--key-file", key, "--trusted-ca-file", cert, "--client-cert-auth",
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	must(t, etcd.Start())
	t.Cleanup(func() { _, _ = etcd.Process.Kill(), etcd.Wait() })

	config, err := rest.TLSConfigFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: cert, CertFile: cert, KeyFile: key}})
	must(t, err)
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{url}, TLS: config, Logger: zap.NewNop()})
	must(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	_, err = client.Put(ctx, "/registry/marker", "precious")
	must(t, err)
	return url
}

func TestASnapshotOfARealEtcd(t *testing.T) {
	own, ownKey := selfSigned(t)
	other, otherKey := selfSigned(t)
	url := startEtcd(t, own, ownKey)
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	must(t, err)
	defer func(original *os.File) { os.Stderr = original }(os.Stderr)
	os.Stderr = stderr
	take := func(t *testing.T, etcd Etcd) (*host.Host, *Backup, error) {
		h, with := oldNode(t), request()
		hosttest.Write(t, h, map[string]string{"/own.pem": string(own) + string(ownKey), "/other.pem": string(other) + string(otherKey)})
		with.Etcd = &etcd
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		b, err := Take(ctx, h, with)
		if ctx.Err() != nil {
			t.Errorf("it waited for the deadline: %v", err)
		}
		return h, b, err
	}

	t.Run("holds its keys, for root alone", func(t *testing.T) {
		h, b, err := take(t, Etcd{URL: url, CAFile: "/own.pem", CertFile: "/own.pem", KeyFile: "/own.pem"})
		must(t, err)
		snapshot, err := h.ReadFile(b.Snapshot())
		must(t, err)
		// etcdutl takes a file for a snapshot if a digest follows whole pages.
		if len(snapshot)%512 != 32 || !bytes.Contains(snapshot, []byte("/registry/marker")) || !bytes.Contains(snapshot, []byte("precious")) {
			t.Errorf("the %d bytes are no snapshot with the key", len(snapshot))
		}
		if info, err := h.Stat(b.Snapshot()); err != nil || info.Mode() != 0o600 || h.Exists(b.Snapshot()+".part") {
			t.Errorf("the file is %v, %v, or its partial copy is left", info, err)
		}
	})

	t.Run("fails at once, with the cause, and leaves nothing", func(t *testing.T) {
		for says, etcd := range map[string]Etcd{
			"unknown authority":  {URL: url, CAFile: "/other.pem", CertFile: "/own.pem", KeyFile: "/own.pem"},
			"Unavailable":        {URL: url, CAFile: "/own.pem", CertFile: "/other.pem", KeyFile: "/other.pem"},
			"connection refused": {URL: "https://" + testport.Reserve(t).String(), CAFile: "/own.pem"},
			"/missing.pem":       {URL: url, CAFile: "/missing.pem"},
		} {
			h, _, err := take(t, etcd)
			if left := hosttest.Files(t, h, host.BackupDir); err == nil || !strings.Contains(err.Error(), says) || len(left) > 0 {
				t.Errorf("want %q and no files, got %v and %d", says, err, len(left))
			}
		}
	})

	if logged, err := os.ReadFile(stderr.Name()); err != nil || len(logged) > 0 {
		t.Errorf("standard error holds %q, %v", logged, err)
	}
}
