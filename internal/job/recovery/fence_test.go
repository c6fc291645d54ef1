package recovery

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/watchers"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/watchconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

const (
	fenceUser, fencePassword = "fence@vsphere.local", "Fence-Pass-1"
	hungVM, liveUUID         = "/dc1/vm/w-1", "42010006-0405-0607-0809-0a0b0c0d0e0f"
	poweredOffOnce           = "PowerOffVM_Task by " + fenceUser
)

// hungSite has fencing on, and two nodes. w-1 is silent and holds a volume, while its VM runs.
type hungSite struct {
	*site
	// driven makes its passes when the test says so, at the time of clock.
	driven *Service
	clock  time.Time
}

func newHungSite(t *testing.T, denied map[string][]string) *hungSite {
	s := &hungSite{clock: time.Now(), site: &site{T: t, sim: vcsim.Run(t, vcsim.Config{
		VMs:      []vcsim.VM{{Path: hungVM, UUID: deadUUID, Disks: []string{"disk-1"}}, {Path: "/dc1/vm/cp-1", UUID: liveUUID}},
		Accounts: []vcsim.Account{{User: vcsim.User, Password: vcsim.Password}, {User: fenceUser, Password: fencePassword, Denied: denied}},
	})}}
	s.api = apistandin.Start(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: vsphere-nodes, namespace: kubeadm-vsphere}}",
		"{apiVersion: v1, kind: PersistentVolume, metadata: {name: pv-db}, spec: {csi: {driver: csi.vsphere.vmware.com, volumeHandle: disk-1}}}",
		"{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: csi-1}, "+
			"spec: {attacher: csi.vsphere.vmware.com, nodeName: w-1, source: {persistentVolumeName: pv-db}}}")
	var err error
	s.client, err = kube.ForConfig(s.api.Config)
	s.must(err)
	s.putNode("w-1", deadUUID, "Unknown")
	s.putNode("cp-1", liveUUID, "True")
	s.renew("w-1", time.Now().Add(-time.Hour))
	s.setFencing(true)
	s.storePassword(vcsim.Password)
	s.storeFencing(fenceUser, fencePassword)
	return s
}

func (s *hungSite) putNode(name, uuid, ready string) {
	s.api.Put(s, fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s}, spec: {providerID: 'vsphere://%s'}, "+
		"status: {nodeInfo: {systemUUID: %[2]s}, conditions: [{type: Ready, status: '%s'}]}}", name, uuid, ready))
}

func (s *hungSite) renew(name string, at time.Time) {
	s.api.Put(s, fmt.Sprintf("{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: %s, namespace: kube-node-lease}, "+
		"spec: {renewTime: '%s'}}", name, at.UTC().Format(metav1.RFC3339Micro)))
}

func (s *hungSite) setFencing(on bool) {
	server := s.sim.VCenter()
	config, err := watchconfig.Encode([]watchconfig.VCenter{
		{Server: server.Server, Port: server.Port, Thumbprint: s.sim.Thumbprint(), Fencing: on},
	})
	s.must(err)
	const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: recover-watch, namespace: kubeadm-vsphere}, data: {config.json: %q}}"
	s.api.Put(s, fmt.Sprintf(configMap, config))
}

func (s *hungSite) storeFencing(user, password string) {
	data := watchconfig.EncodeFencing(map[string]bootstrap.Account{s.sim.VCenter().Server: {User: user, Password: bootstrap.Secret(password)}})
	s.api.Put(s, "{apiVersion: v1, kind: Secret, metadata: {name: vsphere-fencing, namespace: kubeadm-vsphere-fencing}, "+
		"data: {logins.json: "+base64.StdEncoding.EncodeToString(data["logins.json"])+"}}")
}

func (s *hungSite) fencingService(machine string) *Service {
	service := s.service(machine)
	service.Watcher.AllowOne = true
	service.FencingAccess = func(ctx context.Context) ([]vcenter.Access, error) { return FencingFromCluster(ctx, s.client) }
	return service
}

// watch makes a step and a pass now, and then every 30 seconds of the test's clock.
func (s *hungSite) watch(period time.Duration) {
	s.Helper()
	if s.driven == nil {
		session, err := vcenter.Connect(s.Context(), s.sim.VCenter(), nil, s.sim.Account())
		s.must(err)
		s.Cleanup(session.Close)
		s.driven = s.fencingService("cp-1")
		s.driven.running, s.driven.Watcher.Finder = &runningWatcher{}, vcenter.Sessions{session}
		s.driven.Watcher.now, s.driven.Watcher.fencing.logins.interval = func() time.Time { return s.clock }, time.Hour
	}
	for end := s.clock.Add(period); ; s.clock = s.clock.Add(30 * time.Second) {
		s.renew("cp-1", s.clock)
		s.driven.proveFencing(s.Context())
		s.driven.report(s.Context(), nil)
		s.must(s.driven.Watcher.pass(s.Context(), s.clock))
		if !s.clock.Before(end) {
			return
		}
	}
}

