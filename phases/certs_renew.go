package phases

import (
	"context"
	"errors"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs"
)

// CertsRenew renews every control plane's certificates, and those of the kubelets that are due. They may have expired.
func CertsRenew() Workflow[*CertsRenewRun] {
	acts := func(r *CertsRenewRun) bool { return r.Result.Changed }
	return Workflow[*CertsRenewRun]{
		{Name: "survey", Summary: "Ask each node for its certificates", Required: true, Run: surveyRenewals},
		{Name: "confirm", Summary: "Show the renewals, and ask", Required: true, Run: confirmRenewals},
		{Name: "renew", Summary: "Renew the control planes, one at a time, and then the kubelets", Run: renewAll, When: acts},
		{Name: "verify", Summary: "See the Nodes Ready", Run: verifyRenewals, When: acts},
	}.guarded()
}

// CertsRenewRun is one run of [CertsRenew]. Close it afterwards.
type CertsRenewRun struct {
	Options
	// MaxUnavailable is how many workers that are in service have their kubelet restarted at a time. Zero means 1.
	MaxUnavailable int

	// The run fills in the rest.

	// Result is nil until the renewals are known.
	Result   *UpResult
	Findings bootstrap.Findings

	frame
	// up does the work, in this run's frame.
	up *UpRun
}

func surveyRenewals(ctx context.Context, r *CertsRenewRun) (err error) {
	rc := r.start(r.Options, &r.Findings)
	r.Result, r.up = nil, &UpRun{Options: r.Options, MaxUnavailable: r.MaxUnavailable, frame: r.frame, acting: !r.DryRun}
	cluster, err := rc.Config()
	if err != nil {
		return err
	}
	if err := r.up.checkOptions(cluster); err != nil {
		return err
	}
	if r.up.plan, err = rc.Plan(ctx); err != nil {
		return err
	}
	// No fault of the VMs' placement is a reason to stay locked out. Each node still proves that it is the planned one.
	if err := rc.AcceptPlan(nil); err != nil {
		return err
	}
	if r.up.bundle, err = rc.Bundle(ctx); err != nil {
		return err
	}
	answers, err := r.up.ask(ctx, r.up.plan.Nodes)
	if err != nil {
		return err
	}
	r.up.work = converge.DecideRenewals(converge.Facts{Plan: r.up.plan, Answers: answers, Ignored: rc.IgnoreChecks()}, true)
	r.up.outcome.Add(r.up.work.Skipped...)
	if err := rc.Note(r.up.work.Findings...); err != nil {
		return r.up.stop(err)
	}
	if !slices.ContainsFunc(r.up.work.Nodes, converge.Node.IsControlPlane) {
		return r.up.stop(diag.WithFix(errors.New("no control plane has shown its certificates"), "run `kubeadm-vsphere status`"))
	}
	return nil
}

func confirmRenewals(_ context.Context, r *CertsRenewRun) error {
	work := r.up.work
	r.Result = &UpResult{Changes: append([]Change{}, slices.Concat(work.HostChanges(), work.CertificateChanges())...)}
	r.rc.Preview(converge.Describe(r.Result.Changes))
	if r.DryRun || len(work.Renewals) == 0 {
		return r.rc.Note(r.up.outcome.Take()...)
	}
	question := "Renew the certificates of " + term.Count(len(work.Renewals), "node") + ", and restart what uses them?"
	if err := r.rc.Confirm(question); err != nil {
		return r.up.stop(err)
	}
	r.Result.Changed = true
	return nil
}

func renewAll(ctx context.Context, r *CertsRenewRun) error {
	r.up.board = r.rc.Progress.Board()
	defer r.up.board.Close()
	if err := prepareHosts(ctx, r.up); err != nil {
		return r.up.stop(err)
	}
	if err := r.up.renew(ctx, true); err != nil {
		return r.up.stop(err)
	}
	return nil
}

func verifyRenewals(ctx context.Context, r *CertsRenewRun) error {
	r.up.work.Nodes = lists.Filter(r.up.work.Nodes, func(n converge.Node) bool { return r.up.outcome.Changed(n.Name) })
	readiness, err := r.up.awaitRenewed(ctx)
	if err != nil {
		return r.up.stop(err)
	}
	last := slices.Concat(r.up.outcome.Take(), readiness.Findings)
	r.Result.Verified = last.Err() == nil && len(readiness.Findings) == 0 && len(certs.Unread(last)) == 0
	return r.rc.Note(last...)
}

// Pending reports whether a dry run has met anything that a real run would change.
func (r *CertsRenewRun) Pending() bool { return r.Result != nil && len(r.Result.Changes) > 0 }
