package upgrade

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func TestNodeStateOfFormat1IsReadWhole(t *testing.T) {
	hosttest.ExpectKept(t, journalState, "upgrade.json", `{"version": 1, "state": {
		"node": "cp-1", "from": "v1.33.4", "to": "v1.34.3", "inputs": "0a1b", "wasReady": true, "kept": {"maxPods": 150},
		"backup": "/var/lib/kubeadm-vsphere/backups/a", "leased": true, "touched": true,
		"kubeadmBegun": true, "kubeadmDone": true, "cordoned": true, "restarted": true}}`)
}
