package restore

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive/archivetest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/cri"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testport"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const (
	etcdPod = `{apiVersion: v1, kind: Pod, spec: {containers: [{image: "example.com/etcd:3.5.15-0",
  command: [etcd, --name=cp-1, "--initial-advertise-peer-urls=https://192.0.2.11:2380"]}]}}`
	liveData = "/var/lib/etcd/member/snap/db"
)

// standInRuntime has an image of etcd without etcdutl, whose restore copies the database. The lab's scenarios run the real tool.
type standInRuntime struct {
	t        *testing.T
	host     *host.Host
	stopped  []string
	restored []string
	pulled   []string
}

func (r *standInRuntime) Pull(_ context.Context, image string) error {
	r.pulled = append(r.pulled, image)
	return nil
}

func (r *standInRuntime) RemovePod(_ context.Context, _, name string, _ time.Duration) error {
	r.stopped = append(r.stopped, name)
	return nil
}

func (r *standInRuntime) Run(_ context.Context, task cri.Task) (string, error) {
	if task.Command[0] != "etcdctl" {
		return "", cri.ErrNoProgram
	}
	database, err := r.host.ReadFile(task.Command[3])
	if task.Command[2] == "restore" && err == nil {
		r.restored = task.Command
		hosttest.Write(r.t, r.host, map[string]string{
			strings.TrimPrefix(task.Command[4], "--data-dir=") + "/member/snap/db": "restored from " + string(database),
		})
	}
	return `{"revision": 7}`, err
}

// runningControlPlane is about to be restored from an archive, or from its own data.
func runningControlPlane(t *testing.T, survives bool) (*Node, *standInRuntime) {
	usual := etcdPorts
	etcdPorts = []uint16{testport.Reserve(t).Port()}
	t.Cleanup(func() { etcdPorts = usual })

	from := archivetest.New(t)
	file := archivetest.Bytes(t, from)
	read, err := archive.Read(bytes.NewReader(file), io.Discard)
	must(t, err)
	h, machine := hosttest.New(t, map[string]string{
		host.EtcdManifest: etcdPod, host.APIServerManifest: "", host.ManifestsDir + "/own.yaml": "the owner's", liveData: "live data",
		host.CAKey: "live ca.key", archive.PKIDir + "/apiserver.key": "live leaf", archive.PKIDir + "/oidc.crt": "the owner's",
		host.AdminKubeconfig: "", wellknown.EncryptionConfig: "a later key", IncomingFile: string(file),
		staticpod.JournalPath(): "a change", kubeletPKI + "/kubelet-client-current.pem": "client", kubeletPKI + "/kubelet.crt": "self-signed",
		kubeletPKI + "/kubelet-server-current.pem": "approved",
	})
	machine.Programs["systemctl"] = func([]string) (string, error) { return "", nil }
	machine.Programs["kubeadm"] = func(args []string) (string, error) {
		if args[0] == "config" {
			return "example.com/etcd:1\nexample.com/pause:2\n", nil
		}
		hosttest.Write(t, h, map[string]string{host.EtcdManifest: etcdPod})
		return "", nil
	}
	runtime := &standInRuntime{t: t, host: h}
	n := &Node{Runtime: runtime, Local: &node.Local{
		Host: h, Cluster: &bootstrap.Cluster{}, Files: map[string][]byte{"init.yaml": []byte("kind: InitConfiguration\n")},
		Node: bootstrap.Node{Name: "cp-1", IPs: []netip.Addr{netip.MustParseAddr("127.0.0.1")}, Pool: &bootstrap.Pool{Role: "control-plane"}},
	}}
	n.Attempt = Attempt{ID: "attempt", First: "cp-1", Source: Source{SnapshotSHA256: read.SnapshotSHA256}}
	if survives {
		n.Source = Source{Survivor: "cp-1"}
	}
	n.Keys = SharedKeys(from.Keys, from.Origin)
	return n, runtime
}

func (n *Node) takeAll(ctx context.Context, steps ...Step) error {
	for _, n.Step = range steps {
		if err := n.Take(ctx); err != nil {
			return err
		}
	}
	return nil
}

func TestARestoreThatIsCutOffAnywhereEndsTheSameAndLosesNothing(t *testing.T) {
	for survives, data := range map[bool]string{false: archivetest.Snapshot, true: "live data"} {
		cutOff := errors.New("cut off")
		for cut := 1; ; cut++ {
			n, runtime := runningControlPlane(t, survives)
			incoming, changes := hosttest.Files(t, n.Host, workDir), 0
			n.Host.Gate.Before = func(string) error {
				changes++
				if changes >= cut {
					return cutOff
				}
				return nil
			}
			first := n.takeAll(t.Context(), Begin, Stop, Seed)
			n.Host.Gate.Before = nil
			if journal, _ := n.journal(); journal.Stage == "" {
				hosttest.Write(t, n.Host, incoming) // as the workstation does
			}
			must(t, n.takeAll(t.Context(), Begin, Stop, Seed))

			journal, err := n.journal()
			must(t, err)
			files := hosttest.Files(t, n.Host, "/")
			for name, want := range map[string]string{
				liveData: "restored from " + data, journal.Kept + "/etcd-member/snap/db": "live data",
				host.CAKey: "archived ca.key", journal.Kept + "/files" + host.CAKey: "live ca.key",
				wellknown.EncryptionConfig: "", journal.Kept + "/files" + wellknown.EncryptionConfig: "a later key",
				archive.PKIDir + "/apiserver.key": "", host.EtcdManifest: "",
				archive.PKIDir + "/oidc.crt": "the owner's", host.ManifestsDir + "/own.yaml": "the owner's",
				staticpod.JournalPath(): "", kubeletPKI + "/kubelet-client-current.pem": "", kubeletPKI + "/kubelet.crt": "",
				kubeletPKI + "/kubelet-server-current.pem": "approved",
			} {
				if files[name] != want {
					t.Fatalf("cut off at change %d (%v): %s holds %q, want %q", cut, first, name, files[name], want)
				}
			}
			if runtime.stopped[len(runtime.stopped)-1] != "etcd-cp-1" || !slices.Contains(runtime.restored, "--mark-compacted") {
				t.Fatalf("it has stopped %q, and run %q", runtime.stopped, runtime.restored)
			}
			if first == nil {
				break
			} else if !errors.Is(first, cutOff) {
				t.Fatal(first)
			}
		}
	}
}

