package join

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/cri"
)

// Puller gets an image, unless the node has it.
type Puller interface {
	Pull(ctx context.Context, image string) error
}

// Runtime is the container runtime that kubeadm join would take.
func (n *NodeSetup) Runtime() (Puller, error) {
	sockets := n.runtimeSockets()
	i := slices.IndexFunc(sockets, n.Host.Exists)
	if i < 0 {
		return nil, n.checkRuntime().Err()
	}
	return cri.Client{Endpoint: "unix://" + sockets[i]}, nil
}

// MayPull is false where cluster.yaml says that the images are loaded by other means.
func (n *NodeSetup) MayPull() bool {
	return n.config(n.Action).NodeRegistration.ImagePullPolicy != corev1.PullNever
}

// Pull gets the images that the node lacks.
func (n *NodeSetup) Pull(ctx context.Context, runtime Puller, images []string) error {
	for _, image := range images {
		if err := n.Host.Gate.Do("get the image "+image, func() error { return runtime.Pull(ctx, image) }); err != nil {
			return diag.WithFix(err, "let this node reach its registry, or set imageRepository to a mirror")
		}
	}
	return nil
}
