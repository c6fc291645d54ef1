package credentials

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

func setLogin(t *testing.T, assignments ...string) {
	for _, name := range []string{
		"VSPHERE_USER", "VSPHERE_USERNAME", "GOVC_USERNAME", "VSPHERE_PASSWORD", "GOVC_PASSWORD",
		"VSPHERE_SERVER", "GOVC_URL", "VSPHERE_THUMBPRINT", "GOVC_TLS_CA_CERTS", "GOVC_INSECURE",
	} {
		t.Setenv(name, "")
	}
	for _, assignment := range assignments {
		name, value, _ := strings.Cut(assignment, "=")
		t.Setenv(name, value)
	}
}

func loginFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "vc.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAFileComesBeforeTheEnvironmentAndThatBeforeAPrompt(t *testing.T) {
	asked := 0
	resolver := &Resolver{Ask: func(string, bool) (string, error) { asked++; return "typed", nil }}
	vcenter := bootstrap.VCenter{Server: "vc", Port: 443}
	expect := func(user, password string) {
		t.Helper()
		if got, err := resolver.addon(&bootstrap.Cluster{}, vcenter); err != nil || got.User != user || got.Password.Reveal() != password {
			t.Errorf("got %s and %s, %v; want %s and %s", got.User, got.Password.Reveal(), err, user, password)
		}
	}
	setLogin(t, "GOVC_USERNAME=govc", "GOVC_URL=https://other:secret@elsewhere/sdk")
	expect("govc", "typed")
	expect("govc", "typed")
	if asked != 1 {
		t.Errorf("asked %d times, want once", asked)
	}
	setLogin(t, "GOVC_URL=me:in-url@VC")
	expect("me", "in-url")
	for _, other := range []string{"me:in-url@vc:8443", "http://me:in-url@vc"} {
		setLogin(t, "GOVC_URL="+other)
		expect("govc", "typed")
	}
	setLogin(t, "VSPHERE_USER=first", "GOVC_USERNAME=second", "GOVC_PASSWORD=env")
	expect("first", "env")
	vcenter.CredentialsFile = loginFile(t, "user: reader\npassword: 007\n")
	expect("reader", "007")
	vcenter.AddonCredentialsFile = loginFile(t, "username: addon\npassword: 'a: #b'\n")
	expect("addon", "a: #b")
}

func TestAMissingOrMistypedLoginIsRefusedWithoutQuotingIt(t *testing.T) {
	setLogin(t)
	for _, file := range []string{
		"", loginFile(t, "user: me\nhunter2: x\n"), loginFile(t, "user: me\npassword: *hunter2\n"),
		loginFile(t, "user: me\npassword: {hunter2}\n"),
	} {
		_, err := (&Resolver{}).Reader(&bootstrap.Cluster{}, bootstrap.VCenter{Server: "vc", CredentialsFile: file})
		if !diag.IsInput(err) || !strings.Contains(err.Error(), "fix:") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v", err)
		}
	}
}
