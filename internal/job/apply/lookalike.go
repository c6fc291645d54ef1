package apply

import (
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// dropLookalikes keeps anybody who may start a pod from stopping apply, and --adopt from deleting that pod.
func (c *comparison) dropLookalikes(ctx context.Context) error {
	ofOtherClusters, err := c.live.DropLookalikes(ctx)
	for _, addon := range ofOtherClusters {
		c.note(checks.NotChecked.As(bootstrap.SeverityWarning).Finding(addon.String(),
			"looks like a vSphere addon with a kubeconfig of its own, and is taken to serve another cluster",
			"if it serves this one, remove it: two must never run"))
	}
	return err
}
