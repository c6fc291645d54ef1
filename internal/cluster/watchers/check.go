package watchers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// reportLife allows for a few missed reports, and for a slow login between two.
const reportLife = 4 * ReportInterval

const (
	fixStart   = "run `kubeadm-vsphere up`, or `kubeadm-vsphere host units` on each control plane"
	fixJournal = "`journalctl -u " + Unit + "` there says why a watcher does not run"
)

// Check raises watcher-down unless a watcher can act. The snapshot must hold the nodes' Leases. The error says why it cannot tell.
func Check(ctx context.Context, objects *kube.Snapshot, now time.Time) (bootstrap.Findings, error) {
	return check(ctx, objects, now, false)
}

// CheckFencing is [Check] for a cluster with fencing, where the watcher that acts must also be able to fence.
func CheckFencing(ctx context.Context, objects *kube.Snapshot, now time.Time) (bootstrap.Findings, error) {
	return check(ctx, objects, now, true)
}

func check(ctx context.Context, objects *kube.Snapshot, now time.Time, fencing bool) (bootstrap.Findings, error) {
	election, err := findLease(ctx, objects, ElectionLease)
	if err != nil {
		return nil, err
	}
	shared, err := findLease(ctx, objects, StatusLease)
	if err != nil {
		return nil, err
	}
	if objects.Client() == nil && election == nil && shared == nil && !showsAbsence(objects) {
		return nil, errors.New("the dump has no Lease of the namespace " + kube.Namespace)
	}
	status, err := statusOf(shared)
	if err != nil {
		return nil, err
	}
	now = clusterTime(objects, now)
	if findings := judge(election, status, now); len(findings) > 0 || !fencing {
		return findings, nil
	}
	return judgeFencing(leaderOf(election, now), status, now), nil
}

func findLease(ctx context.Context, objects *kube.Snapshot, name string) (*coordinationv1.Lease, error) {
	if client := objects.Client(); client != nil {
		return getLease(ctx, client, name)
	}
	for i, lease := range objects.Leases {
		if lease.Namespace == kube.Namespace && lease.Name == name {
			return &objects.Leases[i], nil
		}
	}
	return nil, nil
}

// showsAbsence reports whether a dump is whole enough that a Lease which it lacks does not exist.
func showsAbsence(dump *kube.Snapshot) bool {
	_, unread := dump.KubeadmConfig()
	return unread == nil && len(dump.Leases) > 0
}

// clusterTime goes by the newest Lease, so that neither the age of a dump nor a fast clock here makes a watcher look dead.
func clusterTime(objects *kube.Snapshot, now time.Time) time.Time {
	var newest time.Time
	for _, lease := range objects.Leases {
		if renewed := lease.Spec.RenewTime; renewed != nil && renewed.After(newest) {
			newest = renewed.Time
		}
	}
	if newest.IsZero() || newest.After(now) {
		return now
	}
	return newest
}

func judge(election *coordinationv1.Lease, status Status, now time.Time) bootstrap.Findings {
	if leader := leaderOf(election, now); leader != "" {
		// The others wait for as long as it holds the Lease. A watcher of an earlier release makes no report.
		if report := status.Reports[leader]; report.isFresh(now) && report.Problem != "" {
			return down([]string{leader + ": " + report.Problem}, report.Fix)
		}
		return nil
	}

	var reasons []string
	var fix string
	machines := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(status.Reports)) {
		report := status.Reports[name]
		if report.isFresh(now) && report.Problem == "" {
			return nil // it is about to take the Lease
		}
		reason := report.Problem
		if reason == "" {
			reason = "has not been heard of since " + report.Time.UTC().Format(time.RFC3339)
		}
		reasons, fix = lists.Union(reasons, reason), cmp.Or(fix, report.Fix)
		machines[reason] = append(machines[reason], name)
	}
	if len(reasons) == 0 {
		return down([]string{fmt.Sprintf("none holds the Lease %s/%s, and none has said why", kube.Namespace, ElectionLease)}, "")
	}
	return down(lists.Map(reasons, func(reason string) string { return term.List(machines[reason]) + ": " + reason }), fix)
}

// leaderOf returns the machine whose watcher holds the Lease, or nothing.
func leaderOf(election *coordinationv1.Lease, now time.Time) string {
	if election == nil || election.Spec.RenewTime == nil {
		return ""
	}
	duration := time.Duration(ptr.Deref(election.Spec.LeaseDurationSeconds, 0)) * time.Second
	if now.After(election.Spec.RenewTime.Add(duration)) {
		return ""
	}
	machine, _, _ := strings.Cut(ptr.Deref(election.Spec.HolderIdentity, ""), "_")
	return machine
}

func down(reasons []string, fix string) bootstrap.Findings {
	message := "no watcher can act, so a node that is powered off keeps its volumes\n" + strings.Join(reasons, "\n")
	return bootstrap.Findings{checks.WatcherDown.Finding("recover --watch", message, cmp.Or(fix, fixStart+"; "+fixJournal))}
}
