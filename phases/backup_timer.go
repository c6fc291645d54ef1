package phases

import (
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/backups"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// backupTimer is the identified node's. Only a control plane has one.
func backupTimer(ctx context.Context, rc *run.Context, self *node.Local) (timer backups.Timer, pending string, _ error) {
	if !self.IsControlPlane() {
		return timer, "", nil
	}
	plan, err := rc.Plan(ctx)
	if err != nil {
		return timer, "", err
	}
	subject, err := backups.NewSubject(plan)
	if err != nil {
		return timer, "", err
	}
	timer = backups.Timer{Host: self.Host, Subject: subject}
	return timer, timer.Pending(ctx), nil
}

// updateBackupTimer returns what it has done, if anything.
func updateBackupTimer(ctx context.Context, rc *run.Context, self *node.Local) (string, error) {
	timer, pending, err := backupTimer(ctx, rc, self)
	if pending == "" {
		return "", err
	}
	if err := timer.Apply(ctx); err != nil {
		return pending, err
	}
	return pending, rc.Note(timer.Warnings(self.Name)...)
}

func reportBackupTimer(ctx context.Context, r *HostReportRun) error {
	timer, pending, err := backupTimer(ctx, r.rc, r.self.Local)
	if err != nil || !r.self.IsControlPlane() {
		return err
	}
	r.Result.Backups = pending
	return r.rc.Note(timer.Warnings(r.self.Name)...)
}

func updateOwnBackupTimer(ctx context.Context, r *HostUnitsRun) (err error) {
	r.Result.Backups, err = updateBackupTimer(ctx, r.rc, r.self)
	return err
}