func TestAResumedRestoreDoesNotStopTheNewControlPlaneAndAnotherOneDoes(t *testing.T) {
	n, runtime := runningControlPlane(t, true)
	must(t, n.takeAll(t.Context(), Begin, Stop, Seed))
	hosttest.Write(t, n.Host, map[string]string{host.EtcdManifest: etcdPod, liveData: "written since"})
	before := hosttest.Files(t, n.Host, "/")
	runtime.stopped = nil
	must(t, n.takeAll(t.Context(), Begin, Stop, Seed))
	if diff := cmp.Diff(before, hosttest.Files(t, n.Host, "/")); diff != "" || len(runtime.stopped) > 0 {
		t.Errorf("it has stopped %q; (-before +after):\n%s", runtime.stopped, diff)
	}
	if err := CheckFinished(n.Host, "cp-1"); err == nil {
		t.Error("it passes for finished")
	}

	n.ID = "another attempt"
	must(t, n.takeAll(t.Context(), Begin, Stop, Seed, Close, Finish))
	if data, _ := n.Host.ReadFile(liveData); string(data) != "restored from written since" {
		t.Errorf("etcd has %q", data)
	}
	must(t, CheckFinished(n.Host, "cp-1"))
}

func TestAnArchiveThatArrivesDamagedBeginsNothing(t *testing.T) {
	n, _ := runningControlPlane(t, false)
	must(t, n.Host.Remove(staticpod.JournalPath()))
	whole, err := n.Host.ReadFile(IncomingFile)
	must(t, err)
	hosttest.Write(t, n.Host, map[string]string{IncomingFile: string(whole[:len(whole)-1])})
	if err := n.takeAll(t.Context(), Begin); err == nil || len(hosttest.Files(t, n.Host, host.StateDir)) > 0 {
		t.Errorf("got %v, and the state %q", err, hosttest.Files(t, n.Host, host.StateDir))
	}
}

func TestDataIsNotMovedFromUnderAnEtcdThatStillAnswers(t *testing.T) {
	n, _ := runningControlPlane(t, false)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	etcdPorts = []uint16{netip.MustParseAddrPort(listener.Addr().String()).Port()}
	if _, refused := errors.AsType[*bootstrap.Refusal](n.takeAll(t.Context(), Begin, Stop)); !refused || !n.Host.Exists(liveData) {
		t.Errorf("refused is %t, or the data has gone", refused)
	}
}

func TestASecondRestoreGoesBeyondTheRevisionsOfTheFirst(t *testing.T) {
	first := time.Unix(1_800_000_000, 0)
	for _, c := range []struct {
		revision int64
		now      time.Time
		want     int64
	}{
		{5000, first, 18_000_000_000_000},
		{5000, first.Add(time.Minute), 18_000_000_600_000},
		{18_000_000_000_123, first.Add(time.Hour), 18_000_036_000_000},
		{18_000_000_000_123, time.Unix(0, 0), 18_001_000_000_123},
	} {
		if got := c.revision + revisionBump(c.revision, c.now); got != c.want {
			t.Errorf("%d at %s becomes %d, want %d", c.revision, c.now, got, c.want)
		}
	}
}

func TestTheImagesArePulledWithoutAnyOtherChange(t *testing.T) {
	n, runtime := runningControlPlane(t, true)
	before := hosttest.Files(t, n.Host, "/")
	must(t, n.takeAll(t.Context(), Pull))
	diff := cmp.Diff(before, hosttest.Files(t, n.Host, "/")) + cmp.Diff([]string{"example.com/etcd:1", "example.com/pause:2"}, runtime.pulled)
	if diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestARestoreThatHasOnlyBegunBlocksNothingUnlessAnEarlierOneDid(t *testing.T) {
	n, _ := runningControlPlane(t, true)
	for _, n.ID = range []string{"abandoned", "attempt"} {
		must(t, n.takeAll(t.Context(), Begin))
		must(t, CheckFinished(n.Host, "cp-1"))
	}
	must(t, n.takeAll(t.Context(), Stop))
	for _, n.ID = range []string{"second", "third"} {
		must(t, n.takeAll(t.Context(), Begin))
		if CheckFinished(n.Host, "cp-1") == nil {
			t.Errorf("after the %s has begun, a stopped control plane passes for finished", n.ID)
		}
	}
}
