package reconfig

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// PlanFlags works out the change that gives this node's kubelet the flags of cluster.yaml. The node's record changes with them.
func PlanFlags(before Baseline, rendered RenderedFlags, options Options) (*Plan, error) {
	merge, err := rendered.Merge(before.Config.CommandLine, before.Running.Flags)
	if err != nil {
		return nil, err
	}
	after, err := merge.Line.Config(merge.record...)
	if err != nil {
		return nil, err
	}
	plan := newPlan(before, after, nil)
	plan.FlagChanges, plan.ofFlags = merge.Changes, true
	plan.restartIf(len(merge.Changes) > 0)
	plan.Findings = append(plan.Findings, merge.Findings...)
	if !options.Drained {
		plan.refuseUndrained()
	}
	plan.discardStateIf(options.Drained)
	return plan, nil
}

// AfterFlags returns the kubelet as it will be once [PlanFlags] is carried out, for planning what comes next.
func (s Baseline) AfterFlags(rendered RenderedFlags) (Baseline, error) {
	merge, err := rendered.Merge(s.Config.CommandLine, s.Running.Flags)
	if err != nil || len(merge.Changes) == 0 {
		return s, err
	}
	config, err := merge.Line.Config()
	return Baseline{Config: config, Running: kubelet.Running{Unread: errors.New("its flags are yet to change")}}, err
}

func (p *Plan) refuseUndrained() {
	for _, difference := range p.Differences {
		if difference.NeedsDrain(p.after.Settings.Fields()) {
			p.Findings = append(p.Findings, checks.ChangeUnsupported.Finding(difference.Name,
				"cannot be changed by a flag under running pods, since that "+difference.DrainReason(),
				"drain the node, and run `kubeadm-vsphere kubelet flags --bundle DIR --drained` there"))
		}
	}
}

// readBackFlags looks at the process, which needs no rights in the cluster, and so works on every node.
func (t Trial) readBackFlags(ctx context.Context, plan *Plan) (Outcome, error) {
	if !plan.Restart {
		return Outcome{ReadBack: plan.before.Running.Flags != nil}, nil
	}
	if err := t.runsWith(ctx, plan.after.CommandLine, plan.FlagChanges); err != nil {
		return Outcome{}, err
	}
	return Outcome{ReadBack: true}, nil
}

func (t Trial) runsWith(ctx context.Context, line *kubelet.CommandLine, changes []FlagChange) error {
	running := t.RunningFlags(ctx)
	if running == nil {
		return errors.New("the command line of the kubelet's process cannot be read")
	}
	for _, change := range changes {
		if got, want := kubelet.Values(running, change.Name), kubelet.Values(line.Flags, change.Name); !slices.Equal(got, want) {
			return fmt.Errorf("the kubelet's process has %q for --%s, and not %q", shown(change.Name, got), change.Name, shown(change.Name, want))
		}
	}
	return nil
}
