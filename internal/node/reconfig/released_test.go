package reconfig

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func TestNodeStateOfFormat1IsReadWhole(t *testing.T) {
	const edits = `"edits": [{"before": {"path": "/a.conf", "absent": true}, "after": {"path": "/a.conf", "content": "e30K"}}]`
	hosttest.ExpectKept(t, journalFile, "kubelet.json", `{"version": 1, "state": {
		"pending": {`+edits+`, "state": [{"path": "/var/lib/kubelet/cpu_manager_state", "content": "e30K"}], "restart": true},
		"history": [{`+edits+`, "restart": false}]}}`)
}
