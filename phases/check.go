package phases

import (
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
)

// Check finds what would go wrong with the VMs, and with the files that [Render] would write.
func Check() Workflow[*CheckRun] {
	return Workflow[*CheckRun]{
		{Name: "plan", Summary: "Decide who each node is, and check it", Required: true, Run: checkPlan},
		{Name: "files", Summary: "Build the files, and check them", Run: checkFiles},
	}
}

// CheckRun is one run of [Check]. It has its results also if it is refused.
type CheckRun struct {
	Options

	// The run fills in the rest.

	Plan     *bootstrap.Plan
	Findings bootstrap.Findings

	frame
}

func checkPlan(ctx context.Context, r *CheckRun) error {
	rc := r.start(r.Options, &r.Findings)
	if err := loadRenderable(ctx, rc); err != nil {
		return err
	}
	plan, findings, err := rc.CheckPlan(ctx)
	r.Plan = plan
	return rc.Judge(findings, err)
}

func checkFiles(ctx context.Context, r *CheckRun) error {
	built, err := wait.Result(ctx, bundle.DryRun, r.Plan)
	if err != nil {
		return err
	}
	return r.rc.CheckBuilt(r.Plan, built)
}
