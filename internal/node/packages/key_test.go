package packages

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

var longAgo = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

func TestAKeyThatCannotBeTrustedIsRefusedWithTheReason(t *testing.T) {
	s := newSite(t, nil)
	revoked := newKey(t, longAgo, 0)
	s.must(revoked.RevokeKey(packet.KeyCompromised, "", nil))
	good := armored(t, s.key)
	for _, c := range []struct{ content, says string }{
		{"<html>Please log in</html>", "is no OpenPGP key"},
		{"", "is no OpenPGP key"},
		{good[:len(good)/4], "is no OpenPGP key"},
		{armored(t, newKey(t, longAgo, 10)), "expired on 2020-01-11"},
		{armored(t, newKey(t, longAgo.AddDate(70, 0, 0), 0)), "is not valid before 2090-01-01"},
		{armored(t, revoked), "has been revoked"},
	} {
		s.serve("1.34/key", c.content)
		_, err := fetchKey(t.Context(), s.Repository, "1.34", "/key", nil)
		s.expectError(err, "v1.34/key "+c.says)
	}
}

func TestOnlyThePinnedKeyReachesTheHost(t *testing.T) {
	s := newSite(t, nil)
	pin, other := fmt.Sprintf("%X", s.key.PrimaryKey.Fingerprint), newKey(t, longAgo, 0)
	_, err := checkKey([]byte(armored(t, s.key, other)), pin, time.Now())
	s.expectError(err, "and the Kubernetes project's is "+pin)

	// apt would trust a second block too.
	key, err := checkKey([]byte(armored(t, s.key)+armored(t, other)), pin, time.Now())
	if err != nil || string(key.armored) != armored(t, s.key) {
		t.Errorf("got %v, and\n%s", err, key.armored)
	}
	for repository, want := range map[string]string{
		"https://pkgs.k8s.io": "DE15B14486CD377B9E876E1A234654DA9A296436", "http://PKGS.k8s.io": "DE15B14486CD377B9E876E1A234654DA9A296436",
		"https://mirror.example/pkgs.k8s.io": "",
	} {
		if got := pinFor(repository); got != want {
			t.Errorf("%s is pinned to %q", repository, got)
		}
	}
}

// extend takes a key's expiry away.
func (s *site) extend(key *openpgp.Entity) {
	identity := key.PrimaryIdentity()
	identity.SelfSignature.KeyLifetimeSecs = nil
	s.must(identity.SelfSignature.SignUserId(identity.Name, key.PrimaryKey, key.PrivateKey, nil))
}

func TestAnExpiredKeyIsReplacedOnlyByItsOwnExtension(t *testing.T) {
	s := newSite(t, nil)
	old := newKey(t, longAgo, 10)
	expired := armored(t, old)
	s.serve("1.31/key", expired)
	s.serve("1.35/key", armored(t, s.key))
	_, err := fetchKey(t.Context(), s.Repository, "1.31", "/key", nil)
	s.expectError(err, "expired on")

	s.extend(old)
	s.serve("1.34/key", armored(t, old))
	key, err := fetchKey(t.Context(), s.Repository, "1.31", "/key", nil)
	s.must(err)

	hosttest.Write(t, s.Host, files{aptKey: expired})
	s.must(writeKey(s.Host, aptKey, key))
	s.expectFile(aptKey, armored(t, old))

	hosttest.Write(t, s.Host, files{aptKey: armored(t, s.key)})
	s.must(writeKey(s.Host, aptKey, key))
	s.expectFile(aptKey, armored(t, s.key))
}

func TestAnExpiredKeyOfTheOwnersIsNamed(t *testing.T) {
	s := newSite(t, files{"/own.asc": armored(t, newKey(t, longAgo, 10))})
	hosttest.Write(t, s.Host, files{usualList: "deb [signed-by=/own.asc] " + s.Repository + "/core:/stable:/v1.34/deb /\n"})
	s.expectError(apt{s.Installer}.use(t.Context(), s.Repository, "1.34"), "/own.asc expired on 2020-01-11")
}

func TestTheManagersProxyWinsOverTheEnvironmentsAndThatOverTheClusters(t *testing.T) {
	request, _ := http.NewRequest(http.MethodGet, "https://mirror.example", nil)
	for _, name := range []string{"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "NO_PROXY", "no_proxy"} {
		t.Setenv(name, "")
	}
	for _, c := range []struct{ manager, environment, noProxy, want string }{
		{"http://manager", "http://environment", "", "http://manager"},
		{"", "http://environment", "", "http://environment"},
		{"", "", "", "http://cluster"},
		{"", "", ".example", "<nil>"},
	} {
		t.Setenv("https_proxy", c.environment)
		got, _ := Proxy{URL: "http://cluster", NoProxy: c.noProxy}.orManagers(c.manager)(request)
		if fmt.Sprint(got) != c.want {
			t.Errorf("%+v gives %v", c, got)
		}
	}
}
