package credentials

import (
	"io"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

func TestWhatADiscoveredVCenterMayDecide(t *testing.T) {
	pin, ca := strings.Repeat("AB:", 31)+"AB", loginFile(t, "the user's authorities")
	alias := netip.MustParseAddr("192.0.2.5")
	// The source has its own copy of a file at the path of the user's.
	discovered := bootstrap.VCenter{Server: "VC", Port: 8443, Insecure: true, CAFile: ca, Address: alias, CredentialsFile: "other.yaml"}
	for environment, want := range map[string]Login{
		"VSPHERE_SERVER=vc:8443":                     {Server: bootstrap.VCenter{}},
		"GOVC_URL=vc:8443 VSPHERE_THUMBPRINT=" + pin: {Server: bootstrap.VCenter{Thumbprint: pin}},
		"GOVC_URL=vc:8443 GOVC_TLS_CA_CERTS=" + ca:   {Server: bootstrap.VCenter{CAFile: ca}, Authorities: []byte("the user's authorities")},
		"VSPHERE_THUMBPRINT=" + pin:                  {Server: bootstrap.VCenter{Thumbprint: pin, Address: alias}},
		"": {Server: bootstrap.VCenter{Insecure: true, CAFile: ca, Address: alias},
			Authorities: []byte("the source's")},
	} {
		setLogin(t, strings.Fields("VSPHERE_USER=me VSPHERE_PASSWORD=hunter2 "+environment)...)
		want.Server.Server, want.Server.Port, want.Account = "vc", 8443, bootstrap.Account{User: "me", Password: "hunter2"}
		got, err := (&Resolver{Yes: true}).ForDiscovered(discovered, []byte("the source's"))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v; want %+v", environment, got, err, want)
		}
	}
}

func TestNobodyIsAskedForAPasswordForAnotherServerThanTheNamedOne(t *testing.T) {
	setLogin(t, "VSPHERE_SERVER=vc")
	resolver := &Resolver{Yes: true, Ask: func(question string, _ bool) (string, error) {
		t.Errorf("asked %q", question)
		return "yes", nil
	}}
	for _, discovered := range []bootstrap.VCenter{{Server: "vc", Port: 8443}, {Server: "other"}, {Server: "vc@other"}, {Server: "vc/x"}} {
		_, err := resolver.ForDiscovered(discovered, nil)
		if !IsWithheld(err) || diag.Fix(err) == "" {
			t.Errorf("%+v: got %v", discovered, err)
		}
	}
}

func TestEachUnnamedServerIsConfirmedBeforeThePasswordIsAskedFor(t *testing.T) {
	setLogin(t, "VSPHERE_USER=me")
	var questions []string
	answers := []string{"n", "", "Y", "typed"}
	resolver := &Resolver{Ask: func(question string, _ bool) (string, error) {
		questions = append(questions, strings.TrimPrefix(question, "Neither VSPHERE_SERVER nor GOVC_URL names a vCenter. "))
		if answer := answers[len(questions)-1]; answer != "" {
			return answer, nil
		}
		return "", io.EOF
	}}
	for _, refused := range []bootstrap.VCenter{{Server: "a", Insecure: true, Address: netip.MustParseAddr("192.0.2.5")}, {Server: "b"}} {
		_, err := resolver.ForDiscovered(refused, nil)
		if !IsWithheld(err) || diag.Fix(err) == "" {
			t.Errorf("%s: got %v", refused.Server, err)
		}
	}
	login, err := resolver.ForDiscovered(bootstrap.VCenter{Server: "c", Port: 8443, CAFile: "/ca.pem"}, []byte("pem"))
	if err != nil || login.Account.Password.Reveal() != "typed" {
		t.Errorf("got %+v, %v", login, err)
	}
	want := []string{
		"Send the login of me to a:443 (or 192.0.2.5, if DNS does not know that name), without verifying its certificate? [y/N] ",
		"Send the login of me to b:443, verified by the system's authorities? [y/N] ",
		"Send the login of me to c:8443, verified by the authorities in /ca.pem? [y/N] ",
		"Password of me on c: ",
	}
	if !reflect.DeepEqual(questions, want) {
		t.Errorf("asked %q, want %q", questions, want)
	}
}
