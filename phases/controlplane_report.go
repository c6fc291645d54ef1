package phases

import (
	"context"
	"errors"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/reconfigure"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod"
)

// undoLimit is how long a report waits for the guard, which begins only when a killed change's last program has ended.
const undoLimit = 3 * time.Minute

// awaitTrial keeps a report from taking the files of a change that is not confirmed for the node's state.
func awaitTrial(ctx context.Context, r *HostReportRun) error {
	h := r.self.Host
	if !staticpod.UnderWay(h) {
		return nil
	}
	r.rc.Progress.Printf("waiting for a change to this control plane to end, or to be undone")
	limited, cancel := context.WithTimeout(ctx, undoLimit)
	defer cancel()
	err := wait.For(limited, func(context.Context) error {
		if staticpod.UnderWay(h) {
			return errors.New("it is under way")
		}
		return nil
	})
	if err == nil || ctx.Err() != nil {
		r.readCertificates() // the change may have replaced the API server's
		return context.Cause(ctx)
	}
	return r.rc.Note(checks.ChangeInterrupted.Finding(r.self.Name, "has a change that is neither confirmed nor undone",
		"run `kubeadm-vsphere control-plane rollback` there; `journalctl -u "+staticpod.GuardUnit+"` says why that has not happened by itself"))
}

func reportControlPlane(ctx context.Context, r *HostReportRun) error {
	installed, err := r.self.Host.KubeadmVersion(ctx)
	if err != nil || int(installed.Minor()) < release.OldestRendered {
		return err // an older kubeadm cannot read what is rendered, and the upgrade carries the settings
	}
	r.Result.ControlPlane = &converge.ControlPlaneReport{}
	client, err := r.self.Client()
	if err == nil {
		limited, cancel := context.WithTimeout(ctx, 15*time.Second)
		defer cancel()
		err = client.Discovery().RESTClient().Get().AbsPath("/api").Do(limited).Error()
	}
	if err != nil {
		r.Result.ControlPlane.Unread = diag.Describe(err)
		return context.Cause(ctx)
	}

	plan, err := (&reconfigure.Node{Local: r.self.Local, Client: client}).Compare(ctx)
	if err != nil && r.Result.Upgrading { // kubeadm may have been cut off between two files
		r.Result.ControlPlane.Unread = diag.Describe(err)
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}
	*r.Result.ControlPlane = converge.ControlPlaneReport{
		Changes: plan.Changes, ClusterChanges: plan.Cluster.Changes, ClusterFindings: plan.Cluster.Findings, Unrecorded: plan.Unrecorded(),
	}
	if r.behind {
		return r.rc.Note(withoutKubeletAdvice(plan.Findings)...) // edit-will-be-lost says what the upgrade does to edits
	}
	return r.rc.Note(plan.Findings...)
}
