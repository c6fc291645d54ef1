package restore

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func TestAJournalOfFormat1IsReadWhole(t *testing.T) {
	hosttest.ExpectKept(t, journalFile, "restore.json", `{"version": 1, "state": {
		"id": "A", "snapshotSHA256": "00", "survivor": "cp-1", "first": "cp-1",
		"origin": {"cluster": "prod", "endpoint": "192.0.2.100:6443", "kubernetes": "v1.34.3", "node": "cp-1", "taken": "2026-03-04T05:06:07Z",
			"network": {"podSubnet": "10.244.0.0/16", "serviceSubnet": "10.96.0.0/12", "dnsDomain": "cluster.local"}},
		"members": [{"name": "cp-1", "peerURLs": ["https://192.0.2.11:2380"]}],
		"stage": "stopped", "kept": "/var/lib/kubeadm-vsphere/backups/20260304-060000-restore", "dataDir": "/var/lib/etcd",
		"supersedes": true, "unlocked": true}}`)
}
