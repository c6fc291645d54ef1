package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

// readLock reports who holds the cluster's lock, and notes whether `apply` is the wrong advice for now.
func (d *diagnosis) readLock(ctx context.Context) error {
	holds, err := clusterlock.Report(ctx, d.objects, d.now)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		d.notChecked("lock", err, "whether a control plane's upgrade, a rollout or a removal holds the cluster's lock")
	}
	d.add(holds...)
	switch {
	case len(holds) > 0:
		d.beforeApply = fmt.Sprintf("first see to the finding %s, and then run this again", holds[0].Check)
	case d.controlPlaneIsBehind():
		d.beforeApply = "first upgrade every control plane (`kubeadm-vsphere upgrade plan`)"
	case d.inTreePod() != "":
		d.beforeApply = "first run `kubeadm-vsphere migrate`"
	}
	return nil
}

// notePlanErrors holds back the advice to run `apply` if the plan would stop it. A node that is down keeps its place there.
func (d *diagnosis) notePlanErrors() {
	if d.declared == nil || d.beforeApply != "" {
		return
	}
	down := []string{checks.VMPoweredOff.ID, checks.VMUnreachable.ID, checks.ToolsNotRunning.ID}
	if d.planFindings.Ignore(append(down, d.declared.IgnoreChecks...)).Err() != nil {
		d.beforeApply = "first mend what `kubeadm-vsphere check` reports"
	}
}

// controlPlaneIsBehind reports whether an API server is of an earlier minor release than cluster.yaml's.
func (d *diagnosis) controlPlaneIsBehind() bool {
	if d.declared == nil {
		return false
	}
	var releases []string
	for i := range d.objects.Pods {
		if mirror := controlplane.Mirror(&d.objects.Pods[i]); mirror != nil && mirror.Component == controlplane.APIServer {
			releases = append(releases, kube.ImageTag(mirror.Container().Image))
		}
	}
	if len(releases) == 0 {
		for i := range d.objects.Nodes {
			if n := &d.objects.Nodes[i]; kube.IsControlPlane(n) {
				releases = append(releases, n.Status.NodeInfo.KubeletVersion)
			}
		}
	}
	return slices.ContainsFunc(releases, func(tag string) bool { return release.IsBefore(tag, fmt.Sprintf("1.%d", d.declared.Minor())) })
}

// applyFix adds to a manual fix that `apply` can do it, if there is a cluster.yaml and nothing must come first.
func (d *diagnosis) applyFix(byHand string) string {
	if d.declared == nil || d.beforeApply != "" {
		return byHand
	}
	return byHand + "; `kubeadm-vsphere apply` does that from cluster.yaml, with --adopt for an addon that it did not install"
}

// runApply is the fix for what only `apply` mends.
func (d *diagnosis) runApply() string {
	if d.beforeApply != "" {
		return d.beforeApply
	}
	return "run `kubeadm-vsphere apply`"
}

// driftFix is the fix for a difference from cluster.yaml.
func (d *diagnosis) driftFix() string { return d.runApply() + ", or change cluster.yaml to match" }
