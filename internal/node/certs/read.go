package certs

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// reader is one call of Read.
type reader struct {
	Inventory
	host         *host.Host
	node         string
	now          time.Time
	controlPlane bool
	authorities  map[string][]*x509.Certificate
	unproved     []string
	findings     bootstrap.Findings
}

// Read lists the certificates that a node has. The findings name the files that are missing or cannot be read.
func Read(h *host.Host, node string, now time.Time) (Inventory, bootstrap.Findings) {
	r := &reader{host: h, node: node, now: now, controlPlane: h.Exists(host.APIServerManifest), authorities: map[string][]*x509.Certificate{}}
	r.Renewing = h.Exists(Journal.Path())
	present := lists.Filter(sources, func(s source) bool { return h.Exists(s.path) })
	for _, s := range present {
		if s.signer == "" {
			r.note(s.name, r.readAuthority(s))
		}
	}
	if r.controlPlane {
		r.CannotSign = cmp.Or(r.CannotSign, r.whyNoSigner(ClusterCA))
	}
	for _, s := range present {
		if s.signer != "" {
			r.note(s.name, r.readSigned(s))
		}
	}
	r.noteMissing()
	if h.Exists(host.KubeletKubeconfig) {
		journal, _, err := KubeletJournal.Read(h)
		r.note(KubeletClient, err)
		r.unproved = journal.Names
		r.note(KubeletClient, r.readKubeletClient())
		r.note(KubeletServing, r.readKubeletServing())
	}
	return r.Inventory, r.findings
}

func (r *reader) note(name string, err error) {
	if err != nil {
		r.leaveOut(fmt.Sprintf("%s cannot be read, and so is neither judged nor renewed: %v", name, err),
			"run this as root; if the file is damaged, put it back from a backup")
	}
}

// noteMissing allows for a control plane that has joined, and for an external etcd.
func (r *reader) noteMissing() {
	ownEtcd := r.host.Exists(host.EtcdManifest)
	for _, s := range sources {
		ofEtcd := s.name == etcdCA || s.signer == etcdCA
		if r.controlPlane && s.name != superAdmin && (ownEtcd || !ofEtcd) && !r.host.Exists(s.path) {
			r.leaveOut(fmt.Sprintf("%s is not at %s, and so is neither judged nor renewed", s.name, s.path),
				"put it back from a backup; with another certificatesDir, use `kubeadm certs check-expiration` and `kubeadm certs renew`")
		}
	}
}

const unreadPrefix = "its certificate "

func (r *reader) leaveOut(message, fix string) {
	r.findings = append(r.findings, checks.NotChecked.As(bootstrap.SeverityWarning).Finding(r.node, unreadPrefix+message, fix))
}

// Unread picks the findings of [Read] from among others.
func Unread(findings bootstrap.Findings) bootstrap.Findings {
	return lists.Filter(findings, func(f bootstrap.Finding) bool {
		return f.Check == checks.NotChecked.ID && strings.HasPrefix(f.Message, unreadPrefix)
	})
}

func (r *reader) readAuthority(s source) error {
	parsed, err := ReadFile(r.host, s.path)
	if err != nil {
		return err
	}
	r.authorities[s.name] = parsed
	c := DescribeAuthority(r.node, s.name, parsed[0])
	r.Certificates = append(r.Certificates, c)
	if r.controlPlane && c.Expired(r.now) {
		r.CannotSign = cmp.Or(r.CannotSign, fmt.Sprintf("the CA %s %s, so nothing that it signs is trusted", s.path, c.Expiry(r.now)))
	}
	return nil
}

func (r *reader) whyNoSigner(name string) string {
	switch authority, _ := sourceOf(name); {
	case r.authorities[name] == nil:
		return "the CA " + authority.path + " cannot be read"
	case !r.host.Exists(authority.keyPath()):
		return "the CA is external: this node has no " + authority.keyPath()
	}
	return ""
}

func (r *reader) whyForeign(certificate *x509.Certificate, signer string) string {
	if signedBy(certificate, r.authorities[signer]) {
		return ""
	}
	authority, _ := sourceOf(signer)
	return "it is not signed by " + authority.path
}

func (r *reader) readSigned(s source) error {
	var parsed *x509.Certificate
	var obstacle string
	if s.isKubeconfig() {
		client, inOwnFile, err := readKubeconfig(r.host, s.path)
		if err != nil {
			return err
		}
		parsed = client
		if inOwnFile {
			obstacle = "kubeadm renews only a certificate that is embedded in its kubeconfig"
		}
	} else {
		chain, err := ReadFile(r.host, s.path)
		if err != nil {
			return err
		}
		parsed = chain[0]
	}
	c := Describe(r.node, s.name, parsed)
	c.NotRenewable = cmp.Or(r.CannotSign, r.whyNoSigner(s.signer), r.whyForeign(parsed, s.signer), obstacle)
	if !r.controlPlane {
		c.NotRenewable = "it is a control plane's, and this node is none"
	}
	r.Certificates = append(r.Certificates, c)
	return nil
}

func (r *reader) readKubeletClient() error {
	parsed, inOwnFile, err := readKubeconfig(r.host, host.KubeletKubeconfig)
	if err != nil {
		return err
	}
	c := Describe(r.node, KubeletClient, parsed)
	c.Rotates, c.NotRenewable = inOwnFile, cmp.Or(r.CannotSign, r.whyForeign(parsed, ClusterCA))
	if config, err := kubelet.Load(r.host); err == nil && config.Get("rotateCertificates") != "true" {
		c.Rotates = false
	}
	c.Unproved = slices.Contains(r.unproved, c.Name)
	if c.Due(r.now) || c.Unproved {
		r.KubeletCertificate = string(encode(parsed.Raw))
	}
	r.Certificates = append(r.Certificates, c)
	return nil
}

func (r *reader) readKubeletServing() error {
	serving, err := findServing(r.host)
	if err != nil {
		return err
	}
	chain, err := ReadFile(r.host, serving.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // the kubelet has not started, or its request is not yet approved
	} else if err != nil {
		return err
	}
	c := Describe(r.node, KubeletServing, chain[0])
	c.Rotates, c.SelfSigned = serving.rotates, serving.keyPath != "" && kubeletIssuer.MatchString(chain[0].Issuer.CommonName)
	c.Unproved = slices.Contains(r.unproved, c.Name)
	if serving.rotates {
		c.NotRenewable = "with serverTLSBootstrap the kubelet asks for a new one, and `kubectl get csr` shows what waits for approval"
	} else if !c.SelfSigned {
		c.NotRenewable = "the kubelet has not made " + serving.path + " itself"
	}
	r.Certificates = append(r.Certificates, c)
	return nil
}
