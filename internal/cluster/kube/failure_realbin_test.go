//go:build realbin

package kube_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

func TestARealAPIServersRefusalOfACertificateIsExplained(t *testing.T) {
	logins, authorities := map[string]rest.TLSClientConfig{}, []byte{}
	for says, fromDay := range map[string]int{"expired on": -5, "is behind": 1, "": -1} {
		certificate, key := selfSigned(t, "someone", fromDay)
		logins[says], authorities = rest.TLSClientConfig{CertData: certificate, KeyData: key}, slices.Concat(authorities, certificate)
	}
	file := filepath.Join(t.TempDir(), "ca.crt")
	must(t, os.WriteFile(file, authorities, 0o600))
	admin := answer(kube.Connect(testbin.APIServer(t, "--client-ca-file="+file), ""))

	for says, login := range logins {
		login.CAData = admin.Config.CAData
		client := answer(kube.ForConfig(&rest.Config{Host: admin.Config.Host, TLSClientConfig: login}))
		_, err := client.Read(t.Context(), kube.Nodes)
		if (err == nil) != (says == "") || err != nil && !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}
