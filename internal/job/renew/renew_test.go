package renew

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"math"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/etcd"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs/certstest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod/staticpodtest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
)

const (
	day          = 24 * time.Hour
	apiServerCrt = "/etc/kubernetes/pki/apiserver.crt"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a stand-in control plane. Its API server serves the certificate that is on disk, and demands a valid one of each client.
type site struct {
	*kubelettest.Kubelet
	ca      certstest.Pair
	url     string
	runtime *staticpodtest.Runtime
	admin   *kube.Client
	// etcdctl, if set, gives the node peers.
	etcdctl etcd.Etcdctl
	all     bool
	// patience is set where a wait is to fail.
	patience time.Duration
	api      *apistandin.Server
	// stale, if set, is served in place of the file.
	stale atomic.Pointer[tls.Certificate]
}

func newSite(t *testing.T, left time.Duration) *site {
	s := &site{Kubelet: kubelettest.Start(t, map[string]string{"/usr/bin/kubeadm-vsphere": ""}), ca: certstest.NewCA(t, "kubernetes", 999*day)}
	s.runtime = staticpodtest.New(t, s.Host)
	s.serve(t)
	_, port, _ := net.SplitHostPort(strings.TrimPrefix(s.url, "https://"))
	hosttest.Write(t, s.Host, s.ca.Worker(t, "cp-1", s.url, 300*day))
	hosttest.Write(t, s.Host, s.ca.ControlPlane(t, s.url, left))
	hosttest.Write(t, s.Host, map[string]string{
		host.APIServerManifest: manifest("kube-apiserver",
			"--advertise-address=127.0.0.1", "--secure-port="+port, "--tls-cert-file="+apiServerCrt),
		host.EtcdManifest:    manifest("etcd"),
		host.KubeVIPManifest: manifest("kube-vip", "--k8sConfigPath=/etc/kubernetes/admin.conf"),
	})
	s.Machine.Programs["kubeadm-vsphere"] = func(args []string) (string, error) { return strings.Join(args, " "), nil }
	s.Machine.Programs["kubeadm"] = func(args []string) (string, error) {
		if i := slices.Index(args, "--rootfs"); i >= 0 {
			hosttest.Write(t, &host.Host{Root: args[i+1]}, s.ca.ControlPlane(t, s.url, 365*day))
		}
		return "v1.34.3", nil
	}
	return s
}

func manifest(name string, args ...string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {name: %[1]s}\nspec: {containers: [{name: %[1]s, image: i, command: [%s]}]}\n",
		name, strings.Join(append([]string{name}, args...), ", "))
}

func (s *site) serve(t *testing.T) {
	api := apistandin.Start(t)
	s.api = api
	target, err := url.Parse(api.URL)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(api.Config)
	must(t, err)
	s.admin, err = kube.ForConfig(api.Config)
	must(t, err)
	clients := x509.NewCertPool()
	clients.AddCert(s.ca.Certificate)
	server := httptest.NewUnstartedServer(proxy)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		pair, err := s.pairOnDisk()
		served := cmp.Or(s.stale.Load(), &pair)
		return &tls.Config{Certificates: []tls.Certificate{*served}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients}, err
	}}
	server.StartTLS()
	t.Cleanup(server.Close)
	s.url = server.URL
}

func (s *site) pairOnDisk() (tls.Certificate, error) {
	return tls.LoadX509KeyPair(s.Host.Root+apiServerCrt, s.Host.Root+"/etc/kubernetes/pki/apiserver.key")
}

func (s *site) keepServing(t *testing.T) {
	pair, err := s.pairOnDisk()
	must(t, err)
	s.stale.Store(&pair)
}

func (s *site) expireAdmin(t *testing.T) {
	hosttest.Write(t, s.Host, map[string]string{host.AdminKubeconfig: s.ca.Kubeconfig(s.url, s.ca.Issue(t, -day, "admin"))})
}

