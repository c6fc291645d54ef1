package backups

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive/archivetest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// standInEtcd answers a read and a snapshot. The lab's scenarios use the real one.
type standInEtcd struct {
	etcdserverpb.UnimplementedMaintenanceServer
	etcdserverpb.UnimplementedKVServer
	noQuorum, damaged bool
	duringSnapshot    func()
}

func (s *standInEtcd) Range(context.Context, *etcdserverpb.RangeRequest) (*etcdserverpb.RangeResponse, error) {
	if s.noQuorum {
		return nil, rpctypes.ErrGRPCNotCapable
	}
	return &etcdserverpb.RangeResponse{}, nil
}

func (s *standInEtcd) Snapshot(_ *etcdserverpb.SnapshotRequest, stream etcdserverpb.Maintenance_SnapshotServer) error {
	s.duringSnapshot()
	page := make([]byte, 512)
	sum := sha256.Sum256(page)
	if s.damaged {
		page[0]++
	}
	return stream.Send(&etcdserverpb.SnapshotResponse{Blob: append(page, sum[:]...)})
}

const clusterYAML = `{apiVersion: kubeadm-vsphere.dev/v1alpha1, kind: Cluster, name: prod, kubernetesVersion: v1.34.3,
vcenters: [{server: vc.example.com, folders: [/dc1/vm/prod]}], controlPlane: {endpoint: 192.0.2.100},
pools: [{name: cp, role: control-plane, vms: ["cp-*"]}], %s}`

func subjectWith(t *testing.T, settings string) Subject {
	cluster, err := bootstrap.Parse("cluster.yaml", fmt.Appendf(nil, clusterYAML, settings))
	must(t, err)
	subject, err := NewSubject(&bootstrap.Plan{Cluster: cluster})
	must(t, err)
	subject.ProviderIDs["cp-1"] = "vsphere://42000000-0000-0000-0000-000000000001"
	return subject
}

// controlPlane has its encryption keys in a folder that the API server sees under another name.
func controlPlane(t *testing.T) (*host.Host, *standInEtcd) {
	etcd, server := &standInEtcd{duringSnapshot: func() {}}, grpc.NewServer()
	etcdserverpb.RegisterMaintenanceServer(server, etcd)
	etcdserverpb.RegisterKVServer(server, etcd)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	peer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `[{"id": 1, "name": "cp-1", "peerURLs": ["https://192.0.2.11:2380"]}]`)
	}))
	t.Cleanup(peer.Close)

	h, _ := hosttest.New(t, map[string]string{
		host.APIServerManifest: `{apiVersion: v1, kind: Pod, spec: {volumes: [{name: keys, hostPath: {path: /srv/keys}}],
  containers: [{image: "example.com/kube-apiserver:v1.34.1", volumeMounts: [{name: keys, mountPath: /keys}],
    command: [kube-apiserver, "--encryption-provider-config=/keys/config.yaml", "--service-cluster-ip-range=10.96.0.0/12",
      "--service-account-issuer=https://kubernetes.default.svc.prod.local",
      "--etcd-servers=http://` + listener.Addr().String() + `"]}]}}`,
		host.ManifestsDir + "/kube-controller-manager.yaml": `{apiVersion: v1, kind: Pod,
  spec: {containers: [{command: [kube-controller-manager, "--cluster-cidr=10.244.0.0/16"]}]}}`,
		host.EtcdManifest: `{apiVersion: v1, kind: Pod,
  spec: {containers: [{command: [etcd, "--initial-advertise-peer-urls=` + peer.URL + `"]}]}}`,
		host.CACertificate:                string(archivetest.Authority(t)),
		"/srv/keys/config.yaml":           "present key",
		wellknown.RetiredKeysDir + "/old": "retired key",
	})
	hosttest.Join(t, h, "cp-1", "192.0.2.100:6443", "")
	return h, etcd
}

func names(t *testing.T, h *host.Host, folder string) []string {
	var found []string
	for _, name := range slices.Sorted(maps.Keys(hosttest.Files(t, h, folder))) {
		found = append(found, path.Base(name))
	}
	return found
}

