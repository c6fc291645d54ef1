package controlplane

import (
	"crypto/x509"
	"net"
	"net/netip"
	"slices"
	"strings"

	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
)

// NormalSAN spells a name or an address as a certificate does.
func NormalSAN(name string) string {
	if address, err := netip.ParseAddr(name); err == nil {
		return address.Unmap().String()
	}
	return strings.ToLower(name)
}

// SANsOf lists the names and addresses that a certificate is for.
func SANsOf(certificate *x509.Certificate) []string {
	var names []string
	for _, name := range certificate.DNSNames {
		names = append(names, NormalSAN(name))
	}
	for _, address := range certificate.IPAddresses {
		names = append(names, NormalSAN(address.String()))
	}
	return names
}

// SANs lists apiServer.certSANs.
func (c *Config) SANs() (names []string) {
	if list := lookup(c.tree, "apiServer", "certSANs"); list != nil {
		for _, name := range list.Content() {
			names = append(names, NormalSAN(name.Value))
		}
	}
	return names
}

// ForCertificate returns the configuration with which kubeadm makes an API server's certificate for those names, in that folder.
func (c *Config) ForCertificate(names []string, folder string) (*Config, error) {
	result := c.Copy()
	if err := set(result.tree, kyaml.NewListRNode(names...), "apiServer", "certSANs"); err != nil {
		return nil, err
	}
	return result, set(result.tree, kyaml.NewStringRNode(folder), "certificatesDir")
}

// IsStockSAN reports whether kubeadm puts a name into every API server's certificate. own holds a node's name and address.
func (c *Config) IsStockSAN(name string, own ...string) bool {
	typed, err := c.Decode()
	if err != nil {
		return false
	}
	endpoint, _, err := net.SplitHostPort(typed.ControlPlaneEndpoint)
	if err != nil {
		endpoint = typed.ControlPlaneEndpoint
	}
	first, _, _ := strings.Cut(typed.Networking.ServiceSubnet, ",")
	services, _ := netip.ParsePrefix(first) // kubeadm has validated it
	stock := append([]string{
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + typed.Networking.DNSDomain,
		endpoint, services.Masked().Addr().Next().String(),
	}, own...)
	return slices.ContainsFunc(stock, func(other string) bool { return NormalSAN(other) == name })
}
