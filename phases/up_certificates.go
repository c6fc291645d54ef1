package phases

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
)

// mayBeLockedOut reports whether expired certificates explain why the cluster could not be read.
func (r *UpRun) mayBeLockedOut(ctx context.Context, unread error) bool {
	_, refused := errors.AsType[*bootstrap.Refusal](unread)
	return unread != nil && !refused && !diag.IsInput(unread) && ctx.Err() == nil &&
		!r.renewedExpired && converge.ControlPlaneLapsed(r.plan, r.answers)
}

// compareCertificates takes the place of the whole comparison while the API server refuses everyone.
func (r *UpRun) compareCertificates() error {
	r.work = converge.DecideRenewals(converge.Facts{Plan: r.plan, Answers: r.answers, Ignored: r.rc.IgnoreChecks()}, false)
	r.work.Nodes = slices.DeleteFunc(r.work.Nodes, func(node converge.Node) bool { return r.vms.IsNew(node.VM.Name) })
	r.addons = addonWork{}
	r.outcome.Add(r.work.Skipped...)
	r.outcome.Add(checks.NotChecked.Finding("cluster", "cannot be read, so only certificates were compared: "+r.lockedOut.Error(),
		"`kubeadm-vsphere up` renews them, and then shows and asks for the rest"))
	if err := r.rc.Note(r.work.Findings...); err != nil {
		return r.stop(err)
	}
	return nil
}

func (r *UpRun) hasRenewals() bool { return len(r.work.Renewals) > 0 || r.lockedOut != nil }

func renewCertificates(ctx context.Context, r *UpRun) error {
	r.renewedExpired = r.lockedOut != nil || slices.ContainsFunc(r.work.Renewals, converge.Renewal.Lapsed)
	if r.renewedExpired {
		r.outcome.Take() // the next comparison finds again what is still so
	}
	return r.renew(ctx, false)
}

// renew carries out the work's renewals. all is what they were chosen with.
func (r *UpRun) renew(ctx context.Context, all bool) error {
	nodesOf := func(wanted func(converge.Renewal) bool) []converge.Node {
		return lists.Map(lists.Filter(r.work.Renewals, wanted), func(renewal converge.Renewal) converge.Node { return renewal.Node })
	}
	lapsed := nodesOf(func(n converge.Renewal) bool { return n.IsControlPlane() && n.Lapsed() })
	if err := r.renewLapsedControlPlanes(ctx, lapsed, all); err != nil {
		return err
	}
	others := nodesOf(func(n converge.Renewal) bool { return n.IsControlPlane() && !slices.ContainsFunc(lapsed, n.Is) })
	if err := r.each(ctx, others, 1, r.controlPlaneRenewal(all)); err != nil {
		return err
	}
	// A kubelet that is locked out is out of service already.
	workers := nodesOf(converge.Renewal.IsWorker)
	lockedOut := lists.Filter(workers, converge.Node.Lapsed)
	serving := lists.Filter(workers, func(n converge.Node) bool { return !slices.ContainsFunc(lockedOut, n.Is) })
	if err := r.each(ctx, lockedOut, r.parallel(), renewalTask(r.renewWorker)); err != nil {
		return err
	}
	return r.each(ctx, serving, r.maxUnavailable(), renewalTask(r.renewWorker))
}

func renewalTask(do func(context.Context, converge.Node) error) task {
	return task{"the renewal of its certificates", "has new certificates", do}
}

// renewLapsedControlPlanes comes back to those whose etcd member had to wait for the others: expired members cannot meet.
func (r *UpRun) renewLapsedControlPlanes(ctx context.Context, nodes []converge.Node, all bool) error {
	var waiting []converge.Node
	err := r.each(ctx, nodes, 1, renewalTask(func(ctx context.Context, node converge.Node) error {
		err := r.controlPlaneRenewal(all).do(ctx, node)
		if errors.Is(err, errNoQuorum) {
			waiting = append(waiting, node)
			return nil
		}
		return err
	}))
	if err != nil {
		return err
	}
	proof := task{"the proof of its new certificates", "is healthy with its new certificates", r.controlPlaneRenewal(false).do}
	return r.each(ctx, waiting, 1, proof)
}

var errNoQuorum = diag.WithFix(errors.New("it has new certificates, and its etcd member finds no quorum"),
	"most control planes must run and be renewed; bring the others back, or read etcd's `crictl logs`, and run this again")

func (r *UpRun) controlPlaneRenewal(all bool) task {
	return renewalTask(func(ctx context.Context, node converge.Node) error {
		result, err := execute[HostCertsRenewResult](ctx, r, node.Node, r.command(node.Node, "host", "certs", "renew", fmt.Sprint("--all=", all)))
		if err == nil && result.Waiting {
			return errNoQuorum
		}
		return err
	})
}

func (r *UpRun) renewWorker(ctx context.Context, node converge.Node) error {
	const file = "kubelet.crt"
	i := slices.IndexFunc(r.work.Renewals, func(renewal converge.Renewal) bool { return renewal.Is(node) })
	if !r.work.Renewals[i].NeedsSigner() {
		return r.run(ctx, node.Node, "host", "certs", "renew")
	}
	// The control plane signs for whichever Node a certificate names.
	old := []byte(node.Report.KubeletCertificate)
	if name, _ := certs.KubeletNode(old); name != node.Name {
		return errors.New("it has shown no certificate of its own kubelet")
	}
	signer, _ := r.work.Signer() // without one, this renewal is not chosen
	command := r.command(signer.Node, "host", "certs", "sign", "--certificate", file)
	command.Files[file] = old
	machine, err := r.rc.Machine(ctx, signer.Node)
	if err != nil {
		return err
	}
	r.board.Set(node.Name, "having "+signer.Name+" sign its kubelet's certificate")
	signed, _, err := remote.Result[HostCertsSignResult](ctx, machine, command)
	if err != nil {
		return err
	}
	command = r.command(node.Node, "host", "certs", "renew", "--kubelet-certificate", file)
	command.Files[file] = []byte(signed.Certificate)
	_, err = execute[HostCertsRenewResult](ctx, r, node.Node, command)
	return err
}

// awaitRenewed waits for the endpoint to answer, and for the nodes to report to it.
func (r *UpRun) awaitRenewed(ctx context.Context) (_ converge.Readiness, err error) {
	if r.client, err = r.awaitCluster(ctx, wait.DefaultLimit); err != nil {
		return converge.Readiness{}, err
	}
	return r.awaitReady(ctx)
}

func (r *UpRun) hasRenewedExpired() bool { return r.renewedExpired }

// compareAgain finds what expired certificates have hidden, asks for it, and makes up for the steps that have passed.
func compareAgain(ctx context.Context, r *UpRun) error {
	made := lists.Filter(r.Result.Changes, func(c Change) bool {
		return c.Area == converge.AreaHost || c.Area == converge.AreaCertificate || c.Area == converge.AreaVM
	})
	defer func() {
		r.Result.Changes, r.Result.Changed = lists.Union(made, r.Result.Changes...), true
	}()
	if _, err := r.awaitRenewed(ctx); err != nil {
		return r.stop(err)
	}
	if err := survey(ctx, r); err != nil {
		return r.stop(err)
	}
	if err := compareAll(ctx, r); err != nil {
		return err
	}
	r.work.Renewals = nil // what is still due has failed, or has a lifetime so short that it always is
	if err := confirmChanges(ctx, r); err != nil {
		return err
	}
	steps := changing().guarded()
	for _, step := range steps[:slices.Index(steps.Names(), "certificates")] {
		if err := step.Run(ctx, r); err != nil {
			return err
		}
	}
	return nil
}
