package phases

import (
	"context"
	"fmt"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/upgrade"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// UpgradeRestore takes this node back to a backup that an upgrade or a migration took. It needs no API server.
func UpgradeRestore() Workflow[*UpgradeRestoreRun] {
	return Workflow[*UpgradeRestoreRun]{
		{Name: "plan", Summary: "Open the backup, check it, and ask", Required: true, Run: restorePlan},
		{Name: "restore", Summary: "Put back the packages and files, and end the unfinished upgrade", Run: restoreNode},
	}
}

// UpgradeRestoreRun is one run of [UpgradeRestore]. Close it afterwards.
type UpgradeRestoreRun struct {
	Options
	// Backup is a folder on the node. Empty means that of the unfinished upgrade, or else the newest.
	Backup string
	// InstallCommand is as in [UpgradeRun].
	InstallCommand string

	// The run fills in the rest.

	Result   UpgradeRestoreResult
	Findings bootstrap.Findings

	frame
	restore *upgrade.Restore
}

// UpgradeRestoreResult names the backup, and the release that it is of.
type UpgradeRestoreResult struct {
	Backup  string `json:"backup"`
	Version string `json:"version"`
}

func restorePlan(ctx context.Context, r *UpgradeRestoreRun) error {
	rc := r.start(r.Options, &r.Findings)
	h, err := rc.OpenNode(ctx, "")
	if err != nil {
		return err
	}
	if _, err := rc.LockNode(ctx, "upgrade restore"); err != nil {
		return err
	}
	installer := newInstaller(rc, h, rc.LoadedConfig(), r.InstallCommand)
	if r.restore, err = upgrade.OpenRestore(ctx, installer, r.Backup); err != nil {
		return err
	}
	r.restore.Kubelet = rc.Trial().Service
	r.Result = UpgradeRestoreResult{Backup: r.restore.Backup.Dir, Version: r.restore.Backup.Kubernetes}
	if err := rc.Judge(r.restore.CheckEncryption()); err != nil {
		return err
	}
	if err := rc.Note(r.restore.Check()...); err != nil {
		return err
	}
	return rc.Confirm(fmt.Sprintf("Take this node back to %s, from %s?", r.Result.Version, r.Result.Backup))
}

func restoreNode(ctx context.Context, r *UpgradeRestoreRun) error {
	left, err := r.restore.Run(ctx)
	if err != nil {
		return diag.WithFix(fmt.Errorf("%w. The restore is not finished", err), "remove the cause and run it again")
	}
	// The restarted kubelet may have restarted the API server in turn.
	connect := func(ctx context.Context) (*kube.Client, error) {
		return r.rc.NodeCluster(ctx, run.NodeAccess{Restarting: !r.DryRun})
	}
	unlifted, err := r.restore.Finish(ctx, connect)
	return r.rc.Judge(append(left, unlifted...), err)
}
