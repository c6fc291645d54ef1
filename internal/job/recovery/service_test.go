package recovery

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/watchers"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/watchconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

// site is a stand-in API server with the objects of recoverWatch, and a simulated vCenter.
type site struct {
	*testing.T
	api    *apistandin.Server
	client *kube.Client
	sim    *vcsim.Server
}

const deadUUID = "42010002-0405-0607-0809-0a0b0c0d0e0f"

func newSite(t *testing.T) *site {
	s := &site{T: t, sim: vcsim.Run(t, vcsim.Config{VMs: []vcsim.VM{{Path: "/dc1/vm/w-1", UUID: deadUUID, PoweredOff: true}}})}
	server := s.sim.VCenter()
	config, err := watchconfig.Encode([]watchconfig.VCenter{{Server: server.Server, Port: server.Port, Thumbprint: s.sim.Thumbprint()}})
	s.must(err)
	const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: kubeadm-vsphere}, data: {%s}}"
	s.api = apistandin.Start(t, fmt.Sprintf(configMap, "vsphere-nodes", ""),
		fmt.Sprintf(configMap, "recover-watch", fmt.Sprintf("config.json: %q", config)))
	s.client, err = kube.ForConfig(s.api.Config)
	s.must(err)
	s.storePassword(s.sim.Account().Password.Reveal())
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) storePassword(password string) {
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	s.api.Put(s, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: vsphere-cloud-secret, namespace: kubeadm-vsphere}, "+
		"data: {server_0: %s, username_0: %s, password_0: %s}}", encode(s.sim.VCenter().Server), encode(vcsim.User), encode(password)))
}

func (s *site) service(machine string) *Service {
	return &Service{
		Machine: machine, FromCluster: true, LoginInterval: time.Hour,
		Access:  func(ctx context.Context) ([]vcenter.Access, error) { return AccessFromCluster(ctx, s.client) },
		Watcher: &Watcher{Client: s.client, Gate: &change.Gate{}, Interval: 200 * time.Millisecond, MaxDown: 34},
	}
}

