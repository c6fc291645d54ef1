package reconfigure

import (
	"context"
	"maps"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// TryUpgrade proves the settings that an upgrade carries, before kubeadm-config has them. next is that as it is to be, and
// carries says that it takes any from cluster.yaml. A component that changes is tried at the new release, whose flags it may need.
func (n *Node) TryUpgrade(ctx context.Context, next *controlplane.Config, carries bool, target *version.Version) error {
	c, err := n.newComparison()
	if err != nil {
		return err
	}
	if differs, err := c.differsFromRecord(next); err != nil || !differs && !carries {
		return err
	}
	if installed, err := n.Host.KubeadmVersion(ctx); err != nil {
		return err
	} else if !installed.EqualTo(target) && n.Host.Gate.DryRun {
		n.Host.Gate.Expect("try cluster.yaml's settings on this control plane, at the new release")
		return nil
	} else if !installed.EqualTo(target) {
		return diag.Problems{{
			Message: "kubeadm v" + target.String() + " is not installed, and cluster.yaml's settings are tried with it",
			Fix:     "run the phase install-kubeadm first",
		}}
	}
	c.upgrading = true
	if err := c.compareNode(ctx, next); err != nil {
		return err
	}
	if err := append(c.Findings, n.checkEtcd(ctx, c.Plan)...).Err(); err != nil {
		return err
	}
	if err := c.atNewRelease(ctx); err != nil {
		return err
	}
	return n.try(ctx, c.Plan)
}

// differsFromRecord spares an upgrade that changes no setting the comparison.
func (c *comparison) differsFromRecord(cluster *controlplane.Config) (bool, error) {
	earlier := c.record.ControlPlane
	before, err := earlier.Config()
	if err != nil {
		return false, err
	}
	probe, err := cluster.With(before)
	if err != nil {
		return false, err
	}
	update, err := probe.Update(before, c.wantedConfig)
	patchesDiffer := slices.ContainsFunc(restartOrder, func(component controlplane.Component) bool {
		return !slices.Equal(patchTexts(earlier.Patches, string(component)), patchTexts(c.wanted.Patches, string(component)))
	})
	hasFiles := slices.ContainsFunc(slices.Collect(maps.Keys(c.Files)), func(name string) bool { return path.Dir(name) == templates.FilesDir })
	return len(update.Changes()) > 0 || patchesDiffer || hasFiles || earlier.KubeVIP != "" && earlier.KubeVIP != c.wanted.KubeVIP, err
}

// atNewRelease puts the manifests that kubeadm's upgrade will write in place of the merged ones.
// etcd keeps its release, which is kubeadm's to move.
func (c *comparison) atNewRelease(ctx context.Context) error {
	moved := lists.Filter(restartOrder, func(component controlplane.Component) bool {
		return component != controlplane.Etcd && c.restarts(component.Path())
	})
	if len(moved) == 0 {
		return nil
	}
	made, err := c.kubeadm.manifests(ctx, c.config, c.wanted.Patches)
	if err != nil {
		return err
	}
	// No component may be newer than its API server.
	for _, component := range lists.Union(moved, controlplane.APIServer) {
		c.trial.Pods = slices.DeleteFunc(c.trial.Pods, func(file kubelet.File) bool { return file.Path == component.Path() })
		c.trial.Pods = append(c.trial.Pods, kubelet.File{Path: component.Path(), Content: made[component]})
	}
	c.sortPods()
	return nil
}
