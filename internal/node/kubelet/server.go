package kubelet

import "github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"

// ServerAddress is where the kubelet's own server can be reached from its node.
func (c *Config) ServerAddress() string { return localAddress(c.Get("address"), c.Get("port")) }

// CertificateDir is where the kubelet keeps the certificates that it makes or asks for.
func (c *Config) CertificateDir() string {
	return c.CommandLine.Value("cert-dir", host.KubeletDir+"/pki")
}
