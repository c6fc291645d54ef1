package reset

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/etcd"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/jointoken"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testport"
)

const (
	uuid      = "42000000-0000-0000-0000-000000000007"
	mountInfo = "/proc/self/mountinfo"
	agent     = "kubeadm-vsphere-agent.service"
	token     = "9 1 0:4 / /var/lib/kubelet/pods/u/volumes/kubernetes.io~projected/token rw - tmpfs tmpfs rw\n"
)

// staying is what no reset may touch.
var staying = map[string]string{
	"/sys/class/dmi/id/product_uuid": uuid, mountInfo: "8 1 8:2 / /var/lib/kubelet rw shared:1 - xfs /dev/sdb rw\n" + token,
	host.StateDir + "/written.json": "{}", host.BackupDir + "/1/backup.json": "{}", "/etc/cni/net.d/10-own.conflist": "{}",
	"/data/etcd/notes": "", "/var/lib/etcd/member/snap/db": "another etcd's", "/var/lib/cni/networks/podman/lock": "",
}

// site is a stand-in for the machine n-1, which has joined a stand-in for an API server that has no Node of it.
type site struct {
	*testing.T
	host    *host.Host
	machine *hosttest.Machine
	server  *apistandin.Server
	// request is the start of each run.
	request Reset
}

func newSite(t *testing.T) *site {
	s := &site{T: t, server: apistandin.Start(t, "{apiVersion: v1, kind: Node, metadata: {name: cp-1}}")}
	s.host, s.machine = hosttest.New(t, staying)
	s.request = Reset{Host: s.host, Units: []string{agent}}
	s.write(map[string]string{
		host.CACertificate: string(s.server.Config.CAData), host.PoolDropIn: "", host.StateDir + "/files.json": "{}",
		host.KubeletDir + "/pods/u/etc-hosts": "", "/etc/cni/net.d/10-flannel.conflist": "{}", "/run/flannel/subnet.env": "",
		"/etc/systemd/system/" + agent: "",
	})
	hosttest.Join(t, s.host, "n-1", strings.TrimPrefix(s.server.URL, "https://"), "vsphere://"+uuid)
	s.machine.NICs = []host.Interface{{Name: "eth0"}, {Name: "cni0"}, {Name: "flannel.1"}, {Name: "docker0"}}
	enabled := true
	s.machine.Programs["systemctl"] = func(args []string) (string, error) {
		enabled = enabled && args[0] != "disable"
		if enabled {
			return "UnitFileState=enabled", nil
		}
		return "", nil
	}
	s.machine.Programs["ip"] = func(args []string) (string, error) {
		s.machine.NICs = slices.DeleteFunc(s.machine.NICs, func(nic host.Interface) bool { return nic.Name == args[len(args)-1] })
		return "", nil
	}
	s.machine.Programs["kubeadm"] = func([]string) (string, error) {
		s.remove(append([]string{host.KubeletDir}, kubeadmFiles...)...)
		return "", nil
	}
	return s
}

func (s *site) write(files map[string]string) { hosttest.Write(s.T, s.host, files) }

func (s *site) remove(names ...string) {
	for _, name := range names {
		s.must(os.RemoveAll(s.host.Root + name))
	}
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) becomeControlPlane() {
	s.write(map[string]string{
		host.EtcdManifest: "spec: {volumes: [{name: etcd-data, hostPath: {path: /data/etcd}}]}", "/data/etcd/member/snap/db": "", host.CAKey: "",
	})
}

