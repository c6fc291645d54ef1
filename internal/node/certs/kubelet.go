package certs

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// A kubelet's certificate is renewed for the key that it has. So no key travels, and one write makes the whole change.

const (
	// kubeletValidity is what the controller manager and the kubelet give by default.
	kubeletValidity = 365 * day
	// backdating allows for clocks that differ.
	backdating = 5 * time.Minute
)

// kubeletIssuer matches the name that a kubelet signs its own serving certificate with: its host's, and the time.
var kubeletIssuer = regexp.MustCompile(`@\d+$`)

// KubeletNode returns the Node whose kubelet a certificate in PEM logs in as.
func KubeletNode(certificate []byte) (string, error) {
	parsed, err := certutil.ParseCertsPEM(certificate)
	if err != nil {
		return "", err
	}
	subject := parsed[0].Subject
	name, isNode := strings.CutPrefix(subject.CommonName, "system:node:")
	if !isNode || !slices.Equal(subject.Organization, []string{"system:nodes"}) {
		return "", fmt.Errorf("%.100q is no kubelet", subject.String())
	}
	return name, nil
}

// SignKubelet gives a kubelet's client certificate new dates, on a control plane. It signs only what this CA has signed before.
func SignKubelet(h *host.Host, old []byte, now time.Time) ([]byte, error) {
	if _, err := KubeletNode(old); err != nil {
		return nil, err
	}
	parsed, _ := certutil.ParseCertsPEM(old) // as KubeletNode has
	authorities, err := ReadFile(h, host.CACertificate)
	if err != nil {
		return nil, err
	}
	if !signedBy(parsed[0], authorities) {
		return nil, fmt.Errorf("the certificate of %s is not signed by this cluster's CA", parsed[0].Subject.CommonName)
	}
	key, err := readKey(h, host.CAKey)
	if err != nil {
		return nil, err
	}
	template := withNewDates(parsed[0], now)
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	if end := authorities[0].NotAfter; end.Before(template.NotAfter) {
		template.NotAfter = end
	}
	der, err := x509.CreateCertificate(rand.Reader, template, authorities[0], parsed[0].PublicKey, key)
	if err != nil {
		return nil, fmt.Errorf("sign with %s: %w", host.CAKey, err)
	}
	return encode(der), nil
}

func withNewDates(old *x509.Certificate, now time.Time) *x509.Certificate {
	return &x509.Certificate{
		Subject: old.Subject, NotBefore: now.Add(-backdating), NotAfter: now.Add(kubeletValidity),
		KeyUsage: old.KeyUsage, BasicConstraintsValid: true,
	}
}

// WithKubeletClient returns the file that gives the kubelet a certificate from [SignKubelet]. It refuses one that would not log it in.
func WithKubeletClient(h *host.Host, signed []byte, now time.Time) (kubelet.File, error) {
	present, err := h.ReadKubeconfig(host.KubeletKubeconfig)
	if err != nil {
		return kubelet.File{}, err
	}
	if err := checkKubeletClient(h, present, signed, now); err != nil {
		return kubelet.File{}, fmt.Errorf("the new certificate is of no use to this kubelet: %w", err)
	}
	text, err := h.ReadText(host.KubeletKubeconfig)
	if err != nil {
		return kubelet.File{}, err
	}
	config, err := clientcmd.Load(text)
	if err != nil || clientcmd.ResolveConfigPaths(config, host.KubernetesDir) != nil {
		return kubelet.File{}, errors.New(host.KubeletKubeconfig + " is no kubeconfig")
	}
	user := config.AuthInfos[config.Contexts[config.CurrentContext].AuthInfo] // ReadKubeconfig has found it
	if len(user.ClientCertificateData) > 0 {
		user.ClientCertificateData = signed
		text, err = clientcmd.Write(*config)
		return kubelet.File{Path: host.KubeletKubeconfig, Content: text}, err
	}
	// The kubelet keeps its key in the same file.
	content := slices.Clone(signed)
	for block, more := pem.Decode(present.TLS.CertData); block != nil; block, more = pem.Decode(more) {
		if block.Type != certutil.CertificateBlockType {
			content = append(content, pem.EncodeToMemory(block)...)
		}
	}
	return kubelet.File{Path: user.ClientCertificate, Content: content}, nil
}

func checkKubeletClient(h *host.Host, present host.Kubeconfig, signed []byte, now time.Time) error {
	pair, err := tls.X509KeyPair(signed, present.TLS.KeyData)
	if err != nil {
		return err
	}
	if name, _ := KubeletNode(signed); name != present.NodeName {
		return fmt.Errorf("it is not for the Node %s", present.NodeName)
	}
	authorities, err := ReadFile(h, host.CACertificate)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	for _, authority := range authorities {
		roots.AddCert(authority)
	}
	_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	return err
}

// serving is where a kubelet has its serving certificate. keyPath is set only where the kubelet would make both itself.
type serving struct {
	path, keyPath string
	rotates       bool
}

func findServing(h *host.Host) (serving, error) {
	config, err := kubelet.Load(h)
	if err != nil {
		return serving{}, err
	}
	folder := config.CertificateDir()
	switch file := config.Get("tlsCertFile"); {
	case !file.Unset() && file.Text() != "":
		return serving{path: file.Text()}, nil
	case config.Get("serverTLSBootstrap") == "true":
		return serving{path: folder + "/kubelet-server-current.pem", rotates: true}, nil
	}
	return serving{path: folder + "/kubelet.crt", keyPath: folder + "/kubelet.key"}, nil
}

// RenewKubeletServing returns a new file for the serving certificate that a kubelet has signed itself, and never renews.
func RenewKubeletServing(h *host.Host, now time.Time) (kubelet.File, error) {
	found, err := findServing(h)
	if err != nil {
		return kubelet.File{}, err
	}
	old, err := ReadFile(h, found.path)
	if err != nil {
		return kubelet.File{}, err
	}
	key, err := readKey(h, found.keyPath)
	if err != nil {
		return kubelet.File{}, err
	}
	template := withNewDates(old[0], now)
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	template.DNSNames, template.IPAddresses = old[0].DNSNames, old[0].IPAddresses
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return kubelet.File{Path: found.path, Content: encode(der)}, err
}
