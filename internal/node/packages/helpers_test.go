package packages

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

type files = map[string]string

// site is a stand-in host, and a repository on loopback.
type site struct {
	*testing.T
	Installer
	machine *hosttest.Machine
	key     *openpgp.Entity
	served  sync.Map
}

func newSite(t *testing.T, onHost files) *site {
	s := &site{T: t, key: newKey(t, time.Now(), 0)}
	s.Host, s.machine = hosttest.New(t, onHost)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if content, found := s.served.Load(strings.TrimPrefix(r.URL.Path, "/core:/stable:/v")); found {
			_, _ = io.WriteString(w, content.(string))
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.Repository = server.URL
	return s
}

// serve takes a path that starts with the minor release.
func (s *site) serve(path, content string) { s.served.Store(path, content) }

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) expectText(text, part string) {
	s.Helper()
	if !strings.Contains(text, part) {
		s.Errorf("want %q in:\n%s", part, text)
	}
}

func (s *site) expectError(err error, says string) {
	s.Helper()
	if err == nil {
		s.Fatalf("want an error that says %q", says)
	}
	s.expectText(diag.Describe(err), says)
}

func (s *site) expectFile(name, want string) {
	s.Helper()
	if got, err := s.Host.ReadFile(name); string(got) != want {
		s.Errorf("%s holds %q (%v), want %q", name, got, err, want)
	}
}

// newKey makes a key that lasts for ever if days is zero.
func newKey(t *testing.T, created time.Time, days uint32) *openpgp.Entity {
	key, err := openpgp.NewEntity("packages", "", "packages@example.com", &packet.Config{
		Algorithm: packet.PubKeyAlgoEdDSA, KeyLifetimeSecs: days * 24 * 3600, Time: func() time.Time { return created },
	})
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func armored(t *testing.T, keys ...*openpgp.Entity) string {
	var text strings.Builder
	encoder, _ := armor.Encode(&text, openpgp.PublicKeyType, nil)
	for _, key := range keys {
		if err := key.Serialize(encoder); err != nil {
			t.Fatal(err)
		}
	}
	encoder.Close()
	return text.String() + "\n"
}