func (s *site) renew(ctx context.Context) error {
	self := bootstrap.Node{Name: "cp-1", Pool: &bootstrap.Pool{Role: bootstrap.RoleControlPlane}}
	progress := term.NewProgress(nil)
	renewal := &Renewal{
		Local: &node.Local{Host: s.Host, Node: self, Progress: progress}, Kubelet: s.Service,
		All: s.all, HasPeers: s.etcdctl != nil, etcdctl: s.etcdctl, patience: s.patience,
		Pods: staticpod.Trial{Host: s.Host, Node: self.Name, Runtime: s.runtime, Settle: time.Millisecond, Progress: progress},
	}
	if _, findings := renewal.Inspect(); findings.Err() != nil {
		return findings.Err()
	}
	_, err := renewal.Run(ctx)
	return err
}

func (s *site) inventory() certs.Inventory {
	inventory, _ := certs.Read(s.Host, "cp-1", time.Now())
	return inventory
}

func (s *site) expectRenewed(t *testing.T) {
	t.Helper()
	if left := s.inventory().ToRenew(time.Now().Add(200*day), false); len(left) > 0 || len(s.inventory().Certificates) != 16 {
		t.Errorf("still to renew: %v", certs.Names(left))
	}
	_, err := s.pairOnDisk()
	must(t, err)
}

func (s *site) expectUnlocked(t *testing.T) {
	t.Helper()
	if holders, err := clusterlock.Holders(t.Context(), s.admin); err != nil || len(holders) > 0 {
		t.Errorf("the lock is held by %v, %v", holders, err)
	}
}

func TestCertificatesThatWorkAreRenewedAsATrialUnderTheLock(t *testing.T) {
	t.Parallel()
	s := newSite(t, 20*day)
	var holders []clusterlock.Holder
	s.Host.Gate.Before = func(step string) (err error) {
		if strings.HasSuffix(step, s.Host.Root+apiServerCrt) {
			holders, err = clusterlock.Holders(t.Context(), s.admin)
		}
		return err
	}
	must(t, s.renew(t.Context()))
	s.expectRenewed(t)
	s.expectUnlocked(t)
	if len(holders) != 1 || holders[0].Command != "certs renew" {
		t.Errorf("the files were written while the lock was held by %v", holders)
	}
	for name, text := range hosttest.Files(t, s.Host, host.ManifestsDir) {
		if !strings.Contains(text, staticpod.TrialAnnotation) {
			t.Errorf("%s was not restarted", name)
		}
	}
}

func TestACertificateThatIsNotServedIsPutBack(t *testing.T) {
	t.Parallel()
	s := newSite(t, 20*day)
	s.keepServing(t)
	before := hosttest.Files(t, s.Host, host.KubernetesDir)
	s.patience = 5 * time.Second
	err := s.renew(t.Context())
	if _, undone := errors.AsType[*staticpod.UndoneError](err); !undone || !strings.Contains(err.Error(), "does not serve "+apiServerCrt) {
		t.Errorf("got %v", err)
	}
	if !maps.Equal(before, hosttest.Files(t, s.Host, host.KubernetesDir)) {
		t.Error("the earlier files are not back")
	}
	s.expectUnlocked(t)
}

func TestAnotherHolderOfTheLockIsRespectedAlsoWithAnExpiredLogin(t *testing.T) {
	t.Parallel()
	s := newSite(t, 20*day)
	s.expireAdmin(t)
	must(t, clusterlock.BeginUpgrade(t.Context(), s.admin, &change.Gate{}, clusterlock.ForChange("cp-2", "control-plane apply")))
	before := hosttest.Files(t, s.Host, "/")
	if err := s.renew(t.Context()); !clusterlock.IsRefusal(err) || !maps.Equal(before, hosttest.Files(t, s.Host, "/")) {
		t.Errorf("got %v, or a file has changed", err)
	}
}

func TestExpiredCertificatesAreNeverPutBack(t *testing.T) {
	t.Parallel()
	s := newSite(t, -day)
	s.keepServing(t)
	s.patience = 5 * time.Second
	if err := s.renew(t.Context()); err == nil || !strings.Contains(err.Error(), "it serves one that expired") || !s.inventory().Renewing {
		t.Errorf("got %v, or the renewal counts as finished", err)
	}
	if s.runtime.Stopped != 3 || s.Restarts() != 1 {
		t.Errorf("%d pods and %d kubelets were restarted", s.runtime.Stopped, s.Restarts())
	}
	written := hosttest.Files(t, s.Host, host.KubernetesDir)
	s.stale.Store(nil)
	must(t, s.renew(t.Context()))
	s.expectRenewed(t)
	if !maps.Equal(written, hosttest.Files(t, s.Host, host.KubernetesDir)) {
		t.Error("the second run has done more than prove the first")
	}
}

