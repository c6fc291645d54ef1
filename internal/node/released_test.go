package node

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

func TestNodeStateOfFormat1IsReadWhole(t *testing.T) {
	hosttest.ExpectKept(t, host.BundleFiles, "files.json", `{"version": 1, "state": ["join.yaml", "kubelet.conf.d/50-pool.conf"]}`)
}