func (s *hungSite) expectWrites(want string) {
	s.Helper()
	var writes []string
	for _, write := range s.sim.Writes() {
		writes = append(writes, write.Method+" by "+write.User)
	}
	if got := strings.Join(writes, ", "); got != want {
		s.Fatalf("vCenter has seen the writes %q, want %q; the last Event is %s", got, want, s.driven.Watcher.nodes["w-1"].lastEvent)
	}
}

func (s *hungSite) expectFencingCheck(reason string) {
	s.Helper()
	s.expectOf(watchers.CheckFencing, kube.Nodes, reason)
}

func TestAHungNodeIsPoweredOffAfterFiveMinutesAndRecovered(t *testing.T) {
	s := newHungSite(t, nil)
	s.watch(4*time.Minute + 30*time.Second)
	s.expectWrites("")
	s.watch(2 * time.Minute)
	s.expectWrites(poweredOffOnce)
	s.expectMetrics(s.driven, "can_fence 1", `events_total{reason="FencingPending"} 1`, `events_total{reason="Fenced"} 1`,
		`events_total{reason="Recovering"} 1`)
	if status, err := watchers.Read(t.Context(), s.client); err != nil || fmt.Sprint(status.FencedLately(s.clock)) != "[w-1]" {
		t.Errorf("the status is %+v, %v", status, err)
	}
}

func TestWithoutFencingTheWatcherWritesNothingToVCenter(t *testing.T) {
	s := newHungSite(t, nil)
	s.setFencing(false) // the login is still there
	s.watch(10 * time.Minute)
	s.expectWrites("")
	s.expectLogins(1)
	s.expectMetrics(s.driven, "can_fence 0", `events_total{reason="RecoveryRefused"} 1`)
}

func TestABreakBeginsTheFiveMinutesAgain(t *testing.T) {
	for name, interrupt := range map[string]func(*hungSite){
		"the API server is away": func(s *hungSite) {
			s.api.Intercept(func(*http.Request) error { return apierrors.NewServiceUnavailable("etcd is away") })
			if s.driven.Watcher.pass(s.Context(), s.clock) == nil {
				s.Fatal("the pass has worked")
			}
			s.api.Intercept(nil)
		},
		"somebody restarts the VM": func(s *hungSite) {
			s.driven.Watcher.Grace = time.Hour
			s.must(s.sim.PowerOff(hungVM))
			s.watch(0)
			s.must(s.sim.PowerOn(hungVM))
		},
		"many nodes are down": func(s *hungSite) {
			s.putNode("w-2", "none", "Unknown")
			s.watch(0)
			s.must(s.client.CoreV1().Nodes().Delete(s.Context(), "w-2", metav1.DeleteOptions{}))
		},
		"fencing is off": func(s *hungSite) {
			s.setFencing(false)
			s.watch(0)
			s.setFencing(true)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newHungSite(t, nil)
			s.watch(4 * time.Minute)
			interrupt(s)
			s.watch(4*time.Minute + 30*time.Second)
			s.expectWrites("")
			s.watch(30 * time.Second)
			s.expectWrites(poweredOffOnce)
		})
	}
}

// decided is the write by which a watcher notes that it is about to fence.
const decided = "recover-status"

// fenceWith makes the pass that ends the five minutes, and calls event right before the write that names step.
func (s *hungSite) fenceWith(step string, event func()) error {
	s.watch(4*time.Minute + 30*time.Second)
	s.clock = s.clock.Add(30 * time.Second)
	gate := s.driven.Watcher.Gate
	defer func() { gate.Before = nil }()
	gate.Before = func(what string) error {
		if strings.Contains(what, step) {
			event()
		}
		return nil
	}
	return s.driven.Watcher.pass(s.Context(), s.clock)
}

func (s *hungSite) expectLastEvent(text string) {
	s.Helper()
	if event := s.driven.Watcher.nodes["w-1"].lastEvent; !strings.Contains(event, text) {
		s.Errorf("the last Event is %q, want %q", event, text)
	}
}

func TestAHeartbeatAtTheLastMomentSavesTheVM(t *testing.T) {
	s := newHungSite(t, nil)
	s.must(s.fenceWith(decided, func() { s.renew("w-1", time.Now().Add(-time.Minute)) }))
	s.expectWrites("")
	s.expectLastEvent("at the last moment")
}

func TestNoPowerOffIsSentOnOldEvidence(t *testing.T) {
	s := newHungSite(t, nil)
	s.must(s.fenceWith("power off", func() { s.clock = s.clock.Add(16 * time.Second) }))
	s.expectWrites("")
	s.expectLastEvent("the evidence has become older than 15s")
}

