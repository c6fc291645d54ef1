package upgrade

import (
	"context"
	"errors"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod"
)

// trySettings comes before the upgrade's first write. So if it fails and is undone, the upgrade can end as if it had not begun.
func (u *NodeUpgrade) trySettings(ctx context.Context, untouched bool) error {
	if !u.IsControlPlane() || u.journal.KubeadmDone || u.repairs.config == nil {
		return nil
	}
	// The trial replaces this node's record, which until now stands for the cluster's.
	if u.repairs.carries {
		if err := applied.EditCluster(ctx, u.Client, u.Host.Gate, u.files.record.ControlPlane, func(*applied.Cluster) {}); err != nil {
			return err
		}
	}
	err := u.TrySettings(ctx, u.repairs.config, u.repairs.carries, u.Target)
	undone, tried := errors.AsType[*staticpod.UndoneError](err)
	if err == nil || !untouched || u.journal.Cordoned || u.Host.Gate.DryRun || tried && undone.Restore != nil {
		return err
	}
	return errors.Join(err, u.abandon(context.WithoutCancel(ctx)))
}

func (u *NodeUpgrade) abandon(ctx context.Context) error {
	if err := clusterlock.EndUpgrade(ctx, u.Client, u.Host.Gate, u.holder()); err != nil {
		return err
	}
	u.begun, u.locked = false, false
	return journalState.Remove(u.Host)
}

// recordSettings notes that kubeadm-config has taken cluster.yaml's settings.
func (u *NodeUpgrade) recordSettings(ctx context.Context) error {
	wanted, err := applied.Of(u.Files)
	if err != nil {
		return err
	}
	return applied.EditCluster(ctx, u.Client, u.Host.Gate, u.files.record.ControlPlane, func(record *applied.Cluster) {
		record.Config = wanted.ControlPlane
	})
}
