package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

// asProgram makes the test binary run main, so that signals, exit statuses and the environment are real.
const asProgram = "KUBEADM_VSPHERE_TEST_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	m.Run()
}

// site is a simulated vCenter and a working folder.
type site struct {
	*testing.T
	*vcsim.Server
	dir string
	// entry is the vCenter's part of cluster.yaml, less its folders.
	entry string
	env   []string
}

func newSite(t *testing.T, more ...vcsim.VM) *site {
	t.Parallel()
	sim := vcsim.Run(t, vcsim.Config{VMs: append([]vcsim.VM{{Path: "/dc1/vm/prod/cp-1", NICs: vcsim.On("k8s", "192.0.2.11/24")}}, more...)})
	return &site{t, sim, t.TempDir(), fmt.Sprintf("server: %q, thumbprint: %q", sim.Address(), sim.Thumbprint()), nil}
}

// start starts render. wait checks its exit status and output, and that it left no session, password or part of a bundle.
func (s *site) start(flags ...string) (process *os.Process, wait func(exit int, texts ...string)) {
	s.Helper()
	cluster := `{apiVersion: kubeadm-vsphere.dev/v1alpha1, kind: Cluster, name: prod, kubernetesVersion: v1.34.3,
controlPlane: {endpoint: 192.0.2.100}, pools: [{name: cp, role: control-plane, vms: ["cp-*"]}, {name: w, vms: ["w-*"]}],
vcenters: [{folders: [/dc1/vm/prod], ` + s.entry + `}]}`
	if err := os.WriteFile(filepath.Join(s.dir, "cluster.yaml"), []byte(cluster), 0o600); err != nil {
		s.Fatal(err)
	}
	self, err := os.Executable()
	if err != nil {
		s.Fatal(err)
	}
	var output strings.Builder
	cmd := exec.CommandContext(s.Context(), self, append([]string{"render", "-v", "10"}, flags...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, &output, &output
	cmd.Env = append([]string{asProgram + "=1", "VSPHERE_USER=" + vcsim.User, "VSPHERE_PASSWORD=" + vcsim.Password}, s.env...)
	if err := cmd.Start(); err != nil {
		s.Fatal(err)
	}
	return cmd.Process, func(exit int, texts ...string) {
		s.Helper()
		_ = cmd.Wait() // the status is checked below
		_, err := os.Stat(filepath.Join(s.dir, "bundle"))
		got := fmt.Sprintf("exit %d, bundle %t, %d sessions", cmd.ProcessState.ExitCode(), err == nil, s.Usage().OpenSessions)
		if want := fmt.Sprintf("exit %d, bundle %t, 0 sessions", exit, exit == 0); got != want {
			s.Errorf("got %s; want %s\n%s", got, want, &output)
		}
		for _, text := range texts {
			if !strings.Contains(output.String(), text) {
				s.Errorf("the output lacks %q:\n%s", text, &output)
			}
		}
		if strings.Contains(output.String(), vcsim.Password) || strings.Contains(output.String(), "\x1b") {
			s.Errorf("the output holds the password or a terminal escape:\n%q", &output)
		}
	}
}

func (s *site) render(exit int, texts ...string) {
	s.Helper()
	_, wait := s.start()
	wait(exit, texts...)
}

func (s *site) expectLogins(want int) {
	s.Helper()
	if got := s.Usage().Logins; got != want {
		s.Errorf("%d logins, want %d", got, want)
	}
}

// ahead takes an action once, before the first call of a method.
func ahead(method string, action func()) func(string) {
	once := sync.OnceFunc(action)
	return func(called string) {
		if called == method {
			once()
		}
	}
}

func TestOneLoginAndNothingButReads(t *testing.T) {
	s := newSite(t)
	s.render(0, "for 1 node")
	s.expectLogins(1)
	for method := range s.Usage().Methods {
		if !strings.Contains(" RetrieveServiceContent Login CreateContainerView RetrievePropertiesEx Logout ", " "+method+" ") {
			t.Errorf("it called %s", method)
		}
	}
}

func TestAWrongPasswordIsSentOnce(t *testing.T) {
	s := newSite(t)
	s.SetPassword(vcsim.User, "rotated")
	s.render(3, "rejected the login of "+vcsim.User)
	s.expectLogins(1)
}

func TestAnUnknownOrChangedCertificateGetsNoPassword(t *testing.T) {
	s := newSite(t)
	s.entry = fmt.Sprintf("server: %q", s.Address())
	s.render(3, "is not trusted", s.Thumbprint())

	// A pin holds even against a certificate that the system trusts.
	authority := filepath.Join(s.dir, "ca.pem")
	if err := os.WriteFile(authority, s.CA(), 0o600); err != nil {
		t.Fatal(err)
	}
	s.env = []string{"SSL_CERT_FILE=" + authority}
	s.entry += ", thumbprint: " + strings.Repeat("AB", 32)
	s.render(3, "is not the one that thumbprint pins", s.Thumbprint())
	s.expectLogins(0)
}

func TestASignalLogsOut(t *testing.T) {
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(signal.String(), func(t *testing.T) {
			s, reading := newSite(t), make(chan struct{})
			s.Inject(vcsim.Faults{Hang: true, Before: ahead("RetrievePropertiesEx", func() { close(reading) })})
			process, wait := s.start()
			select {
			case <-reading:
			case <-time.After(time.Minute):
				t.Fatal("no read came")
			}
			if err := process.Signal(signal); err != nil {
				t.Fatal(err)
			}
			wait(3, signal.String())
			s.expectLogins(1)
		})
	}
}

func TestBusyAnswersAndBrokenConnectionsAreRetried(t *testing.T) {
	s := newSite(t)
	s.Inject(vcsim.Faults{Unavailable: 2, Dropped: 2})
	s.render(0, "for 1 node")
	s.expectLogins(1)
}

func TestAnExpiredLoginIsRenewed(t *testing.T) {
	s := newSite(t)
	s.Inject(vcsim.Faults{Before: ahead("RetrievePropertiesEx", s.ExpireSessions)})
	s.render(0, "for 1 node")
	s.expectLogins(2)
}

func TestVMsThatVanishBetweenPagesAreNoCrash(t *testing.T) {
	s := newSite(t, vcsim.Fleet("/dc1/vm/prod/w-", 1100, netip.MustParsePrefix("198.18.0.0/16"))...)
	s.Inject(vcsim.Faults{Before: ahead("ContinueRetrievePropertiesEx", func() {
		for i := 1001; i <= 1100; i++ {
			if err := s.DeleteVM(fmt.Sprint("/dc1/vm/prod/w-", i)); err != nil {
				t.Error(err)
			}
		}
	})})
	s.render(0, "Wrote bundle")
	if _, exists := s.VM("/dc1/vm/prod/w-1100"); exists {
		t.Error("there was no second page")
	}
	if _, err := os.Stat(filepath.Join(s.dir, "bundle/nodes/w-1000/join.yaml")); err != nil {
		t.Error(err)
	}
}

func TestTheTimeoutHoldsWhereverVCenterHangs(t *testing.T) {
	for _, method := range []string{"RetrieveServiceContent", "Login", "CreateContainerView", "RetrievePropertiesEx"} {
		t.Run(method, func(t *testing.T) {
			s := newSite(t)
			s.Inject(vcsim.Faults{Method: method, Hang: true})
			_, wait := s.start("--timeout", "3s")
			wait(3, s.Address()+" did not answer in time", "--timeout 3s has passed")
		})
	}
}

func TestSlowWorkShowsProgressInPlainLines(t *testing.T) {
	s := newSite(t)
	s.Inject(vcsim.Faults{Before: ahead("RetrievePropertiesEx", func() { time.Sleep(3 * time.Second) })})
	s.render(0, "\nReading vCenter ... ")
}

func TestTheProxyVariablesDecideTheRoute(t *testing.T) {
	s := newSite(t)
	var tunnels atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		tunnels.Add(1)
		client, _, _ := http.NewResponseController(w).Hijack()
		defer func() { _ = client.Close() }()
		if server, err := net.Dial("tcp", s.Address()); err == nil {
			defer func() { _ = server.Close() }()
			_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(client, server) }()
			_, _ = io.Copy(server, client)
		}
	}))
	defer proxy.Close()

	// Proxies are never used for loopback, and Go's resolver asks no server about this domain.
	s.entry = fmt.Sprintf("server: vcenter.onion, port: %d, address: 127.0.0.1, thumbprint: %q", s.Port(), s.Thumbprint())
	for _, c := range []struct {
		noProxy string
		proxied bool
	}{{".onion", false}, {"other.example", true}} {
		s.env = []string{"GODEBUG=netdns=go", "HTTPS_PROXY=" + proxy.URL, "NO_PROXY=" + c.noProxy}
		s.render(0)
		if got := tunnels.Load(); got > 0 != c.proxied {
			t.Errorf("%d tunnels with NO_PROXY=%s", got, c.noProxy)
		}
	}
}
