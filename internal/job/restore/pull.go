package restore

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// pull gets the images that kubeadm would pull only once every control plane is stopped.
func (n *Node) pull(ctx context.Context) error {
	if SettingsOf(n.Files).NodeRegistration.ImagePullPolicy == corev1.PullNever {
		return nil
	}
	h, config := n.Host, workDir+"/"+templates.InitFile // the node's own folder is not to change yet
	err := errors.Join(h.Mkdir(backup.SpoolDir, 0o700), h.Mkdir(workDir, 0o700), h.WriteUnprinted(config, n.Files[templates.InitFile], 0o600))
	if err != nil {
		return err
	}
	images, err := h.Output(ctx, "kubeadm", "config", "images", "list", "--config", config)
	if err := errors.Join(err, h.Remove(config)); err != nil {
		return fmt.Errorf("have kubeadm list its images: %w", err)
	}
	for image := range strings.FieldsSeq(images) {
		if err := h.Gate.Do("get the image "+image, func() error { return n.runtime().Pull(ctx, image) }); err != nil {
			return diag.WithFix(err, "let this node reach its registry; then run this again")
		}
	}
	return nil
}
