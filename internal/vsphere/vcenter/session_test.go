package vcenter_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testport"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func TestTrust(t *testing.T) {
	sim, other := vcsim.Run(t, vcsim.Config{}), vcsim.Run(t, vcsim.Config{})
	lastCertificate, err := vcenter.Certificate(t.Context(), sim.VCenter())
	check(t, err)
	for name, c := range map[string]struct {
		trust   bootstrap.VCenter
		ca      []byte
		refusal string
	}{
		"SHA-256 pin":       {trust: bootstrap.VCenter{Thumbprint: sim.Thumbprint()}},
		"SHA-1 pin":         {trust: bootstrap.VCenter{Thumbprint: strings.ToLower(lastCertificate.SHA1)}},
		"its authority":     {ca: sim.CA()},
		"insecure":          {trust: bootstrap.VCenter{Insecure: true}},
		"no setting":        {refusal: "is not trusted"},
		"another authority": {ca: other.CA(), refusal: "is not trusted"},
		"another pin": {
			trust: bootstrap.VCenter{Thumbprint: other.Thumbprint()}, refusal: "is not the one that thumbprint pins",
		},
		"another pin, trusted all the same": {trust: bootstrap.VCenter{Thumbprint: other.Thumbprint()}, ca: sim.CA(), refusal: "pins"},
	} {
		t.Run(name, func(t *testing.T) {
			sim.ResetUsage()
			c.trust.Server, c.trust.Port = "127.0.0.1", sim.Port()
			session, err := vcenter.Connect(t.Context(), c.trust, c.ca, sim.Account())
			if c.refusal == "" {
				check(t, err)
				session.Close()
				return
			}
			says(t, err, c.refusal, sim.Thumbprint())
			if untrusted, ok := errors.AsType[*vcenter.UntrustedError](err); !ok || untrusted.Certificate != lastCertificate {
				t.Errorf("error %#v, want one with the certificate %v", err, lastCertificate)
			}
			equal(t, "calls that reached the server", sim.Usage().Calls, 0)
		})
	}
}

func TestAnAuthorityDoesNotVouchForAnExpiredCertificate(t *testing.T) {
	sim := vcsim.Run(t, vcsim.Config{NotAfter: time.Now().Add(-time.Hour)})
	_, err := vcenter.Connect(t.Context(), bootstrap.VCenter{Server: "127.0.0.1", Port: sim.Port()}, sim.CA(), sim.Account())
	says(t, err, "expired", "renew the certificate")
}

func TestARejectedLoginIsTriedOnceAndNamesTheUser(t *testing.T) {
	sim := vcsim.Run(t, vcsim.Config{})
	_, err := vcenter.Connect(t.Context(), sim.VCenter(), nil, bootstrap.Account{User: vcsim.User, Password: "Wrong-Pass-1"})
	rejected, _ := errors.AsType[*vcenter.RejectedError](err)
	equal(t, "error", rejected, &vcenter.RejectedError{Server: "127.0.0.1", User: vcsim.User})
	says(t, err, vcsim.User)
	equal(t, "logins", sim.Usage().Logins, 1)
}

func TestWhatIsNoVCenterGetsNoPassword(t *testing.T) {
	const envelope = `<Envelope xmlns="http://schemas.xmlsoap.org/soap/envelope/"><Body>`
	for want, reply := range map[string]http.HandlerFunc{
		"404": http.NotFound,
		"307": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		},
		"empty": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, envelope+`</Body></Envelope>`) },
		"ESXi": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, envelope+`<RetrieveServiceContentResponse xmlns="urn:vim25"><returnval>`+
				`<about><apiType>HostAgent</apiType></about></returnval></RetrieveServiceContentResponse></Body></Envelope>`)
		},
	} {
		var calls atomic.Int32
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { calls.Add(1); reply(w, r) }))
		t.Cleanup(server.Close)
		target := bootstrap.VCenter{Server: "127.0.0.1", Port: server.Listener.Addr().(*net.TCPAddr).Port, Insecure: true}
		_, err := vcenter.Connect(t.Context(), target, nil, bootstrap.Account{User: "u", Password: "p"})
		says(t, err, want, "vCenter 127.0.0.1")
		equal(t, "calls", calls.Load(), 1)
	}
}

func TestAClosedPortCannotBeReached(t *testing.T) {
	target := bootstrap.VCenter{Server: "127.0.0.1", Port: int(testport.Reserve(t).Port()), Insecure: true}
	_, err := vcenter.Connect(t.Context(), target, nil, bootstrap.Account{User: "u", Password: "p"})
	says(t, err, "cannot be reached")
}

// tunnel is a proxy that takes every CONNECT to one address.
func tunnel(t *testing.T, to string, used *atomic.Bool) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		used.Store(true)
		upstream, err := net.Dial("tcp", to)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer func() { _ = upstream.Close() }()
		client, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, upstream); _ = client.Close() }()
		_, _ = io.Copy(upstream, client)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestHonoursTheProxyVariablesAndKeepsThePin(t *testing.T) {
	// Proxies are never used for loopback, and Go asks no DNS server about this domain.
	const name = "vcenter.onion"
	sim := vcsim.Run(t, vcsim.Config{})
	server := sim.VCenter()
	server.Server, server.Address = name, netip.MustParseAddr("127.0.0.1")
	var used atomic.Bool
	t.Setenv("HTTPS_PROXY", tunnel(t, sim.Address(), &used))

	for noProxy, proxied := range map[string]bool{"other.example": true, ".onion": false} {
		t.Setenv("NO_PROXY", noProxy)
		used.Store(false)
		open(t, sim, server).Close()
		equal(t, "proxy used with NO_PROXY="+noProxy, used.Load(), proxied)

		changed := server
		changed.Thumbprint = strings.Repeat("00:", 31) + "00"
		_, err := vcenter.Connect(t.Context(), changed, nil, sim.Account())
		says(t, err, "pins")

		unpinned := server
		unpinned.Thumbprint = ""
		_, err = vcenter.Connect(t.Context(), unpinned, sim.CA(), sim.Account())
		says(t, err, "not "+name)
	}
}
