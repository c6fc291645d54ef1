package staticpod

import (
	"context"
	"errors"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// WithoutGuard runs work while the guard is stopped, since that holds the node's lock as it waits for
// pods that may never come back. It starts the guard again if there is still something to clear up.
func WithoutGuard(ctx context.Context, h *host.Host, work func() error) error {
	if !UnderWay(h) || !h.Exists(GuardUnitFile) {
		return work()
	}
	if err := h.Systemctl(ctx, "stop", GuardUnit); err != nil {
		return err
	}
	err := work()
	if UnderWay(h) {
		err = errors.Join(err, h.Systemctl(context.WithoutCancel(ctx), "start", "--no-block", GuardUnit))
	}
	return err
}
