package host_test

import (
	"errors"
	"io/fs"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func TestAKubeletsKubeconfigNamesItsNodeByItsCertificate(t *testing.T) {
	node, _ := hosttest.New(t, map[string]string{host.CACertificate: "the CA"})
	hosttest.Join(t, node, "w-1", "192.0.2.11:6443", "")
	found, err := node.ReadKubeconfig(host.KubeletKubeconfig)
	if err != nil || found.NodeName != "w-1" || found.Server != "https://192.0.2.11:6443" || !found.Rotating {
		t.Errorf("got %+v, %v", found, err)
	}
	// A path that stayed would be read from this machine, and not from the copy.
	if tls := found.TLS; string(tls.CAData) != "the CA" || len(tls.KeyData) == 0 || tls.CAFile+tls.CertFile+tls.KeyFile != "" {
		t.Errorf("the files are not read in: %+v", tls)
	}
}

func TestAKubeconfigWithoutItsKeysFailsAndStillNamesItsNode(t *testing.T) {
	node, _ := hosttest.New(t, map[string]string{host.KubeletKubeconfig: `current-context: x
contexts: [{name: x, context: {user: "system:node:w-1"}}]
users: [{name: "system:node:w-1", user: {client-certificate: pki/client.pem}}]
`})
	found, err := node.ReadKubeconfig(host.KubeletKubeconfig)
	if found.NodeName != "w-1" || !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "/etc/kubernetes/pki/client.pem") {
		t.Errorf("got %+v, %v", found, err)
	}
}
