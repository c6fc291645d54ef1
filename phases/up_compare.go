package phases

import (
	"context"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/upgrade"
)

func compareAll(ctx context.Context, r *UpRun) error {
	r.work = converge.Decide(converge.Facts{Plan: r.plan, Objects: r.objects, Answers: r.answers, Ignored: r.rc.IgnoreChecks()})
	r.settings, r.kubelets, r.encryption = nil, nil, nil
	if r.lockedOut != nil {
		return r.compareCertificates()
	}
	// A worker's error would stop the run if it were noted now, so it waits for the end.
	err := r.compareCluster(ctx)
	r.work.ChooseRenewals(false)
	r.outcome.Add(r.work.Skipped...)
	if err != nil {
		return r.stop(err)
	}
	return nil
}

func (r *UpRun) compareCluster(ctx context.Context) error {
	if r.work.Findings.Ignore(r.rc.IgnoreChecks()).Err() == nil && r.objects != nil {
		if err := r.compareReleases(ctx); err != nil {
			return err
		}
		if err := r.compareSettings(ctx); err != nil {
			return err
		}
		r.compareEncryption()
		if err := r.checkDrains(ctx); err != nil {
			return err
		}
		if err := r.checkRemovals(ctx); err != nil {
			return err
		}
	}
	if err := r.rc.Note(r.work.Findings...); err != nil {
		return err
	}
	if err := r.planAddons(ctx); err != nil || r.client == nil {
		return err
	}
	return r.planKubelets(ctx, r.work.KubeletSettings())
}

// compareReleases runs the upgrade's checks on the cluster's objects, and holds kubeadm's ConfigMaps against cluster.yaml.
func (r *UpRun) compareReleases(ctx context.Context) error {
	target, err := upgrade.ParseTarget(r.plan.Cluster.KubernetesVersion)
	if err != nil {
		return err
	}
	if _, err := r.objects.DropLookalikes(ctx); err != nil {
		return err
	}
	moves := r.work.UpgradesControlPlane() && r.work.MovesCluster(r.work.Upgrades[0])
	report, err := upgrade.NewReport(upgrade.Facts{
		Target: target, Objects: r.objects, Cluster: r.plan.Cluster, Templates: r.bundle.Templates, Plan: r.plan, First: moves,
	})
	if err != nil {
		return err
	}
	r.work.AddClusterFindings(lists.Filter(report.Blocking(), func(f bootstrap.Finding) bool {
		return f.Check == checks.VersionSkew.ID || len(r.work.Upgrades) > 0 && f.Check != checks.Drift.ID
	}))
	if _, unread := r.objects.KubeadmConfig(); unread == nil && !moves && report.From != "" && release.IsBefore(report.From, report.To) {
		r.work.AddClusterFindings(bootstrap.Findings{converge.ReleaseDiffers(report.From, report.To)})
	}
	r.work.Carried = lists.Map(report.Carried, upgrade.Drift.String)
	var kubeletDiff string
	for _, drift := range report.Drift {
		if drift.ConfigMap == wellknown.KubeletConfigMap {
			kubeletDiff += drift.String() + "\n"
		}
	}
	// Where the nodes can be asked, their own settings count.
	if r.client == nil && kubeletDiff != "" {
		r.settings = lists.Map(r.plan.Cluster.Pools, func(pool bootstrap.Pool) Change { return converge.KubeletChange(pool.Name, kubeletDiff) })
	}
	return nil
}

func (r *UpRun) checkDrains(ctx context.Context) error {
	if r.client == nil {
		return nil
	}
	for _, node := range r.work.Upgrades {
		findings, err := converge.CheckDrain(ctx, r.client, node.Name, r.drainOptions())
		if err != nil {
			return err
		}
		r.work.Refuse(node, findings)
	}
	return nil
}

func (r *UpRun) drainOptions() kube.DrainOptions {
	return kube.DrainOptions{DeleteEmptyDirData: r.DeleteEmptyDirData, Force: r.Force, Timeout: r.DrainTimeout}
}

// list puts the changes in the order of Up's phases.
func (r *UpRun) list(withRemovals bool) {
	w := r.work
	changes := slices.Concat(
		w.HostChanges(), w.InitChanges(), w.CertificateChanges(),
		w.UpgradeChanges(converge.Node.IsControlPlane), w.Settings, r.encryption, r.addons.changes,
		w.JoinChanges(), w.UpgradeChanges(converge.Node.IsWorker), w.UnitChanges(),
		w.KubeletFlagChanges(), r.settings, r.kubeletChanges(),
	)
	if withRemovals {
		changes = append(changes, w.RemoveChanges()...)
	}
	r.Result = &UpResult{Changes: append([]Change{}, changes...)}
	if len(changes) > 0 {
		r.rc.Preview(converge.Describe(changes))
	}
}

func listChanges(_ context.Context, r *UpRun) error {
	r.list(true)
	return r.rc.Note(r.outcome.Take()...)
}

func confirmChanges(ctx context.Context, r *UpRun) error {
	if !r.Prune {
		if err := r.rc.Note(r.work.Unpruned()...); err != nil {
			return err
		}
	}
	r.list(r.Prune)
	if r.DryRun {
		return r.rc.Note(r.outcome.Take()...)
	}
	r.outcome.Add(converge.DownWorkers(r.plan)...)
	if len(r.Result.Changes) == 0 {
		return nil
	}
	for _, finding := range r.work.Skipped {
		if finding.Severity == bootstrap.SeverityError {
			r.rc.Progress.Printf("%s is left out: %s", finding.Subject, finding.Message)
		}
	}
	if err := r.tryNewLogins(ctx); err != nil {
		return r.stop(err)
	}
	question := "Make " + term.Count(len(r.Result.Changes), "change")
	if left := converge.Others(r.plan, lists.Map(r.work.Nodes, converge.Node.Planned)); len(left) > 0 {
		question += ", and leave out " + term.List(left)
	}
	if err := r.rc.Confirm(question + "?"); err != nil {
		return r.stop(err)
	}
	r.Result.Changed = true
	return nil
}

// stop ends the run for a reason, with the findings that were kept for its end.
func (r *UpRun) stop(reason error) error {
	_ = r.rc.Note(r.outcome.Take()...) // the reason outweighs them
	return reason
}
