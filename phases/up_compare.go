package phases

import (
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/upgrade"
)

func compareAll(ctx context.Context, r *UpRun) error {
	r.settings, r.kubelets, r.encryption, r.unprepared, r.initUnverified = nil, nil, nil, nil, false
	if r.vms.alone {
		return r.compareVMsAlone(ctx)
	}
	r.work = converge.Decide(converge.Facts{
		Plan: r.plan, Objects: r.objects, Answers: r.answers, Ignored: r.rc.IgnoreChecks(), Surplus: r.surplus(), Replaced: r.vms.Replaced(),
	})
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
	if err := r.compareVMs(ctx); err != nil {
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
		return f.Check == checks.VersionSkew.ID || len(r.work.Upgrades) > 0 && f.Check != checks.Drift.ID && !r.isOfOldNode(f)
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

// stop ends the run for a reason, with the findings that were kept for its end.
func (r *UpRun) stop(reason error) error {
	_ = r.rc.Note(r.outcome.Take()...) // the reason outweighs them
	return reason
}
