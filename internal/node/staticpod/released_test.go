package staticpod

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func TestTheJournalOfFormat1IsReadWhole(t *testing.T) {
	hosttest.ExpectKept(t, journalFile, "static-pods.json", `{"version": 1, "state": {
		"pending": {"node": "cp-1", "edits": [{"before": {"path": "/a", "absent": true}, "after": {"path": "/a", "content": "bmV3"}}],
			"healthy": ["/etc/kubernetes/manifests/etcd.yaml"]},
		"leased": "cp-1"}}`)
}
