package certs

import (
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"path"
	"slices"
	"strings"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

const pkiDir = host.KubernetesDir + "/pki"

// source says where kubeadm keeps a certificate, and which CA signs it. A CA has no signer.
type source struct{ name, path, signer string }

const (
	frontProxyCA           = "front-proxy-ca"
	etcdCA                 = "etcd-ca"
	etcdServer             = "etcd-server"
	apiServerEtcdClient    = "apiserver-etcd-client"
	apiServerKubeletClient = "apiserver-kubelet-client"
	superAdmin             = "super-admin.conf"
)

// sources has each CA before what it signs.
var sources = []source{
	{ClusterCA, host.CACertificate, ""},
	{APIServer, pkiDir + "/apiserver.crt", ClusterCA},
	{apiServerKubeletClient, pkiDir + "/apiserver-kubelet-client.crt", ClusterCA},
	{"admin.conf", host.AdminKubeconfig, ClusterCA},
	{superAdmin, host.SuperAdminKubeconfig, ClusterCA},
	{"controller-manager.conf", host.KubernetesDir + "/controller-manager.conf", ClusterCA},
	{"scheduler.conf", host.KubernetesDir + "/scheduler.conf", ClusterCA},
	{frontProxyCA, pkiDir + "/front-proxy-ca.crt", ""},
	{"front-proxy-client", pkiDir + "/front-proxy-client.crt", frontProxyCA},
	{etcdCA, pkiDir + "/etcd/ca.crt", ""},
	{etcdServer, pkiDir + "/etcd/server.crt", etcdCA},
	{EtcdPeer, pkiDir + "/etcd/peer.crt", etcdCA},
	{"etcd-healthcheck-client", pkiDir + "/etcd/healthcheck-client.crt", etcdCA},
	{apiServerEtcdClient, pkiDir + "/apiserver-etcd-client.crt", etcdCA},
}

func sourceOf(name string) (source, bool) {
	i := slices.IndexFunc(sources, func(s source) bool { return s.name == name })
	if i < 0 {
		return source{}, false
	}
	return sources[i], true
}

func (s source) isKubeconfig() bool { return path.Ext(s.path) == ".conf" }

func (s source) keyPath() string { return strings.TrimSuffix(s.path, ".crt") + ".key" }

// Kubeconfigs lists the paths of the kubeconfigs among those certificates of kubeadm's.
func Kubeconfigs(certificates []Certificate) (paths []string) {
	for _, c := range certificates {
		if s, known := sourceOf(c.Name); known && s.isKubeconfig() {
			paths = append(paths, s.path)
		}
	}
	return paths
}

// ReadFile returns the certificates in a PEM file, which has at least one.
func ReadFile(h *host.Host, name string) ([]*x509.Certificate, error) {
	text, err := h.ReadFile(name)
	if err != nil {
		return nil, err
	}
	parsed, err := certutil.ParseCertsPEM(text)
	if err != nil {
		return nil, fmt.Errorf("%s holds no certificate", name)
	}
	return parsed, nil
}

// readKubeconfig returns its client certificate, and whether that is in a file of its own.
func readKubeconfig(h *host.Host, name string) (_ *x509.Certificate, inOwnFile bool, _ error) {
	kubeconfig, err := h.ReadKubeconfig(name)
	if err != nil {
		return nil, false, err
	}
	parsed, err := certutil.ParseCertsPEM(kubeconfig.TLS.CertData)
	if err != nil {
		return nil, false, err
	}
	return parsed[0], kubeconfig.Rotating, nil
}

func readKey(h *host.Host, name string) (crypto.Signer, error) {
	text, err := h.ReadFile(name)
	if err != nil {
		return nil, err
	}
	key, _ := keyutil.ParsePrivateKeyPEM(text)
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, fmt.Errorf("%s holds no private key", name)
	}
	return signer, nil
}

func signedBy(certificate *x509.Certificate, authorities []*x509.Certificate) bool {
	return slices.ContainsFunc(authorities, func(ca *x509.Certificate) bool { return certificate.CheckSignatureFrom(ca) == nil })
}

func encode(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: der})
}
