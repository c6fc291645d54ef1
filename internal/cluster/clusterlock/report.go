package clusterlock

import (
	"context"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// Report has a finding for each hold on a cluster, for a command that only reads. A rollout or a removal that still
// renews its Lease is a warning. The error says why the Lease could not be read; the workers' marks are reported even so.
func Report(ctx context.Context, objects *kube.Snapshot, now time.Time) (findings bootstrap.Findings, err error) {
	lease, err := leaseOf(ctx, objects)
	if lease != nil {
		findings = append(findings, leaseFinding(lease, now))
	}
	for i := range objects.Nodes {
		if node := &objects.Nodes[i]; IsUpgrading(node) {
			findings = append(findings, markHolder(node).refusal())
		}
	}
	return findings, err
}

// leaseOf returns nil if there is none. A live snapshot holds only the nodes' Leases.
func leaseOf(ctx context.Context, objects *kube.Snapshot) (*coordinationv1.Lease, error) {
	if client := objects.Client(); client != nil {
		return getLease(ctx, client)
	}
	i := slices.IndexFunc(objects.Leases, func(l coordinationv1.Lease) bool { return l.Namespace == leaseNamespace && l.Name == leaseName })
	if i < 0 {
		return nil, objects.Unread(kube.Leases)
	}
	return &objects.Leases[i], nil
}

func leaseFinding(lease *coordinationv1.Lease, now time.Time) bootstrap.Finding {
	holder, err := leaseHolder(lease)
	if err != nil {
		return checks.ClusterLocked.Finding(leasePlace, "keeps upgrades, rollouts and removals from starting: "+err.Error(),
			"if none of them is running, run "+Holder{}.FreeCommand())
	}
	finding := holder.refusal()
	renewed, seconds := lease.Spec.RenewTime, lease.Spec.LeaseDurationSeconds
	if renewed != nil && seconds != nil && now.Sub(renewed.Time) < time.Duration(*seconds)*time.Second {
		finding.Severity = bootstrap.SeverityWarning
	}
	return finding
}
