package phases

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/backups"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/join"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/recovery"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/reset"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// HostReset takes kubeadm's state and this tool's off the machine that it runs on, once that has left its cluster.
func HostReset() Workflow[*HostResetRun] {
	return Workflow[*HostResetRun]{
		{Name: "inspect", Summary: "See that the cluster has let this VM go", Required: true, Run: inspectOwnReset},
		{Name: "reset", Summary: "Take the state off this VM", Run: resetOwnHost},
	}
}

// HostResetRun is one run of [HostReset].
type HostResetRun struct {
	Options
	// AbandonInit allows the reset of a control plane whose init has not finished. A person must vouch for it.
	AbandonInit bool
	// RequestFile is how [Reset] passes on what it has seen in the cluster.
	RequestFile string

	// The run fills in the rest.

	Result   ResetResult
	Findings bootstrap.Findings

	frame
	reset reset.Reset
}

// ResetResult says what a reset has done or, in a dry run, would do.
type ResetResult struct {
	Node    string `json:"node"`
	Changed bool   `json:"changed"`
	// AbandonsInit says that an unfinished init is given up.
	AbandonsInit bool     `json:"abandonsInit"`
	Steps        []string `json:"steps"`
	Kept         []Kept   `json:"kept"`
}

// Kept has the Path of something that a reset leaves on the machine, and says what it Holds.
type Kept = reset.Kept

func inspectOwnReset(ctx context.Context, r *HostResetRun) error {
	rc := r.start(r.Options, &r.Findings)
	h, err := rc.OpenNode(ctx, "")
	if err != nil {
		return err
	}
	units := []string{wellknown.AgentUnit, recovery.WatchUnit, backups.TimerUnit, backups.ServiceUnit}
	r.reset = reset.Reset{Host: h, AbandonInit: r.AbandonInit, Units: units, Progress: rc.Progress}
	r.reset.DropIns = []string{recovery.WatchDropIn}
	if r.RequestFile != "" {
		text, err := input.ReadFile(r.RequestFile)
		if err != nil {
			return err
		}
		if err := json.Unmarshal(text, &r.reset.Request); err != nil {
			return diag.Problems{{File: r.RequestFile, Message: err.Error(), Fix: "leave out --request"}}
		}
	}
	return r.inspect(ctx)
}

func (r *HostResetRun) inspect(ctx context.Context) (err error) {
	if r.reset.UnfinishedInit, err = join.HasUnfinishedInit(r.reset.Host); err != nil {
		return err
	}
	if err := r.reset.Inspect(ctx); err != nil {
		return err
	}
	steps := append([]string{}, lists.Map(r.reset.Steps, func(step reset.Step) string { return step.Text })...)
	r.Result = ResetResult{Node: r.reset.Name, AbandonsInit: r.reset.Abandons, Steps: steps, Kept: r.reset.Kept}
	return nil
}

func resetOwnHost(ctx context.Context, r *HostResetRun) error {
	if r.DryRun {
		return r.reset.Run(ctx)
	}
	agreed := r.Result
	if len(agreed.Steps) > 0 && !r.reset.Vouched {
		if err := confirmReset(r.rc, agreed); err != nil {
			return err
		}
	}
	// To undo a kubelet change that was cut off would restart the kubelet, which would register its Node again.
	unlock, err := r.reset.Host.Flock("host reset") //nolint:forbidigo // that change goes with all the rest
	if err != nil {
		return err
	}
	r.rc.Defer(unlock)
	if err := r.inspect(ctx); err != nil {
		return err
	}
	if len(r.Result.Steps) > 0 && len(agreed.Steps) == 0 || r.Result.AbandonsInit && !agreed.AbandonsInit {
		return diag.WithFix(errors.New("another command has changed this VM meanwhile"), "run this again")
	}
	err = r.reset.Run(ctx)
	r.Result.Changed = len(r.Result.Steps) > 0
	return err
}

// confirmReset shows the steps and asks.
func confirmReset(rc *run.Context, planned ResetResult) error {
	rc.Progress.Printf("On %s:\n  %s", planned.Node, strings.Join(planned.Steps, "\n  "))
	if planned.AbandonsInit {
		return rc.ConfirmTyped("You vouch that nothing uses the cluster that "+planned.Node+" began. Its keys and etcd's data will be deleted.",
			planned.Node)
	}
	return rc.Confirm("Reset " + planned.Node + "?")
}
