//go:build realbin

package backup

import (
	"bytes"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testport"
)

func TestASnapshotOfARealEtcdHoldsItsKeys(t *testing.T) {
	url, peer := "http://"+testport.Reserve(t).String(), "http://"+testport.Reserve(t).String()
	etcd := exec.Command(testbin.Tool(t, "bin", "etcd"), "--data-dir", t.TempDir(), "--listen-client-urls", url, "--advertise-client-urls", url,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	must(t, etcd.Start())
	t.Cleanup(func() { _, _ = etcd.Process.Kill(), etcd.Wait() })

	// The key is /registry/marker and its value precious.
	const put = `{"key": "L3JlZ2lzdHJ5L21hcmtlcg==", "value": "cHJlY2lvdXM="}`
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		response, err := http.Post(url+"/v3/kv/put", "application/json", strings.NewReader(put))
		if err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("etcd takes no key: %v", err)
		}
	}

	h, with := oldNode(t), request()
	with.Etcd = &Etcd{URL: url}
	b, err := Take(t.Context(), h, with)
	must(t, err)
	snapshot, err := h.ReadFile(b.Snapshot())
	must(t, err)
	// etcdutl takes a file for a snapshot if a digest follows whole pages.
	if len(snapshot)%512 != 32 || !bytes.Contains(snapshot, []byte("/registry/marker")) || !bytes.Contains(snapshot, []byte("precious")) {
		t.Errorf("the %d bytes are no snapshot with the key", len(snapshot))
	}
}
