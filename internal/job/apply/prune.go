package apply

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

// addToRecord enters an object in the record before it is written, so that no interruption can orphan it.
func (c *comparison) addToRecord(id manifest.ID) {
	if !slices.Contains(c.during.Objects, id) {
		c.during.Objects = append(slices.Clip(c.during.Objects), id)
		c.after.Objects = c.during.Objects
	}
}

// holdsData reports whether deleting an object would take data with it.
func holdsData(id manifest.ID) bool {
	if id == fencingNamespace {
		return false
	}
	return id == clusterIDMap || id.Kind == crdKind ||
		id.Group == "" && slices.Contains([]string{"Namespace", "PersistentVolume", "PersistentVolumeClaim"}, id.Kind)
}

// prune deletes what this tool installed and the addons no longer hold, the last installed first.
func (c *comparison) prune(ctx context.Context, wanted []*manifest.Object) error {
	if c.Addons == nil {
		return nil
	}
	gone := func(id manifest.ID) bool {
		return manifest.Find(wanted, id) == nil && !slices.Contains(c.secretIDs(), id)
	}
	c.after.Objects = slices.DeleteFunc(slices.Clone(c.during.Objects), gone)
	for _, id := range slices.Backward(c.during.Objects) {
		if !gone(id) {
			continue
		}
		live, err := c.objects.get(ctx, id)
		switch {
		case err != nil:
			return err
		case live == nil || !isOurs(live):
		case holdsData(id):
			c.note(checks.ObjectKept.Finding(id.String(),
				"has left the addons, and stays because data would go with it", "delete it yourself once nothing needs it"))
		default:
			if id == csiController {
				c.checkCSIUnused()
			}
			c.add(Change{Action: Delete, Subject: id.String(), do: func(ctx context.Context, _ *change.Gate) error {
				return c.objects.delete(ctx, id, live.GetUID(), metav1.DeletePropagationBackground)
			}})
		}
	}
	return nil
}

func (c *comparison) checkCSIUnused() {
	var names []string
	for _, volume := range c.live.Volumes {
		if kube.Handle(&volume.Spec) != "" {
			names = append(names, volume.Name)
		}
	}
	if len(names) > 0 {
		c.note(checks.CSIInUse.Finding(addons.CSIControllerName,
			fmt.Sprintf("would be removed, and then nothing could attach or detach %s: %s", term.Count(len(names), "volume"), term.List(names)),
			"put csi back in cluster.yaml, or delete those volumes first"))
	}
}