func TestAnArchiveHasTheKeysThatTheAPIServerReads(t *testing.T) {
	h, etcd := controlPlane(t)
	etcd.noQuorum = true
	made, err := Make(t.Context(), h, subjectWith(t, ""), "/a.tar.gz", nil)
	must(t, err)
	got, err := archive.File{Path: h.Root + "/a.tar.gz"}.Verify()
	must(t, err)
	want := archive.Origin{
		Cluster: "prod", Endpoint: "192.0.2.100:6443", Kubernetes: "v1.34.1", Node: "cp-1", Taken: made.Taken,
		EncryptionConfig: "/srv/keys/config.yaml",
		Network:          archive.Network{PodSubnet: "10.244.0.0/16", ServiceSubnet: "10.96.0.0/12", DNSDomain: "prod.local"},
		Members: []archive.Member{
			{Name: "cp-1", PeerURLs: []string{"https://192.0.2.11:2380"}, ProviderID: "vsphere://42000000-0000-0000-0000-000000000001"},
		},
	}
	keys := []string{host.CACertificate, "/srv/keys/config.yaml", wellknown.RetiredKeysDir + "/old"}
	if diff := cmp.Diff(want, got.Origin) + cmp.Diff(keys, slices.Sorted(maps.Keys(got.Keys))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	left := names(t, h, backup.SpoolDir)
	if made.NoQuorum == nil || len(left) > 0 || !strings.Contains(string(got.ClusterYAML), "name: prod") {
		t.Errorf("the quorum gives %v, the spool has %q, and cluster.yaml is %q", made.NoQuorum, left, got.ClusterYAML)
	}
}

func always() bool { return true }

// withEarlier has three archives of its own in the folder, after a lost cluster's, and before another node's and a stranger's file.
func withEarlier(t *testing.T) (_ *host.Host, _ *standInEtcd, earlier []string) {
	h, etcd := controlPlane(t)
	bundle, err := h.ReadFile(host.CACertificate)
	must(t, err)
	own := "prod_" + archive.Authorities(bundle)[0][len("sha256:"):][:8]
	earlier = []string{
		"prod_00000000_cp-1_20100101T000000Z.tar.gz",
		own + "_cp-1_20200101T000000Z.tar.gz", own + "_cp-1_20200102T000000Z.tar.gz.age", own + "_cp-1_29990101T000000Z.tar.gz",
		own + "_cp-2_20100101T000000Z.tar.gz", "readme.txt",
	}
	for _, name := range earlier {
		hosttest.Write(t, h, map[string]string{"/mnt/backups/" + name: ""})
	}
	return h, etcd, earlier
}

func TestNothingIsPrunedDuringARestore(t *testing.T) {
	h, _, earlier := withEarlier(t)
	subject := subjectWith(t, "backups: {every: 1h, keep: 1, directory: /mnt/backups}")
	_, _, err := MakeNext(t.Context(), h, subject, func() bool { return false })
	must(t, err)
	if left := names(t, h, "/mnt/backups"); len(left) != len(earlier)+1 {
		t.Errorf("the folder has %q", left)
	}
}

func TestTheTimerPrunesOnlyItsOwnAndNeverTheNewOne(t *testing.T) {
	h, _, earlier := withEarlier(t)
	hosttest.Write(t, h, map[string]string{"/mnt/backups/." + earlier[1] + ".123.partial": ""})
	made, pruned, err := MakeNext(t.Context(), h, subjectWith(t, "backups: {every: 1h, keep: 1, directory: /mnt/backups}"), always)
	must(t, err)
	want := []string{earlier[0], path.Base(made.Path), earlier[4], earlier[5]}
	if diff := cmp.Diff(want, names(t, h, "/mnt/backups")); diff != "" || len(pruned) != 3 {
		t.Errorf("it has pruned %q; (-want +got):\n%s", pruned, diff)
	}
}

func TestNothingIsPrunedWithoutAGoodNewArchive(t *testing.T) {
	for says, spoil := range map[string]func(*host.Host, *standInEtcd){
		"does not match its digest": func(_ *host.Host, etcd *standInEtcd) { etcd.damaged = true },
		"no quorum":                 func(_ *host.Host, etcd *standInEtcd) { etcd.noQuorum = true },
		"lacks the encryption keys": func(h *host.Host, _ *standInEtcd) { must(t, h.Remove("/srv/keys")) },
		"keys have changed": func(h *host.Host, etcd *standInEtcd) {
			etcd.duringSnapshot = func() { hosttest.Write(t, h, map[string]string{"/srv/keys/config.yaml": "next key"}) }
		},
	} {
		h, etcd, earlier := withEarlier(t)
		spoil(h, etcd)
		limit := time.Minute
		if etcd.noQuorum {
			limit = 2 * time.Second
		}
		ctx, cancel := context.WithTimeout(t.Context(), limit)
		_, _, err := MakeNext(ctx, h, subjectWith(t, "backups: {every: 1h, keep: 1, directory: /mnt/backups}"), always)
		cancel()
		if left := names(t, h, "/mnt/backups"); err == nil || !strings.Contains(err.Error(), says) || !slices.Equal(left, earlier) {
			t.Errorf("%s: got %v, and the folder has %q", says, err, left)
		}
	}
}

func TestTheTimerIsInstalledChangedAndRemoved(t *testing.T) {
	h, machine := hosttest.New(t, map[string]string{"/usr/local/bin/kubeadm-vsphere": ""})
	var state string
	machine.Programs["kubeadm-vsphere"] = func([]string) (string, error) { return "kubeadm-vsphere host backup", nil }
	machine.Programs["systemctl"] = func(args []string) (string, error) {
		switch args[0] {
		case "enable":
			state = "UnitFileState=enabled\nActiveState=active"
		case "stop", "disable":
			state = ""
		}
		return state, nil
	}
	for _, c := range []struct{ settings, pending, timer string }{
		{"backups: {every: 6h, keep: 3}", "back up every 6h to /var/lib/kubeadm-vsphere/backups/scheduled, and keep 3", "OnUnitActiveSec=21600"},
		{"backups: {every: 90m, keep: 3}", "back up every 90m", "OnUnitActiveSec=5400"},
		{"backups: {every: 90m, keep: 3}, openJoin: true", "copy of cluster.yaml", "OnUnitActiveSec=5400"},
		{"", "remove the backup timer", ""},
	} {
		timer := Timer{Host: h, Subject: subjectWith(t, c.settings)}
		if pending := timer.Pending(t.Context()); !strings.Contains(pending, c.pending) {
			t.Errorf("%s: pending is %q", c.settings, pending)
		}
		must(t, timer.Apply(t.Context()))
		text, _ := h.ReadFile(timerFile)
		if pending := timer.Pending(t.Context()); pending != "" || !strings.Contains(string(text), c.timer) {
			t.Errorf("%s: %q is still pending, and the timer is %q", c.settings, pending, text)
		}
	}
	unmounted := Timer{Host: h, Subject: subjectWith(t, "backups: {every: 6h, keep: 3, directory: /mnt/share}")}
	must(t, unmounted.Apply(t.Context()))
	if got := unmounted.Warnings("cp-1"); len(got) != 1 || got.Err() != nil || h.Exists("/mnt/share") || !h.Exists(timerFile) {
		t.Errorf("without its folder, got %+v", got)
	}
}
