package reconfigure

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	certutil "k8s.io/client-go/util/cert"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// compareSANs goes by the certificate itself. The API server reads that file again whenever it changes.
func (c *comparison) compareSANs() error {
	file := c.certificatesDir + "/apiserver.crt"
	text, err := c.Host.ReadFile(file)
	if err != nil {
		return err
	}
	certificates, err := certutil.ParseCertsPEM(text)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	before, err := c.record.ControlPlane.Config()
	if err != nil {
		return err
	}

	have, wanted := controlplane.SANsOf(certificates[0]), c.wantedConfig.SANs()
	var names, lines []string
	for _, name := range have {
		switch {
		case slices.Contains(wanted, name), c.config.IsStockSAN(name, c.Name, c.kubeadm.local.LocalAPIEndpoint.AdvertiseAddress):
		case slices.Contains(before.SANs(), name):
			lines = append(lines, "remove "+name)
			continue
		case !slices.Contains(c.config.SANs(), name):
			c.Findings = append(c.Findings, checks.Drift.Finding(name, "is a name in "+file+", and not by cluster.yaml; `up` leaves it",
				toRemove+controlplane.Keep([]string{name}, "clusterConfiguration", "apiServer", CertSANs)))
		}
		names = append(names, name)
	}
	for _, name := range wanted {
		if !slices.Contains(names, name) {
			names, lines = append(names, name), append(lines, "add "+name)
		}
	}
	if len(lines) == 0 {
		return nil
	}
	c.Changes.Add(CertSANs, lines...)
	apiServer := cmp.Or(c.newManifest(controlplane.APIServer), controlplane.Find(c.manifests, controlplane.APIServer))
	c.newSANs, c.address = names, c.addressOf(apiServer)
	c.checkCanSign(file)
	return nil
}

func (c *comparison) checkCanSign(file string) {
	switch served := controlplane.Find(c.manifests, controlplane.APIServer).Args().Value("tls-cert-file"); {
	case !c.Host.Exists(c.certificatesDir + "/ca.key"):
		c.Findings = append(c.Findings, checks.ChangeUnsupported.Finding(CertSANs,
			"needs a new certificate, and the cluster's CA is external: its key is not on this node",
			"have that CA sign "+file+" for the new names on each control plane; then nothing is left to change"))
	case served != file:
		c.Findings = append(c.Findings, checks.ChangeUnsupported.Finding(CertSANs,
			"changes "+file+", and the API server serves "+served, "have that certificate signed for the new names, and leave certSANs as it was"))
	}
}

// newCertificate returns the API server's two files for the new names, and a proof that it serves them.
func (p *Plan) newCertificate(ctx context.Context) ([]kubelet.File, func(context.Context) error, error) {
	certificate, key, err := p.kubeadm.servingCertificate(ctx, p.config, p.newSANs, p.certificatesDir)
	if err != nil {
		return nil, nil, err
	}
	parsed, err := certutil.ParseCertsPEM(certificate)
	if err != nil {
		return nil, nil, err
	}
	files := []kubelet.File{
		{Path: p.certificatesDir + "/apiserver.key", Content: key}, {Path: p.certificatesDir + "/apiserver.crt", Content: certificate},
	}
	return files, func(ctx context.Context) error { return checkServes(ctx, p.address, parsed[0]) }, nil
}

func checkServes(ctx context.Context, address string, certificate *x509.Certificate) error {
	served, err := certs.ServedAt(ctx, address)
	if err == nil && !served.Equal(certificate) {
		return errors.New("the API server at " + address + " does not serve its new certificate")
	}
	return err
}
