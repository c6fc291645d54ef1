package backup

import (
	"crypto/sha256"
	"net"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

// standInEtcd sends blobs and then ends with an error. The tests with the build tag realbin use the real etcd.
type standInEtcd struct {
	etcdserverpb.UnimplementedMaintenanceServer
	blobs [][]byte
	end   error
}

func (s standInEtcd) Snapshot(_ *etcdserverpb.SnapshotRequest, stream etcdserverpb.Maintenance_SnapshotServer) error {
	for _, blob := range s.blobs {
		if err := stream.Send(&etcdserverpb.SnapshotResponse{Blob: blob}); err != nil {
			return err
		}
	}
	return s.end
}

func TestASnapshotCountsOnlyIfItIsWhole(t *testing.T) {
	page, damaged := []byte(strings.Repeat("database", 64)), []byte(strings.Repeat("datacase", 64))
	sum, sumOfNothing := sha256.Sum256(page), sha256.Sum256(nil)
	for says, etcd := range map[string]standInEtcd{
		"":                          {blobs: [][]byte{page, sum[:]}},
		"does not match its digest": {blobs: [][]byte{damaged, sum[:]}},
		"checksum not found":        {blobs: [][]byte{page}},
		"is empty":                  {blobs: [][]byte{sumOfNothing[:]}},
		"EOF":                       {},
		"the disk failed":           {blobs: [][]byte{page, sum[:]}, end: status.Error(codes.Internal, "the disk failed")},
		"PermissionDenied":          {end: status.Error(codes.PermissionDenied, "no")},
		"no leader":                 {end: status.Error(codes.Unavailable, "no leader")},
	} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		server := grpc.NewServer()
		etcdserverpb.RegisterMaintenanceServer(server, etcd)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		h, with := oldNode(t), request()
		with.Etcd = &Etcd{URL: "http://" + listener.Addr().String()}

		b, err := Take(t.Context(), h, with)
		saved := hosttest.Files(t, h, host.BackupDir)
		switch {
		case says == "" && (err != nil || saved[b.Snapshot()] != string(slices.Concat(page, sum[:]))):
			t.Errorf("got %v and the snapshot %q", err, saved[b.Snapshot()])
		case says != "" && (err == nil || !strings.Contains(err.Error(), says) || len(saved) > 0):
			t.Errorf("want %q and no files, got %v and %d", says, err, len(saved))
		}
	}
}
