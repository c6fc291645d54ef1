package archive_test

import (
	"bytes"
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
)

// The sample's snapshot and keys are stand-ins.
func TestAnArchiveOfFormat1IsReadWhole(t *testing.T) {
	sample, err := os.ReadFile("testdata/format-1.tar.gz")
	must(t, err)
	var snapshot bytes.Buffer
	got, err := archive.Read(bytes.NewReader(sample), &snapshot)
	must(t, err)
	want := archive.Origin{
		Cluster: "prod", Endpoint: "192.0.2.100:6443", Kubernetes: "v1.34.3", Node: "cp-1", Taken: time.Date(2026, 3, 4, 5, 6, 7, 0, time.UTC),
		Members: []archive.Member{
			{Name: "cp-1", PeerURLs: []string{"https://192.0.2.11:2380"}, ProviderID: "vsphere://42000000-0000-0000-0000-000000000001"},
		},
		EncryptionConfig: "/etc/kubernetes/pki/encryption-config.yaml",
	}
	if diff := cmp.Diff(want, got.Origin); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	key := got.Keys["/etc/kubernetes/pki/etcd/ca.key"]
	if len(got.Keys) != 10 || key.Mode != 0o600 || string(key.Content) != "archived etcd/ca.key" {
		t.Errorf("it has %d keys, and etcd's is %+v", len(got.Keys), key)
	}
	if snapshot.String() != "a stand-in for a snapshot" || string(got.ClusterYAML) != "name: prod\n" {
		t.Errorf("the snapshot is %q, and cluster.yaml %q", &snapshot, got.ClusterYAML)
	}
}
