package jointoken_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/jointoken"
)

const (
	token   = "abcdef.0123456789abcdef"
	key     = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"
	anyHash = "sha256:ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnEndpointIsSpeltAsKubeadmDoes(t *testing.T) {
	for given, want := range map[string]string{
		"192.0.2.100":                    "192.0.2.100:6443",
		"https://API.example.com:8443/":  "api.example.com:8443",
		"2001:DB8:0::100":                "[2001:db8::100]:6443",
		"[2001:db8::100]":                "[2001:db8::100]:6443",
		"[2001:db8::100]:443":            "[2001:db8::100]:443",
		"api.example.com:0443":           "api.example.com:443",
		"api.example.com:0":              "",
		"api.example.com:65536":          "",
		"api.example.com/path":           "",
		"user@api.example.com":           "",
		"http://api.example.com":         "",
		":6443":                          "",
		token:                            "",
		token + ":6443":                  "",
		"api.example.com:6443; poweroff": "",
	} {
		got, err := jointoken.Info{Endpoint: given}.Normalize()
		if got.Endpoint != want || diag.IsInput(err) != (want == "") {
			t.Errorf("%q gives %q and %v, want %q", given, got.Endpoint, err, want)
		}
	}
}

func FuzzEndpoint(f *testing.F) {
	for _, seed := range []string{"192.0.2.100", "https://api.example.com:8443/", "[2001:db8::1]:443", "::", token} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, endpoint string) {
		once, err := jointoken.Info{Endpoint: endpoint}.Normalize()
		if err != nil {
			return
		}
		if twice, err := once.Normalize(); err != nil || twice.Endpoint != once.Endpoint || strings.ContainsAny(once.Endpoint, " '\n/$;") {
			t.Errorf("%q becomes %q, then %q: %v", endpoint, once.Endpoint, twice.Endpoint, err)
		}
	})
}

func TestASecretInTheWrongFlagIsNotQuoted(t *testing.T) {
	_, err := jointoken.Info{Endpoint: token, Token: key, CertificateKey: token, CACertHashes: []string{key}}.Normalize()
	for _, field := range []string{"ENDPOINT", "--token", "--certificate-key", "--discovery-token-ca-cert-hash"} {
		if !strings.Contains(fmt.Sprint(err), field) {
			t.Errorf("the error does not name %s: %v", field, err)
		}
	}
	if strings.Contains(fmt.Sprint(err), "0123456789abcdef") || strings.Contains(fmt.Sprint(err), key) {
		t.Errorf("the error holds a secret: %v", err)
	}
}

func TestATokenWithoutAHashIsRefused(t *testing.T) {
	_, err := (jointoken.Info{Token: token}).Normalize()
	if !diag.IsInput(err) || !strings.Contains(err.Error(), "--discovery-token-ca-cert-hash") {
		t.Errorf("the error is %v", err)
	}
}

func TestTheJoinCommandSurvivesAShell(t *testing.T) {
	got := jointoken.Info{Endpoint: "[2001:db8::100]:6443", Token: token, CACertHashes: []string{anyHash}, CertificateKey: key}.Command()
	want := "kubeadm-vsphere join '[2001:db8::100]:6443' --token " + token + " --discovery-token-ca-cert-hash " + anyHash +
		" --control-plane --certificate-key " + key
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestOnlyAControlPlanesFileGetsTheCertificateKey(t *testing.T) {
	const (
		controlPlane = "controlPlane:\n  localAPIEndpoint:\n    advertiseAddress: 192.0.2.12\n"
		discovery    = "discovery:\n  bootstrapToken:\n    apiServerEndpoint: api:6443\n"
		rest         = "kind: JoinConfiguration\nnodeRegistration:\n  name: \"007\"\n"
		added        = "    caCertHashes:\n    - " + anyHash + "\n    token: " + token + "\n"
	)
	info := jointoken.Info{Token: token, CACertHashes: []string{anyHash}, CertificateKey: key}
	for given, want := range map[string]string{
		discovery + rest:                discovery + added + rest,
		controlPlane + discovery + rest: strings.Replace(controlPlane, "\n", "\n  certificateKey: "+key+"\n", 1) + discovery + added + rest,
	} {
		got, err := info.Complete([]byte(given))
		must(t, err)
		if diff := cmp.Diff(want, string(got)); diff != "" {
			t.Error(diff)
		}
	}
	if _, err := info.Complete([]byte("kind: InitConfiguration\n")); err == nil {
		t.Error("a file without a JoinConfiguration was completed")
	}
}
