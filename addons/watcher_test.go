package addons_test

import (
	"crypto/ed25519"
	"encoding/pem"
	"testing"

	corev1 "k8s.io/api/core/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/watchconfig"
)

func TestTheWatcherReachesEachVCenterAsTheAddonsDo(t *testing.T) {
	_, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	authority, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: "vmca"}, key)
	must(t, err)
	caFile := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Raw}))
	b := build(t, `
recoverWatch: true
httpProxy: {url: "http://proxy.example:3128", noProxy: [near.example.com]}
vcenters:
  - {server: near.example.com, folders: [/dc1/vm/prod], thumbprint: "`+thumbprint+`"}
  - {server: "far.example.com:8443", folders: [/dc2/vm/prod], caFile: ca.pem}`, "ca.pem", caFile)

	got, err := watchconfig.Decode(get[corev1.ConfigMap](b, "ConfigMap kubeadm-vsphere/recover-watch").Data["config.json"])
	must(t, err)
	near := watchconfig.VCenter{Server: "near.example.com", Port: 443, Thumbprint: thumbprint}
	far := watchconfig.VCenter{Server: "far.example.com", Port: 8443, Authorities: caFile, Proxy: "http://proxy.example:3128"}
	if len(got) != 2 || got[0] != near || got[1] != far {
		t.Errorf("got %+v", got)
	}
}
