package apply

import (
	"bytes"
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/watchconfig"
)

var (
	fencingNamespace = manifest.ID{Kind: "Namespace", Name: watchconfig.FencingNamespace}
	fencingSecret    = manifest.ID{Kind: "Secret", Namespace: watchconfig.FencingNamespace, Name: watchconfig.FencingSecret}
)

// FirstFencingChange is what a new cluster with fencing gets besides its addons.
func FirstFencingChange() Change { return Change{Action: Create, Subject: fencingSecret.String()} }

// compareFencingSecret takes the login away without fencing. It does so with gitOps too, where nothing is pruned.
func (c *comparison) compareFencingSecret(ctx context.Context) ([]Change, error) {
	live, err := c.liveSecret(ctx, fencingSecret)
	switch {
	case err != nil:
		return nil, err
	case !c.cluster.Fencing && live != nil && isBuiltIn(live):
		return []Change{{Action: Delete, Subject: fencingSecret.String(), do: func(ctx context.Context, _ *change.Gate) error {
			return c.objects.delete(ctx, fencingSecret, live.UID, metav1.DeletePropagationBackground)
		}}}, nil
	case !c.cluster.Fencing || c.Fencing == nil:
		return nil, nil
	}
	accounts := map[string]bootstrap.Account{}
	for i, vcenter := range c.cluster.VCenters {
		accounts[vcenter.Server] = c.Fencing[i]
	}
	wanted := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: fencingSecret.Name, Labels: map[string]string{managedBy: fieldManager}},
		Data:       watchconfig.EncodeFencing(accounts),
	}
	if live != nil && isBuiltIn(live) && maps.EqualFunc(live.Data, wanted.Data, bytes.Equal) {
		return nil, nil
	}
	c.NewFencingLogin = true
	return []Change{c.writeSecret(fencingSecret, live, wanted, false)}, nil
}
