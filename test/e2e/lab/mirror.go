package lab

import (
	"crypto/tls"
	"fmt"
	"net/netip"
	"strings"

	certutil "k8s.io/client-go/util/cert"
)

// A bare node's containerd has no mirror in its configuration, which belongs to whoever installs it. Instead the node's
// /etc/hosts leads these names to the lab's registry, and the node trusts its certificate.
var registryNames = []string{"registry.lab.test", "registry.k8s.io", "ghcr.io", "registry-1.docker.io"}

// mirrorAddress is a second one of the hub, since vCenter has port 443 of the first.
var mirrorAddress = address(StorageSubnet, 10)

// serveMirror serves the registry under registryNames, and returns the certificates to trust.
func (l *Lab) serveMirror(t T) (chain string) {
	t.Helper()
	certificates, key, err := certutil.GenerateSelfSignedCertKey(registryNames[0], nil, registryNames[1:])
	must(t, err)
	pair, err := tls.X509KeyPair(certificates, key)
	must(t, err)
	l.ipOnHub(t, fmt.Sprintf("address add %s/24 dev br0", mirrorAddress))
	secure := l.listenAt(t, netip.AddrPortFrom(mirrorAddress, 443))
	l.serve(tls.NewListener(secure, &tls.Config{Certificates: []tls.Certificate{pair}}), l.registry.Handler)
	l.serve(l.listenAt(t, netip.AddrPortFrom(mirrorAddress, 5000)), l.registry.Handler)
	return string(certificates)
}

func (m *Machine) useMirror(t T, chain string) {
	t.Helper()
	m.WriteFile(t, "/etc/ssl/certs/lab-registry.pem", chain)
	m.Pipe(t, fmt.Sprintln(mirrorAddress, strings.Join(registryNames, " ")), "sh", "-c", "cat >>/etc/hosts")
}
