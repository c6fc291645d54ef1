package phases

import (
	"context"
	"maps"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/machines"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/reconfigure"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// wantedOf returns what cluster.yaml says of a control plane. That is the same in every pool of them.
func wantedOf(set *templates.Set) (applied.ControlPlane, error) {
	files := map[string][]byte{}
	for _, name := range slices.Sorted(maps.Keys(set.Pools)) {
		if pool := set.Pools[name]; pool.Role == bootstrap.RoleControlPlane {
			for name, text := range pool.Files {
				files[name] = []byte(text)
			}
		}
	}
	record, err := applied.Of(files)
	return record.ControlPlane, err
}

// pendingFindings tells of the changes that only up makes. What keeps it from looking is a finding too.
func pendingFindings(ctx context.Context, objects *kube.Snapshot, wanted func() (applied.ControlPlane, error)) bootstrap.Findings {
	if _, unread := objects.KubeadmConfig(); unread != nil {
		return nil // there is nothing of kubeadm's to compare with
	}
	settings, err := wanted()
	var plan *reconfigure.ClusterPlan
	if err == nil {
		plan, err = reconfigure.CompareRunning(ctx, objects, settings)
	}
	if err != nil {
		return bootstrap.Findings{checks.NotChecked.Finding("control plane", "was not compared with cluster.yaml: "+err.Error(), diag.Fix(err))}
	}
	return plan.Warnings()
}

// pendingOf is pendingFindings for a command that has no bundle. cluster and plan may be nil.
func pendingOf(ctx context.Context, objects *kube.Snapshot, cluster *bootstrap.Cluster, plan *bootstrap.Plan) bootstrap.Findings {
	if cluster == nil || cluster.Minor() < release.OldestRendered {
		return nil
	}
	var vms bootstrap.Findings
	if plan != nil {
		vms = machines.Pending(cluster, plan.Topology)
	}
	return append(vms, pendingFindings(ctx, objects, func() (wanted applied.ControlPlane, _ error) {
		set, err := templates.Build(cluster)
		if err != nil {
			return wanted, err
		}
		if wanted, err = wantedOf(set); err != nil || plan == nil || !cluster.ControlPlane.KubeVIP {
			return wanted, err
		}
		built, err := addons.Build(plan)
		if err == nil {
			wanted.KubeVIP = string(built.KubeVIP)
		}
		return wanted, err
	})...)
}
