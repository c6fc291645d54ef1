package phases

import (
	"context"
	"errors"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/recovery"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// Watch recovers every node whose VM is proved off, as [Recover] does, until the context ends.
func Watch() Workflow[*WatchRun] {
	return Workflow[*WatchRun]{{Name: "watch", Summary: "Recover nodes unattended", Required: true, Run: watchNodes}}
}

// WatchRun is one run of [Watch]. Close it afterwards.
type WatchRun struct {
	Options
	// Interval is the time between looks, and Grace how long the proof must hold first.
	Interval, Grace time.Duration
	// MaxDown is the percentage of the nodes that may be down. With more, it pauses.
	MaxDown int

	Findings bootstrap.Findings

	frame
}

func watchNodes(ctx context.Context, r *WatchRun) error {
	rc := r.start(r.Options, &r.Findings)
	switch {
	case r.Grace < 0 || r.Interval < time.Second:
		return diag.Inputf("--grace must not be negative, and --interval must be at least 1s")
	case r.MaxDown < 1 || r.MaxDown > 100:
		return diag.Inputf("--max-down %d is no percentage from 1 to 100", r.MaxDown)
	}
	target, err := openTarget(ctx, rc, "")
	if err == nil {
		watcher := recovery.Watcher{
			Client: target.Client, Finder: target.Finder, Gate: rc.Gate, Progress: rc.Progress,
			Interval: r.Interval, Grace: r.Grace, MaxDown: r.MaxDown,
		}
		err = watcher.Run(ctx)
	}
	// As a refusal it gives the exit status after which the systemd unit does not start again, whatever checks are ignored.
	if rejected, ok := errors.AsType[*vcenter.RejectedError](err); ok {
		return bootstrap.Findings{checks.CredentialsRejected.Finding(rejected.Server,
			"vCenter rejects the login of "+rejected.User+"; another try could lock the account",
			"correct the password and start the watcher again")}.Err()
	}
	return err
}
