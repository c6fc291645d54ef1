package phases

import (
	"context"
	"errors"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/watchers"
)

// watcherLimit covers a restart of the watcher's unit, and its first login.
const watcherLimit = time.Minute

// awaitWatcher warns unless a watcher can act, where cluster.yaml asks for one. It waits only after a change.
func (r *UpRun) awaitWatcher(ctx context.Context) (findings bootstrap.Findings) {
	if !r.plan.Cluster.RecoverWatch {
		return nil
	}
	defer r.rc.Progress.Working("Waiting for a watcher")()
	limited, cancel := context.WithTimeout(ctx, watcherLimit)
	defer cancel()
	// The limit ends only the wait, so that the last look is a whole one.
	_ = wait.Until(limited, time.Second, func(context.Context) error {
		findings = r.checkWatcher(ctx)
		if len(findings) > 0 && r.Result.Changed {
			return errors.New("no watcher can act yet")
		}
		return nil
	})
	return findings
}

func (r *UpRun) checkWatcher(ctx context.Context) (findings bootstrap.Findings) {
	ctx, cancel := context.WithTimeout(ctx, watcherLimit)
	defer cancel()
	objects, err := r.client.Read(ctx, kube.Leases)
	check := watchers.Check
	if r.plan.Cluster.Fencing {
		check = watchers.CheckFencing
	}
	if err == nil {
		findings, err = check(ctx, objects, time.Now())
	}
	if err != nil {
		return bootstrap.Findings{checks.NotChecked.Finding("recover --watch", "whether a watcher can act: "+err.Error(), diag.Fix(err))}
	}
	return findings
}
