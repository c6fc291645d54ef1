package reconfigure

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod"
)

// Try makes the changes to this node, and proves them or undoes them. The caller holds both locks.
func (n *Node) Try(ctx context.Context, p *Plan) error {
	// Until the cluster has a record, this node's is all that says which of kubeadm-config's settings are ours.
	if err := n.note(ctx, p, func(*applied.Cluster) {}); err != nil {
		return err
	}
	if err := n.try(ctx, p); err != nil || len(p.trial.Pods) == 0 {
		return err
	}
	return n.AwaitMirrors(ctx)
}

func (n *Node) try(ctx context.Context, p *Plan) error {
	change, proofs := p.trial, n.proofsOf(p)
	if p.newSANs != nil {
		files, serves, err := p.newCertificate(ctx)
		if err != nil {
			return err
		}
		change.Files, proofs = slices.Concat(change.Files, files), append(proofs, serves)
	}
	change.Prove = func(ctx context.Context) error { return awaitAll(ctx, proofs) }

	record := p.record
	record.ControlPlane = p.wanted
	file, err := record.File()
	if err != nil {
		return err
	}
	change.Files = append(slices.Clip(change.Files), file)
	if err := n.claimFiles(p); err != nil {
		return err
	}
	if len(p.Changes) > 0 || len(change.Pods) > 0 {
		return withFixIfUndone(n.Trial.Run(ctx, change))
	}
	for _, file := range change.Files {
		if err := file.Write(n.Host); err != nil {
			return err
		}
	}
	return nil
}

const correctIt = "correct cluster.yaml, and run this again"

func withFixIfUndone(err error) error {
	switch undone, tried := errors.AsType[*staticpod.UndoneError](err); {
	case !tried:
		return err
	case undone.Restore != nil:
		return diag.WithFix(err, "change no other control plane; on this one, read `crictl ps -a` and `journalctl -u kubelet`")
	}
	return diag.WithFix(err, correctIt)
}

// claimFiles lists the trial's files as the bundle's, so that a later run may remove them.
func (n *Node) claimFiles(p *Plan) error {
	owned, _, err := host.BundleFiles.Read(n.Host)
	if err != nil || len(p.fileNames) == 0 || n.Host.Gate.DryRun {
		return err
	}
	// Without a record of its own the node's folder stands for one, and this is about to change.
	if err := applied.Pin(n.Host); err != nil {
		return err
	}
	return host.BundleFiles.Write(n.Host, lists.SortedSet(slices.Concat(owned, p.fileNames)))
}

// Store puts into kubeadm-config what this control plane has proved, for joins and upgrades to read.
func (n *Node) Store(ctx context.Context, p *Plan) error {
	edits, err := p.Cluster.config.EditTo(p.Cluster.next)
	if err != nil {
		return err
	}
	for _, edit := range edits {
		if err := edit.Write(ctx, n.Client, n.Host.Gate); err != nil {
			return err
		}
	}
	return n.note(ctx, p, func(record *applied.Cluster) {
		if len(p.Changes) > 0 && !record.Config.Equal(p.wanted) {
			record.Behind = lists.Map(n.otherControlPlanes(p.Cluster.objects), func(node corev1.Node) string { return node.Name })
		}
		record.Behind = lists.Filter(record.Behind, func(name string) bool { return name != n.Name })
		record.Config = p.wanted
		if !p.Cluster.HasAddonChanges() {
			record.Addons = p.wanted
		}
	})
}

func (n *Node) note(ctx context.Context, p *Plan, edit func(*applied.Cluster)) error {
	return applied.EditCluster(ctx, n.Client, n.Host.Gate, p.record.ControlPlane, edit)
}