func TestARenewalOfExpiredCertificatesIsFinishedAfterAStopAtEachStep(t *testing.T) {
	t.Parallel()
	// run lets so many steps outside kubeadm's copies pass, and then none, as after a kill.
	run := func(t *testing.T, allowed int) (s *site, steps int, err error) {
		s = newSite(t, 20*day)
		s.expireAdmin(t)
		s.Host.Gate.Before = func(step string) error {
			if !strings.Contains(step, host.RunDir) {
				steps++
			}
			if steps > allowed {
				return errors.New("stopped")
			}
			return nil
		}
		err = s.renew(t.Context())
		s.Host.Gate.Before = nil
		return s, steps, err
	}
	_, steps, err := run(t, math.MaxInt)
	if err != nil || steps < 20 {
		t.Fatalf("%d steps, %v", steps, err)
	}
	var group sync.WaitGroup // they mostly wait
	for allowed := range steps {
		group.Go(func() {
			t.Run(strconv.Itoa(allowed), func(t *testing.T) {
				s, _, err := run(t, allowed)
				if err == nil {
					t.Fatal("it reports success")
				}
				must(t, s.renew(t.Context()))
				s.expectRenewed(t)
				if s.runtime.Stopped < 3 {
					t.Errorf("only %d pods were restarted", s.runtime.Stopped)
				}
			})
		})
	}
	group.Wait()
}

// members is a stand-in for etcdctl. Each letter is a member, this node's first: healthy or unhealthy. Without any it fails.
func members(health string) etcd.Etcdctl {
	return func(_ context.Context, args ...string) ([]byte, error) {
		type report struct {
			Endpoint string
			Health   bool
		}
		var list struct{ Members []etcd.Member }
		var reports []report
		for i, letter := range health {
			name := fmt.Sprint("cp-", i+1)
			list.Members = append(list.Members, etcd.Member{Name: name, ClientURLs: []string{name}})
			reports = append(reports, report{name, letter == 'h'})
		}
		if args[0] == "member" {
			return json.Marshal(list)
		}
		return json.Marshal(reports)
	}
}

func TestEtcdIsNotRestartedAtTheCostOfItsQuorum(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ health, expired, refusal string }{
		"all are healthy":                      {health: "hhh"},
		"one is down":                          {health: "hhu", refusal: "would cost the quorum"},
		"one is down, and a login has expired": {health: "hhu", expired: "super-admin.conf", refusal: "would cost the quorum"},
		"none can be asked":                    {expired: "super-admin.conf", refusal: "cannot be asked"},
		"what would ask them has expired":      {expired: "pki/apiserver-kubelet-client.crt"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, 20*day)
			s.etcdctl = members(c.health)
			if c.refusal != "" {
				s.patience = 5 * time.Second
			}
			if file := host.KubernetesDir + "/" + c.expired; c.expired != "" {
				hosttest.Write(t, s.Host, map[string]string{file: s.ca.ControlPlane(t, s.url, -day)[file]})
			}
			before := hosttest.Files(t, s.Host, host.KubernetesDir)
			err := s.renew(t.Context())
			s.expectUnlocked(t)
			if c.refusal == "" {
				must(t, err)
				s.expectRenewed(t)
				return
			}
			refusal, refused := errors.AsType[*bootstrap.Refusal](err)
			if !refused || !strings.Contains(refusal.Findings[0].Message, c.refusal) {
				t.Errorf("got %v", err)
			}
			if !maps.Equal(before, hosttest.Files(t, s.Host, host.KubernetesDir)) {
				t.Error("a file has changed")
			}
		})
	}
}

