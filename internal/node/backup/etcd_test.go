package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

// frame is a SnapshotResponse with remaining_bytes and a short blob.
func frame(blob []byte) []byte {
	return append([]byte{0, 0, 0, 0, byte(len(blob) + 4), 2 << 3, 1, 3<<3 | 2, byte(len(blob))}, blob...)
}

func TestASnapshotCountsOnlyIfItIsWhole(t *testing.T) {
	sum := sha256.Sum256([]byte("database"))
	for _, c := range []struct {
		stream       []byte
		status, says string
	}{
		{append(frame([]byte("database")), frame(sum[:])...), "0", ""},
		{append(frame([]byte("datacase")), frame(sum[:])...), "0", "does not match its digest"},
		{frame([]byte("database"))[:10], "0", "unexpected EOF"},
		{nil, "7", `gRPC status "7"`},
		{nil, "0", "is empty"},
		{[]byte("<html>"), "0", "is no snapshot"},
	} {
		// A stand-in for etcd; the test with the build tag realbin uses the real one.
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Trailer", "Grpc-Status")
			_, _ = w.Write(c.stream)
			w.Header().Set("Grpc-Status", c.status)
		}))
		server.EnableHTTP2 = true
		server.StartTLS()
		defer server.Close()
		h, with := oldNode(t), request()
		hosttest.Write(t, h, map[string]string{"/ca.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))})
		with.Etcd = &Etcd{URL: server.URL, CAFile: "/ca.crt"}

		b, err := Take(t.Context(), h, with)
		saved := hosttest.Files(t, h, host.BackupDir)
		switch {
		case c.says == "" && (err != nil || saved[b.Snapshot()] != "database"+string(sum[:])):
			t.Errorf("got %v and the snapshot %q", err, saved[b.Snapshot()])
		case c.says != "" && (err == nil || !strings.Contains(err.Error(), c.says) || len(saved) > 0):
			t.Errorf("want %q and no files, got %v and %d", c.says, err, len(saved))
		}
	}
}

func FuzzCopyBlobs(f *testing.F) {
	f.Add(frame([]byte("database")))
	f.Add([]byte{0, 0, 0, 0, 2, 3<<3 | 2, 9})
	f.Fuzz(func(t *testing.T, stream []byte) {
		var out bytes.Buffer
		if _ = copyBlobs(&out, bytes.NewReader(stream)); out.Len() > len(stream) {
			t.Errorf("%d bytes came out of %d", out.Len(), len(stream))
		}
	})
}
