package phases

import (
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
)

// KubeletFlags gives this node's kubelet the kubeletExtraArgs of its pool, proves the change, and undoes it if it fails.
func KubeletFlags() Workflow[*KubeletRun] {
	return Workflow[*KubeletRun]{
		{Name: "plan", Summary: "Work out the change", Required: true, Run: planKubeletFlags},
		{Name: "trial", Summary: "Make the change, and prove it or undo it", Run: tryKubeletChange},
	}.guarded()
}

// FlagChange has a kubelet flag's Name, and the values that it goes From and To. It shows no secret.
type FlagChange = reconfig.FlagChange

func planKubeletFlags(ctx context.Context, r *KubeletRun) error {
	_, self, err := r.identify(ctx)
	if err != nil {
		return err
	}
	before, err := r.lockKubelet(ctx, "kubelet flags")
	if err != nil {
		return err
	}
	rendered, err := renderedFlags(self)
	if err != nil {
		return err
	}
	return r.adopt(reconfig.PlanFlags(before, rendered, reconfig.Options{Drained: r.Drained}))
}

func renderedFlags(self *node.Local) (reconfig.RenderedFlags, error) {
	return reconfig.ReadRenderedFlags(self.Host, self.Pool.Name, self.Cluster.Minor(), self.Files)
}

// comparedFlags is the kubelet as a report has found it, and the flags that it gets before its settings change.
type comparedFlags struct {
	before   reconfig.Baseline
	rendered reconfig.RenderedFlags
}

func reportKubeletFlags(ctx context.Context, r *HostReportRun) error {
	if r.self.Files == nil {
		return nil // the release is too old to have a bundle
	}
	rendered, err := renderedFlags(r.self.Local)
	if err != nil {
		return err
	}
	before, err := reconfig.ReadBaseline(ctx, r.rc.Trial().Service)
	if err != nil {
		return err
	}
	r.flags = &comparedFlags{before, rendered}
	plan, err := reconfig.PlanFlags(before, rendered, reconfig.Options{})
	if err != nil {
		return err
	}
	r.Result.KubeletFlags, r.Result.UnrecordedFlags = plan.FlagChanges, len(plan.FlagChanges) == 0 && len(plan.Files) > 0
	if r.behind {
		return nil // the upgrade brings the flags, and has judged them for the kubelet that gets them
	}
	for i, finding := range plan.Findings {
		if finding.Check == checks.KubeletDrainAdvised.ID {
			plan.Findings[i].Fix = "`up` does not drain for a flag; where that matters, drain the node first"
		}
	}
	return r.adopt(plan.Findings, nil)
}