func TestATrialBesideOtherControlPlanesNeedsTheAPIServer(t *testing.T) {
	t.Parallel()
	s := newSite(t, 20*day)
	s.etcdctl, s.patience = members("hhh"), time.Second
	hosttest.Write(t, s.Host, map[string]string{host.AdminKubeconfig: s.ca.Kubeconfig("https://127.0.0.1:1", s.ca.Issue(t, day, "admin"))})
	before := hosttest.Files(t, s.Host, host.KubernetesDir)
	err := s.renew(t.Context())
	if !strings.Contains(fmt.Sprint(err), "nothing is renewed") || !maps.Equal(before, hosttest.Files(t, s.Host, host.KubernetesDir)) {
		t.Errorf("got %v, or a file has changed", err)
	}
}

func TestAnUnfinishedUpgradeKeepsItsLockAndStopsOnlyATrial(t *testing.T) {
	t.Parallel()
	s := newSite(t, 20*day)
	must(t, clusterlock.BeginUpgrade(t.Context(), s.admin, &change.Gate{}, clusterlock.ForUpgrade("cp-1", false)))
	if err := s.renew(t.Context()); !clusterlock.IsRefusal(err) {
		t.Errorf("got %v", err)
	}
	s.expireAdmin(t)
	must(t, s.renew(t.Context()))
	s.expectRenewed(t)
	if holders, err := clusterlock.Holders(t.Context(), s.admin); err != nil || len(holders) != 1 || holders[0].Command != "upgrade" {
		t.Errorf("the lock is held by %v, %v", holders, err)
	}
}

func TestALeftoverJournalDoesNotStandInForARenewal(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		age, left    time.Duration
		all, renewed bool
	}{
		"due since":          {age: 345 * day, left: 20 * day, renewed: true},
		"asked for":          {age: 100 * day, left: 265 * day, all: true, renewed: true},
		"not due":            {age: 100 * day, left: 265 * day},
		"an ordinary resume": {age: time.Minute, left: 365 * day, all: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, c.left)
			s.all = c.all
			must(t, certs.Journal.Write(s.Host, certs.Unfinished{Restarted: true, Time: time.Now().Add(-c.age)}))
			before := hosttest.Files(t, s.Host, host.KubernetesDir)
			must(t, s.renew(t.Context()))
			s.expectRenewed(t)
			if renewed := !maps.Equal(before, hosttest.Files(t, s.Host, host.KubernetesDir)); renewed != c.renewed {
				t.Errorf("renewed is %t", renewed)
			}
		})
	}
}

func TestAKubeletIsRestartedAfterAStopThatFollowsTheWrite(t *testing.T) {
	t.Parallel()
	s := newSite(t, 300*day)
	const file = certstest.KubeletClient
	hosttest.Write(t, s.Host, map[string]string{file: s.ca.Worker(t, "cp-1", s.url, 20*day)[file]})
	s.api.Put(t, fmt.Sprintf("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: cp-1, namespace: kube-node-lease}, "+
		"spec: {renewTime: '%d-01-01T00:00:00.000000Z'}}", time.Now().Year()+2))
	written := false
	s.Host.Gate.Before = func(step string) error {
		if written {
			return errors.New("stopped")
		}
		written = strings.HasSuffix(step, file)
		return nil
	}
	if err := s.renew(t.Context()); err == nil || !written || s.Restarts() != 0 {
		t.Fatalf("got %v after %d restarts", err, s.Restarts())
	}
	s.Host.Gate.Before = nil
	must(t, s.renew(t.Context()))
	s.expectRenewed(t)
	if s.Restarts() != 1 {
		t.Errorf("the kubelet was restarted %d times", s.Restarts())
	}
}

func TestNoCertificateIsSignedForTheNodeOfAnotherVM(t *testing.T) {
	plan := &bootstrap.Plan{Nodes: []bootstrap.Node{{Name: "w-1", ProviderID: "vsphere://aa"}}}
	for providerID, refused := range map[string]bool{"vsphere://aa": false, "vsphere://AA": false, "": false, "vsphere://bb": true} {
		object := &corev1.Node{Spec: corev1.NodeSpec{ProviderID: providerID}}
		object.Name = "w-1"
		if got := CheckSigning(plan, object); (got.Err() != nil) != refused {
			t.Errorf("%q: got %v", providerID, got)
		}
	}
}
