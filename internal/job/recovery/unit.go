package recovery

import (
	"context"
	_ "embed" // for the watcher's unit

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// WatchUnit runs `recover --watch`.
const WatchUnit = "kubeadm-vsphere-recover.service"

//go:embed kubeadm-vsphere-recover.service
var watchUnit []byte

// InstallWatch enables the watcher's unit, which stays idle until its folder holds a kubeconfig.
func InstallWatch(ctx context.Context, node *host.Host) error {
	return kubelet.InstallUnit(ctx, node, WatchUnit, watchUnit)
}