func TestARejectionOfTheReaderIsNotTakenForTheFencingLogin(t *testing.T) {
	s := newHungSite(t, nil)
	err := s.fenceWith(decided, func() {
		s.sim.SetPassword(vcsim.User, "second")
		s.sim.ExpireSessions()
	})
	if !vcenter.IsRejected(err) {
		t.Errorf("the pass ends with %v, which does not stop the watcher", err)
	}
	s.expectWrites("")
	s.driven.report(t.Context(), nil)
	if status, err := watchers.Read(t.Context(), s.client); err != nil || len(status.Rejected) > 0 {
		t.Errorf("the fencing login is barred: %+v, %v", status, err)
	}
}

func TestADryRunPowersNothingOff(t *testing.T) {
	s := newHungSite(t, nil)
	s.watch(0)
	s.driven.Watcher.Gate.DryRun = true
	s.watch(5 * time.Minute)
	s.expectWrites("")
	s.expectLastEvent("would have been powered off")
}

func TestNothingIsFencedWhileOneOfTheAPIServersIsNotReady(t *testing.T) {
	s := newHungSite(t, nil)
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: kube-apiserver-%s, namespace: kube-system, " +
		"labels: {tier: control-plane, component: kube-apiserver}}, spec: {nodeName: %[1]s}, status: {conditions: [{type: Ready, status: '%s'}]}}"
	s.api.Put(t, fmt.Sprintf(pod, "cp-1", "True"), fmt.Sprintf(pod, "cp-2", "False"))
	s.watch(5 * time.Minute)
	s.expectWrites("")
	s.expectLastEvent("the API server on cp-2 is not Ready")
}

func TestTheWatcherFreesNoVolumeWhileAnotherKubeletReportsFromTheVM(t *testing.T) {
	s := newHungSite(t, nil)
	s.must(s.sim.PowerOff(hungVM))
	s.putNode("w-2", deadUUID, "True")
	s.watch(time.Minute)
	s.expectLastEvent("runs the kubelet of Node w-2")
	if writes := fmt.Sprint(s.api.Writes()); strings.Contains(writes, "/nodes/w-1") {
		t.Errorf("the writes are %s", writes)
	}
}

func TestAWatcherThatMayNotReadTheLockDoesNotSayThatItCanFence(t *testing.T) {
	s := newHungSite(t, nil)
	s.api.Intercept(func(r *http.Request) error {
		if strings.Contains(r.URL.Path, "/namespaces/kube-system/leases/") {
			return apierrors.NewForbidden(schema.GroupResource{Resource: "leases"}, "", errors.New("no binding"))
		}
		return nil
	})
	s.watch(0)
	s.expectMetrics(s.driven, "can_fence 0")
	s.expectFencingCheck("may not read the cluster's lock")
}

func TestALoginThatIsRejectedAtThePowerOffIsNotTriedAgain(t *testing.T) {
	s := newHungSite(t, nil)
	s.watch(time.Minute)
	s.sim.SetPassword(fenceUser, "second")
	s.sim.ResetUsage()
	s.watch(10 * time.Minute)
	s.expectWrites("")
	s.expectLogins(1)
	s.expectFencingCheck("rejected the login of " + fenceUser)
}

func TestARejectedFencingLoginIsTriedOnceAndRecoveryGoesOn(t *testing.T) {
	s := newHungSite(t, nil)
	s.storeFencing(fenceUser, "wrong")
	s.must(s.sim.PowerOff(hungVM))
	hostname, _ := os.Hostname() // under which it holds the Lease
	leader := s.fencingService(hostname)
	s.start(leader)
	s.expectFencingCheck("rejected the login of " + fenceUser)
	s.expectMetrics(leader, "can_act 1", "leader 1", "can_fence 0", "login_rejected 0", `events_total{reason="Recovering"} 1`)
	s.start(s.fencingService("cp-2"))
	s.expectLogins(3) // each reads, and one has tried to fence

	s.storeFencing(fenceUser, fencePassword)
	s.expectFencingCheck("")
	s.expectLogins(5)
}

func TestAWatcherSaysWhyItCannotFence(t *testing.T) {
	s := newHungSite(t, map[string][]string{"/dc1/vm/cp-1": {"VirtualMachine.Interact.PowerOff"}})
	hostname, _ := os.Hostname()
	s.start(s.fencingService(hostname))
	s.expectFencingCheck("may not power off /dc1/vm/cp-1")
	s.storeFencing(strings.ToUpper(vcsim.User), vcsim.Password)
	s.expectFencingCheck("is the one that it reads with")
	s.must(s.client.CoreV1().Secrets("kubeadm-vsphere-fencing").Delete(t.Context(), "vsphere-fencing", metav1.DeleteOptions{}))
	s.expectFencingCheck("has no fencing login")
	s.expectCheck("")
}
