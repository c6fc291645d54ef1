package watchconfig

import (
	"errors"
	"net/netip"
	"slices"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
)

const released = `{
  "version": 1,
  "vcenters": [
    {
      "server": "vc.example.com",
      "port": 443,
      "address": "192.0.2.5",
      "thumbprint": "AB:CD",
      "insecure": true,
      "authorities": "PEM\n",
      "proxy": "http://proxy.example:3128"
    }
  ]
}
`

func TestTheReleasedConfigIsReadAndWritten(t *testing.T) {
	want := []VCenter{{
		Server: "vc.example.com", Port: 443, Address: netip.MustParseAddr("192.0.2.5"), Thumbprint: "AB:CD", Insecure: true,
		Authorities: "PEM\n", Proxy: "http://proxy.example:3128",
	}}
	if got, err := Decode(released); err != nil || !slices.Equal(got, want) {
		t.Errorf("read %+v, %v", got, err)
	}
	if got, err := Encode(want); err != nil || got != released {
		t.Errorf("wrote %s, %v", got, err)
	}
}

func TestAConfigThatCannotBeUsedIsRefused(t *testing.T) {
	for _, text := range []string{"", "{}", `{"version": 1}`} {
		if _, err := Decode(text); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
	if _, err := Decode(`{"version": 2}`); !errors.Is(err, format.ErrNewer) {
		t.Errorf("a later format gives %v", err)
	}
}

func TestTheReleasedFencingLoginsAreReadAndWritten(t *testing.T) {
	const logins = `{"version":1,"logins":{"vc.example.com":{"user":"fence@vsphere.local","password":"a\"b"}}}`
	accounts, err := DecodeFencing(map[string][]byte{"logins.json": []byte(logins)})
	if account := accounts["vc.example.com"]; err != nil || account.User != "fence@vsphere.local" || account.Password.Reveal() != `a"b` {
		t.Errorf("read %v, %v", accounts, err)
	}
	if got := string(EncodeFencing(accounts)["logins.json"]); got != logins {
		t.Errorf("wrote %s", got)
	}
	if _, err := DecodeFencing(map[string][]byte{"logins.json": []byte(`{"version":2}`)}); !errors.Is(err, format.ErrNewer) {
		t.Errorf("a later format gives %v", err)
	}
	servers, err := Decode(`{"version":1,"vcenters":[{"server":"vc.example.com","port":443,"fencing":true}]}`)
	if err != nil || !servers[0].Fencing {
		t.Errorf("read %+v, %v", servers, err)
	}
}