func (s *site) start(service *Service) (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := service.Run(ctx); err != nil {
			s.Errorf("the service has ended: %v", err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	s.Cleanup(stop)
	return stop
}

func (s *site) eventually(condition func(context.Context) error) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	s.must(wait.Until(ctx, 100*time.Millisecond, condition))
}

// expectCheck waits until the check gives this reason or, for an empty one, finds nothing.
func (s *site) expectCheck(reason string) {
	s.Helper()
	s.expectOf(watchers.Check, kube.Leases, reason)
}

func (s *site) expectOf(check func(context.Context, *kube.Snapshot, time.Time) (bootstrap.Findings, error), kind kube.Kind, reason string) {
	s.Helper()
	s.eventually(func(ctx context.Context) error {
		objects, err := s.client.Read(ctx, kind)
		if err != nil {
			return err
		}
		findings, err := check(ctx, objects, time.Now())
		if err == nil && (!strings.Contains(fmt.Sprint(findings), reason) || reason == "" && len(findings) > 0) {
			return fmt.Errorf("the check finds %v, want %q", findings, reason)
		}
		return err
	})
}

// expectLogins gives the watchers a few steps in which to make more.
func (s *site) expectLogins(want int) {
	s.Helper()
	s.eventually(func(context.Context) error {
		if got := s.sim.Usage().Logins; got < want {
			return fmt.Errorf("vCenter has seen %d logins, want %d", got, want)
		}
		return nil
	})
	time.Sleep(time.Second)
	if got := s.sim.Usage().Logins; got != want {
		s.Fatalf("vCenter has seen %d logins, want %d", got, want)
	}
}

func TestARejectedLoginIsTriedByNoWatcherUntilItChanges(t *testing.T) {
	s := newSite(t)
	s.sim.SetPassword(vcsim.User, "second")
	stop := s.start(s.service("cp-1"))
	s.expectCheck("rejected the login of")
	stop()
	s.start(s.service("cp-1"))
	s.start(s.service("cp-2"))
	s.expectCheck("cp-1, cp-2: vCenter")
	s.expectLogins(1)

	s.storePassword("second")
	s.expectCheck("")
	s.expectLogins(3)

	s.sim.SetPassword(vcsim.User, "third")
	s.storePassword("third")
	s.expectLogins(5)
	s.expectCheck("")
	if status, err := watchers.Read(t.Context(), s.client); err != nil || len(status.Rejected) > 0 {
		t.Errorf("the replaced login is still held as rejected: %+v, %v", status, err)
	}
}

func TestDeletingTheStatusHasARejectedLoginTriedOnceMore(t *testing.T) {
	s := newSite(t)
	s.storePassword("locked")
	s.start(s.service("cp-1"))
	s.expectCheck("rejected the login of")
	s.sim.SetPassword(vcsim.User, "locked")
	s.expectLogins(1)
	s.must(s.client.CoordinationV1().Leases("kubeadm-vsphere").Delete(t.Context(), "recover-status", metav1.DeleteOptions{}))
	s.expectCheck("")
	s.expectLogins(2)
}

func TestARejectionThatCannotBeSharedIsNotRetried(t *testing.T) {
	s := newSite(t)
	s.storePassword("wrong")
	s.api.Intercept(func(r *http.Request) error {
		if r.Method != http.MethodGet {
			return apierrors.NewServiceUnavailable("etcd is away")
		}
		return nil
	})
	s.start(s.service("cp-1"))
	s.expectLogins(1)
	s.api.Intercept(nil)
	s.expectCheck("rejected the login of")
	s.expectLogins(1)
}

func TestAChangedPasswordIsFoundWhileTheSessionLasts(t *testing.T) {
	s := newSite(t)
	service := s.service("cp-1")
	service.LoginInterval = time.Second
	s.start(service)
	s.expectCheck("")
	s.sim.SetPassword(vcsim.User, "second")
	s.expectCheck("rejected the login of")
	if open := s.sim.Usage().OpenSessions; open > 0 {
		t.Errorf("%d sessions are left open", open)
	}
}

func TestAWatcherWithALoginOfItsOwnEndsOnARejection(t *testing.T) {
	s := newSite(t)
	s.storePassword("wrong")
	for range 2 {
		service := s.service("cp-1")
		service.FromCluster = false
		if err := service.Run(t.Context()); !vcenter.IsRejected(err) {
			t.Fatalf("it ends with %v", err)
		}
	}
	s.expectLogins(1)
	s.expectCheck("start the watcher again")
}

func TestOnlyAWatcherWithALoginOfItsOwnWorksWithoutTheStatus(t *testing.T) {
	s := newSite(t)
	s.api.Intercept(func(r *http.Request) error {
		if strings.HasSuffix(r.URL.Path, "/recover-status") {
			return apierrors.NewForbidden(schema.GroupResource{Resource: "leases"}, "recover-status", errors.New("earlier rights"))
		}
		return nil
	})
	s.start(s.service("cp-1"))
	s.expectLogins(0)
	own := s.service("cp-2")
	own.FromCluster = false
	s.start(own)
	s.expectLogins(1)
	s.api.Intercept(nil)
	s.expectCheck("")
}

func TestAWatcherSaysWhatItLacks(t *testing.T) {
	s := newSite(t)
	s.must(s.client.CoreV1().Secrets("kubeadm-vsphere").Delete(t.Context(), "vsphere-cloud-secret", metav1.DeleteOptions{}))
	stop := s.start(s.service("cp-1"))
	s.expectCheck("cp-1: get Secret kubeadm-vsphere/vsphere-cloud-secret")
	s.storePassword(s.sim.Account().Password.Reveal())
	s.expectCheck("")
	stop()
	s.expectCheck("cp-1: was stopped")
}

func TestARefusedTokenEndsTheWatcher(t *testing.T) {
	s := newSite(t)
	s.api.Intercept(func(*http.Request) error { return apierrors.NewUnauthorized("the token has expired") })
	if err := s.service("cp-1").Run(t.Context()); !apierrors.IsUnauthorized(err) {
		t.Errorf("it ends with %v", err)
	}
}

func TestOneOfTwoNodesIsRecoveredOnlyWhereThatIsAllowed(t *testing.T) {
	s := newSite(t)
	const node = "{apiVersion: v1, kind: Node, metadata: {name: %s}, spec: {providerID: 'vsphere://%s'}, " +
		"status: {nodeInfo: {systemUUID: %[2]s}, conditions: [{type: Ready, status: '%s'}]}}"
	s.api.Put(t, fmt.Sprintf(node, "w-1", deadUUID, "Unknown"), fmt.Sprintf(node, "cp-1", "none", "True"),
		"{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: csi-1}, "+
			"spec: {attacher: csi.vsphere.vmware.com, nodeName: w-1, source: {persistentVolumeName: pv-db}}}")
	service := s.service("cp-1")
	service.Machine, _ = os.Hostname() // under which it holds the Lease
	stop := s.start(service)
	s.expectCheck("1 of 2 nodes are down, more than 34%")
	stop()

	service = s.service("cp-1")
	service.Watcher.AllowOne = true
	s.start(service)
	s.expectMetrics(service, `events_total{reason="Recovering"} 1`, `events_total{reason="RecoveryPaused"} 0`,
		"can_act 1", "leader 1", "login_rejected 0", "nodes_down 1")
}

func (s *site) expectMetrics(service *Service, lines ...string) {
	s.Helper()
	listener, err := new(net.ListenConfig).Listen(s.Context(), "tcp", "127.0.0.1:0")
	s.must(err)
	defer service.Watcher.Metrics.Serve(listener)()
	s.eventually(func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+listener.Addr().String()+"/metrics", nil)
		s.must(err)
		response, err := http.DefaultClient.Do(request)
		s.must(err)
		defer func() { _ = response.Body.Close() }()
		text, err := io.ReadAll(response.Body)
		for _, line := range lines {
			if !strings.Contains(string(text), "\nkubeadm_vsphere_watcher_"+line+"\n") {
				return fmt.Errorf("no line has %s:\n%s", line, text)
			}
		}
		return err
	})
}

func TestWatchersThatStartTogetherTryAWrongPasswordOnce(t *testing.T) {
	s := newSite(t)
	s.storePassword("wrong")
	for _, machine := range []string{"cp-1", "cp-2", "cp-3"} {
		s.start(s.service(machine))
	}
	s.expectCheck("cp-1, cp-2, cp-3: vCenter")
	s.expectLogins(1)
	s.storePassword("wrong too")
	s.expectLogins(2)
	s.storePassword(s.sim.Account().Password.Reveal())
	s.expectLogins(5)
}

func TestTheTurnOfADeadWatcherIsTakenOver(t *testing.T) {
	var seen turn
	now := time.Now()
	if seen.isFree("cp-1", "cp-2", now) || seen.isFree("cp-1", "cp-2", now.Add(39*time.Second)) {
		t.Error("it does not wait")
	}
	if !seen.isFree("cp-1", "cp-2", now.Add(41*time.Second)) {
		t.Error("it waits for ever")
	}
}