// beCleared stands for a workstation that has looked into the cluster.
func (s *site) beCleared() {
	s.server.Put(s.T, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: cluster-info, namespace: kube-public},
  data: {kubeconfig: %q}}`, s.read(s.server.Kubeconfig)))
	client, err := kube.ForConfig(s.server.Config)
	s.must(err)
	s.request.RemovedFrom, err = jointoken.CAHashes(s.Context(), client)
	s.must(err)
	s.request.Endpoint = strings.TrimPrefix(s.server.URL, "https://")
}

func (s *site) read(local string) []byte {
	text, err := os.ReadFile(local)
	s.must(err)
	return text
}

func (s *site) loseCluster() {
	hosttest.Join(s.T, s.host, "n-1", testport.Reserve(s).String(), "vsphere://"+uuid)
}

func (s *site) run() (*Reset, error) {
	r := s.request
	if err := r.Inspect(s.Context()); err != nil {
		return &r, err
	}
	return &r, r.Run(s.Context())
}

func (s *site) expectClean() {
	s.Helper()
	if diff := cmp.Diff(staying, hosttest.Files(s, s.host, "/")); diff != "" {
		s.Errorf("(-want +got):\n%s", diff)
	}
	if diff := cmp.Diff([]host.Interface{{Name: "eth0"}, {Name: "docker0"}}, s.machine.NICs, cmp.Comparer(func(a, b host.Interface) bool {
		return a.Name == b.Name
	})); diff != "" {
		s.Error(diff)
	}
}

func TestARemovedWorkerIsResetOnce(t *testing.T) {
	s := newSite(t)
	r, err := s.run()
	s.must(err)
	s.expectClean()
	var kept []string
	for _, k := range r.Kept {
		kept = append(kept, k.Path)
	}
	wantKept := []string{"/etc/cni/net.d/10-own.conflist", "/var/lib/kubeadm-vsphere/backups", "/var/lib/etcd/member"}
	if diff := cmp.Diff(wantKept, kept); diff != "" {
		t.Error(diff)
	}
	want := []string{
		"systemctl disable --now " + agent, "systemctl daemon-reload", "systemctl stop kubelet",
		"kubeadm reset --force --skip-phases=remove-etcd-member --kubeconfig=/dev/null", "ip link delete cni0", "ip link delete flannel.1",
	}
	r, err = s.run()
	if diff := cmp.Diff(want, s.machine.Ran()); diff != "" || err != nil || len(r.Steps) > 0 {
		t.Errorf("the second run has %v, %v; the commands (-want +got):\n%s", r.Steps, err, diff)
	}
}

func TestADryRunChangesNothing(t *testing.T) {
	s := newSite(t)
	before := hosttest.Files(t, s.host, "/")
	s.host.Gate.DryRun = true
	_, err := s.run()
	if err != nil || !s.host.Gate.Pending() || len(s.machine.Ran()) > 0 || !maps.Equal(before, hosttest.Files(t, s.host, "/")) {
		t.Errorf("it gives %v, and ran %q", err, s.machine.Ran())
	}
}

func TestAResetThatIsCutOffAtAnyStepIsFinished(t *testing.T) {
	for allowed := 0; ; allowed++ {
		s := newSite(t)
		s.becomeControlPlane()
		s.beCleared()
		left := allowed
		s.host.Gate.Before = func(string) error {
			left--
			if left < 0 {
				return errors.New("killed")
			}
			return nil
		}
		_, cutOff := s.run()
		s.host.Gate.Before = nil
		_, err := s.run()
		s.must(err)
		s.expectClean()
		if cutOff == nil {
			if allowed < 12 {
				t.Errorf("it took only %d steps", allowed)
			}
			return
		}
	}
}

func TestWhatStopsAReset(t *testing.T) {
	mounted := func(line string) func(*site) {
		return func(s *site) { s.write(map[string]string{mountInfo: token + line + "\n"}) }
	}
	const pod = "/var/lib/kubelet/pods/u"
	for name, c := range map[string]struct {
		stage       func(*site)
		check, says string
	}{
		"its Node exists": {func(s *site) {
			s.server.Put(s.T, "{apiVersion: v1, kind: Node, metadata: {name: n-1}}")
		}, "reset-unsafe", "kubeadm-vsphere remove n-1"},
		"it is a Node of another name": {func(s *site) {
			s.server.Put(s.T, "{apiVersion: v1, kind: Node, metadata: {name: old}, spec: {providerID: 'vsphere://"+uuid+"'}}")
		}, "reset-unsafe", "as Node old"},
		"the cluster is away":      {(*site).loseCluster, "reset-unsafe", "could not be asked"},
		"its credentials are gone": {func(s *site) { s.remove(host.KubeletKubeconfig) }, "reset-unsafe", "no kubeconfig left"},
		"etcd cannot be asked":     {(*site).becomeControlPlane, "reset-unsafe", "ask etcd for its members"},
		"another endpoint":         {func(s *site) { s.request.Endpoint = "api.example:6443" }, "wrong-cluster", "not that at api.example:6443"},
		"another CA": {func(s *site) {
			s.beCleared()
			s.request.RemovedFrom = []string{"sha256:00"}
		}, "wrong-cluster", "another CA"},
		"an init that nobody abandons": {func(s *site) { s.request.UnfinishedInit = true }, "reset-unsafe", "pass --abandon-init"},
		"an init with other Nodes": {func(s *site) {
			s.request.UnfinishedInit, s.request.AbandonInit = true, true
		}, "reset-unsafe", "has the Nodes cp-1"},
		"abandoning what is no init": {func(s *site) {
			s.loseCluster()
			s.request.AbandonInit = true
		}, "reset-unsafe", "could not be asked"},
		"a journal from before a new join": {func(s *site) {
			s.must(journalFile.Write(s.host, journal{Node: "n-1"}))
			s.must(os.Chtimes(s.host.Root+journalFile.Path(), time.Time{}, time.Now().Add(-time.Hour)))
			s.remove(host.KubeletKubeconfig)
		}, "reset-unsafe", "no kubeconfig left"},
		"a volume": {
			mounted("7 1 8:16 / " + pod + `/volumes/kubernetes.io~csi/my\040db rw - ext4 /dev/sdc rw`), "reset-unsafe", "csi/my db",
		},
		"a host's folder": {mounted("7 1 8:1 /srv/a " + pod + "/volume-subpaths/a/0 rw - ext4 /dev/sda1 rw"), "reset-unsafe", "subpaths/a/0"},
		"a raw device": {
			mounted("7 1 0:5 /sdc /var/lib/kubelet/plugins/kubernetes.io/csi/volumeDevices/a rw - tmpfs dev rw"), "reset-unsafe", "volumeDevices",
		},
		"a volume elsewhere": {
			mounted("7 1 0:9 / /big/pods/u/volumes/kubernetes.io~nfs/a rw - nfs4 a:/ rw"), "reset-unsafe", "/big/pods",
		},
		"a mount among our files":    {mounted("7 1 0:9 / /etc/kubernetes/vsphere rw - nfs4 a:/ rw"), "reset-unsafe", "/etc/kubernetes/vsphere"},
		"mounts that cannot be read": {func(s *site) { s.remove(mountInfo) }, "reset-unsafe", "cannot be read"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			c.stage(s)
			before := hosttest.Files(t, s.host, "/")
			_, err := s.run()
			refusal, refused := errors.AsType[*bootstrap.Refusal](err)
			if !refused || refusal.Findings[0].Check != c.check || !strings.Contains(fmt.Sprint(refusal.Findings), c.says) {
				t.Errorf("got %v, want %s saying %q", err, c.check, c.says)
			}
			if len(s.machine.Ran()) > 0 || !maps.Equal(before, hosttest.Files(t, s.host, "/")) {
				t.Errorf("it has changed the machine, and ran %q", s.machine.Ran())
			}
		})
	}
}

func TestWhatNeedsNoCluster(t *testing.T) {
	t.Run("a join that was cut off before the kubelet had a certificate", func(t *testing.T) {
		s := newSite(t)
		s.remove(host.KubeletKubeconfig, host.KubeletDir+"/pods")
		_, err := s.run()
		s.must(err)
		s.expectClean()
	})
	t.Run("an init that is abandoned", func(t *testing.T) {
		s := newSite(t)
		s.becomeControlPlane()
		s.loseCluster()
		s.request.UnfinishedInit, s.request.AbandonInit, s.request.Endpoint = true, true, "corrected.example:6443"
		r, err := s.run()
		if err != nil || !r.Abandons {
			t.Fatalf("got %v, and nobody has to vouch: %t", err, !r.Abandons)
		}
		s.expectClean()
	})
}

func TestASubPathOfAConfigMapIsNoVolume(t *testing.T) {
	s := newSite(t)
	s.write(map[string]string{mountInfo: "7 1 8:1 /var/lib/kubelet/pods/u/volumes/kubernetes.io~configmap/a/file " +
		"/var/lib/kubelet/pods/u/volume-subpaths/a/0 rw - ext4 /dev/sda1 rw\n"})
	_, err := s.run()
	s.must(err)
}

func TestEtcdKeepsItsDataWhileKubeadmCannotStopIt(t *testing.T) {
	s := newSite(t)
	s.becomeControlPlane()
	s.beCleared()
	works := s.machine.Programs["kubeadm"]
	s.machine.Programs["kubeadm"] = func(args []string) (string, error) {
		_, err := works(args)
		return "W1231 cleanupnode.go:105] [reset] Failed to remove containers: no runtime\n", err
	}
	if _, err := s.run(); err == nil || !strings.Contains(err.Error(), "remove containers") || !s.host.Exists("/data/etcd/member") {
		t.Fatalf("got %v", err)
	}
	s.machine.Programs["kubeadm"] = works
	_, err := s.run()
	s.must(err)
	s.expectClean()
}

func TestAVolumeThatIsMountedMeanwhileStopsKubeadm(t *testing.T) {
	s := newSite(t)
	r := s.request
	s.must(r.Inspect(t.Context()))
	s.write(map[string]string{mountInfo: "7 1 8:16 / /var/lib/kubelet/pods/u/volumes/kubernetes.io~csi/a rw - ext4 /dev/sdc rw\n"})
	if err := r.Run(t.Context()); err == nil || !s.host.Exists(host.KubeletKubeconfig) {
		t.Errorf("got %v after %q", err, s.machine.Ran())
	}
}

func TestTheVirtualIPIsGivenUp(t *testing.T) {
	s := newSite(t)
	s.write(map[string]string{host.KubeVIPManifest: "spec: {containers: [{env: [{name: address, value: 192.0.2.100}]}]}"})
	s.machine.NICs[0].Addresses = []netip.Prefix{netip.MustParsePrefix("192.0.2.11/24"), netip.MustParsePrefix("192.0.2.100/32")}
	_, err := s.run()
	if err != nil || !slices.Contains(s.machine.Ran(), "ip address delete 192.0.2.100/32 dev eth0") {
		t.Errorf("got %v after %q", err, s.machine.Ran())
	}
}

func TestAMemberOfEtcdIsFoundByNameOrAddress(t *testing.T) {
	subject := Subject{Name: "cp-2", IPs: []netip.Addr{netip.MustParseAddr("192.0.2.12")}}
	other := etcd.Member{ID: 1, Name: "cp-1", PeerURLs: []string{"https://192.0.2.11:2380"}}
	if err := checkNoMember([]etcd.Member{other}, subject); err != nil {
		t.Error(err)
	}
	for says, member := range map[string]etcd.Member{
		"kubeadm-vsphere remove cp-2": {ID: 2, Name: "cp-2"},
		"etcdctl member remove ff":    {ID: 255, PeerURLs: []string{"https://192.0.2.12:2380"}},
	} {
		refusal, refused := errors.AsType[*bootstrap.Refusal](checkNoMember([]etcd.Member{other, member}, subject))
		if !refused || !strings.Contains(refusal.Findings[0].Fix, says) {
			t.Errorf("%+v gives %v, want a fix with %q", member, refusal, says)
		}
	}
}

func TestTheReleasedJournalIsRead(t *testing.T) {
	hosttest.ExpectKept(t, journalFile, "reset.json", `{"version": 1, "state": {"node": "cp-2", "kubeadm": true,
  "criSocket": "unix:///run/containerd/containerd.sock", "etcdData": "/var/lib/etcd/member", "virtualIP": "192.0.2.100"}}`)
}
