package archive

import (
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/kubernetes/cmd/kubeadm/app/util/pubkeypin"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// PKIDir holds kubeadm's certificates and keys.
const PKIDir = host.KubernetesDir + "/pki"

// Authorities tells the cluster of these keys from any other of its name.
func (k Keys) Authorities() []string { return Authorities(k[host.CACertificate].Content) }

// Authorities has a digest of the public key of each certificate in a ca.crt. That outlasts a renewal.
func Authorities(bundle []byte) []string {
	certificates, _ := certutil.ParseCertsPEM(bundle) // what is no certificate is no authority
	return lists.Map(certificates, pubkeypin.Hash)
}
