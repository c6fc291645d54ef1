package phases

import (
	"context"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
)

// changes puts them in the order of Up's phases.
func (r *UpRun) changes() []Change {
	w := r.work
	if r.lockedOut != nil {
		return slices.Concat(w.HostChanges(), w.CertificateChanges())
	}
	changes := slices.Concat(
		r.replacedChanges(), r.vms.changes(), w.HostChanges(), w.InitChanges(), w.CertificateChanges(),
		w.UpgradeChanges(converge.Node.IsControlPlane), w.Settings, r.encryption, r.addons.changes,
		w.JoinChanges(), w.UpgradeChanges(converge.Node.IsWorker), w.UnitChanges(),
		w.KubeletFlagChanges(), r.settings, r.kubeletChanges(),
	)
	if r.listsRemovals {
		changes = slices.Concat(changes, w.RemoveChanges(r.Prune), r.destroyChanges())
	}
	return r.vms.masked(changes)
}

func (r *UpRun) list() {
	r.Result = &UpResult{Changes: append([]Change{}, r.changes()...)}
	if len(r.Result.Changes) > 0 {
		r.rc.Preview(converge.Describe(r.Result.Changes))
	}
}

func listChanges(_ context.Context, r *UpRun) error {
	r.list()
	return r.rc.Note(r.outcome.Take()...)
}

func confirmChanges(ctx context.Context, r *UpRun) error {
	if !r.Prune {
		if err := r.rc.Note(r.unpruned()...); err != nil {
			return err
		}
	}
	r.list()
	if r.DryRun || r.VMsOnly && len(r.Result.Changes) == 0 {
		return r.rc.Note(r.outcome.Take()...)
	}
	r.outcome.Add(r.downWorkers()...)
	if len(r.Result.Changes) == 0 {
		return nil
	}
	if err := r.approve(ctx, r.Result.Changes); err != nil {
		return r.stop(err)
	}
	r.Result.Changed = true
	return nil
}

// downWorkers leaves out those that this run powers on.
func (r *UpRun) downWorkers() bootstrap.Findings {
	if r.vms.alone {
		return nil
	}
	starting := r.startingNodes()
	return lists.Filter(converge.DownWorkers(r.plan), func(f bootstrap.Finding) bool {
		return !slices.ContainsFunc(starting, func(node bootstrap.Node) bool { return f.Subject == node.Name || f.Subject == node.VM.Name })
	})
}

func (r *UpRun) startingNodes() []bootstrap.Node {
	return lists.Filter(slices.Concat(r.plan.Nodes, r.plan.LeftOut), func(node bootstrap.Node) bool { return r.vms.powersOn(node.VM.Name) })
}

// approve tries the logins that the addons would get, and asks.
func (r *UpRun) approve(ctx context.Context, changes []Change) error {
	for _, finding := range r.work.Skipped {
		if finding.Severity == bootstrap.SeverityError {
			r.rc.Progress.Printf("%s is left out: %s", finding.Subject, finding.Message)
		}
	}
	if err := r.addons.newLogins.try(ctx, r.rc, r.plan); err != nil {
		return err
	}
	question := "Make " + term.Count(len(changes), "change")
	included := slices.Concat(lists.Map(r.work.Nodes, converge.Node.Planned), r.startingNodes())
	if left := converge.Others(r.plan, included); len(left) > 0 && !r.vms.alone {
		question += ", and leave out " + term.List(left)
	}
	return r.rc.Confirm(question + "?")
}
