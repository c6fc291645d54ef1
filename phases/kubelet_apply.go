package phases

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// KubeletApply changes this node's kubelet, proves the change, and undoes it if it fails.
func KubeletApply() Workflow[*KubeletRun] {
	return Workflow[*KubeletRun]{
		{Name: "plan", Summary: "Work out the change", Required: true, Run: planKubeletApply},
		{Name: "trial", Summary: "Make the change, and prove it or undo it", Run: tryKubeletChange},
	}
}

// KubeletRollback undoes the last [KubeletApply] or, if a change was cut off, that one.
func KubeletRollback() Workflow[*KubeletRun] {
	planned := func(r *KubeletRun) bool { return r.plan != nil }
	return Workflow[*KubeletRun]{
		{Name: "plan", Summary: "Undo a change that was cut off, or work out the way back", Required: true, Run: planKubeletRollback},
		{Name: "trial", Summary: "Make the change, and prove it or undo it", Run: tryKubeletChange, When: planned},
	}.guarded()
}

// KubeletRun is one run of [KubeletApply], [KubeletFlags] or [KubeletRollback]. Close it afterwards.
type KubeletRun struct {
	Options
	// Root is a copy of a node's files to work on in place of this machine. Nothing is restarted then.
	Root string
	// Drained says that the node is drained, so that the CPU and memory managers' state may be discarded.
	Drained bool

	// File holds the fields to change, for KubeletApply. The path - stands for Stdin.
	// Without it, the node is brought to its pool's settings in Bundle.
	File  string
	Stdin io.Reader
	// Node is this VM's name in Bundle. It is needed where nothing tells the VM's UUID, as in a copy.
	Node string
	// MoveFlags removes the flags that set the same fields.
	MoveFlags bool

	// Interrupted makes KubeletRollback undo only a change that was cut off, and wait for one that is under way.
	Interrupted bool

	// The run fills in the rest.

	Result   KubeletResult
	Findings bootstrap.Findings

	frame
	// toPool asks for the pool's settings, wherever the plan comes from.
	toPool bool
	// afterFlags, in a rehearsal, holds the kubelet as it was just read, and the flags that it gets first.
	afterFlags *comparedFlags
	plan       *reconfig.Plan
}

// KubeletResult says what a run did to a kubelet.
type KubeletResult struct {
	// Undone says that a change had been cut off, and was undone first.
	Undone bool `json:"undone"`
	// KubeletChange is nil for a rollback that had no more to do than that.
	*KubeletChange
}

// KubeletChange is a change to one kubelet. It holds no secret.
type KubeletChange struct {
	Changes []SettingChange `json:"changes"`
	// Flags lists what [KubeletFlags] changes.
	Flags []FlagChange `json:"flags,omitempty"`
	// MovedFlags lists the flags that are removed, and Files the files that are written or removed.
	MovedFlags []string `json:"movedFlags,omitempty"`
	Files      []string `json:"files"`
	Restart    bool     `json:"restart"`
	// ReadBack says that the running kubelet reported the values.
	ReadBack bool `json:"readBack"`
}

// SettingChange has a kubelet setting's Name, and the values that it goes From and To, as JSON.
type SettingChange = reconfig.SettingChange

// begin forgets an earlier run's plan, which a rollback must never carry out.
func (r *KubeletRun) begin() *run.Context {
	r.plan, r.Result = nil, KubeletResult{}
	return r.start(r.Options, &r.Findings)
}

func planKubeletApply(ctx context.Context, r *KubeletRun) error {
	if r.File == "" && r.Bundle != "" || r.toPool {
		return planKubeletFromBundle(ctx, r)
	}
	rc := r.begin()
	name, text, err := input.ReadFileOrStdin(r.File, r.Stdin)
	if err != nil {
		return err
	}
	request, err := reconfig.ParseRequest(name, text)
	if err != nil {
		return err
	}
	if _, err := rc.OpenNode(ctx, r.Root); err != nil {
		return err
	}
	before, err := r.lockKubelet(ctx, "kubelet apply")
	if err != nil {
		return err
	}
	return r.adopt(reconfig.PlanLocal(before, request, reconfig.Options{MoveFlags: r.MoveFlags, Drained: r.Drained}))
}

func planKubeletFromBundle(ctx context.Context, r *KubeletRun) error {
	rendered, self, err := r.identify(ctx)
	if err != nil {
		return err
	}
	var before reconfig.Baseline
	if flags := r.afterFlags; flags != nil {
		before, err = flags.before.AfterFlags(flags.rendered)
	} else {
		before, err = r.lockKubelet(ctx, "kubelet apply")
	}
	if err != nil {
		return err
	}
	return r.adopt(reconfig.PlanRendered(before, reconfig.Rendered{
		Cluster: []byte(rendered.Templates.KubeletConfiguration), DropIn: self.Files[templates.DropInFile],
		Services: self.Cluster.Network.Services()[0], Resolved: self.Host.Exists(kubelet.ResolvedConf),
	}, reconfig.Options{MoveFlags: r.MoveFlags, Drained: r.Drained}))
}

func planKubeletRollback(ctx context.Context, r *KubeletRun) error {
	rc := r.begin()
	h, err := rc.OpenNode(ctx, r.Root)
	if err != nil {
		return err
	}
	if r.Interrupted {
		r.Result.Undone, err = rc.Trial().Guard(ctx)
		return err
	}
	if r.Result.Undone, err = rc.LockNode(ctx, "kubelet rollback"); err != nil || r.Result.Undone {
		return err
	}
	before, err := r.readKubelet(ctx)
	if err != nil {
		return err
	}
	return r.adopt(reconfig.PlanRollback(h, before, reconfig.Options{Drained: r.Drained}))
}

// identify begins a run that goes by the plan, and finds this node in it.
func (r *KubeletRun) identify(ctx context.Context) (*bundle.Bundle, *node.Local, error) {
	rc := r.begin()
	rendered, err := rc.Bundle(ctx)
	if err != nil {
		return nil, nil, err
	}
	if _, err := rc.OpenNode(ctx, r.Root); err != nil {
		return nil, nil, err
	}
	self, err := rc.Identify(ctx, r.Node)
	return rendered, self, err
}

// lockKubelet takes the node's lock, and only then reads the kubelet.
func (r *KubeletRun) lockKubelet(ctx context.Context, holder string) (_ reconfig.Baseline, err error) {
	if r.Result.Undone, err = r.rc.LockNode(ctx, holder); err != nil {
		return reconfig.Baseline{}, err
	}
	return r.readKubelet(ctx)
}

// readKubelet takes the release from cluster.yaml where a copy cannot tell it.
func (r *KubeletRun) readKubelet(ctx context.Context) (reconfig.Baseline, error) {
	service := r.rc.Trial().Service
	before, err := reconfig.ReadBaseline(ctx, service)
	switch {
	case !service.Host.Live() && errors.Is(err, kubelet.ErrNoUnit):
		return before, diag.Problems{{
			File:    service.Host.Root,
			Message: "holds none of the kubelet's files",
			Fix:     "give --root the folder that holds the copy of a node's etc and var",
		}}
	case service.Host.Live() || err != nil:
		return before, err
	}
	cluster, err := r.rc.OptionalConfig()
	if cluster != nil {
		before.Config, err = before.Config.CommandLine.ForRelease(cluster.Minor()).Config()
	}
	return before, err
}

// adopt makes a plan the run's, unless its findings refuse it.
func (r *KubeletRun) adopt(plan *reconfig.Plan, err error) error {
	if err != nil {
		return err
	}
	if err := r.rc.Note(plan.Findings...); err != nil {
		return err
	}
	r.plan = plan
	r.Result.KubeletChange = &KubeletChange{
		Changes: plan.Differences, Flags: plan.FlagChanges, MovedFlags: plan.MovedFlags, Files: plan.Files, Restart: plan.Restart,
	}
	r.rc.Preview(r.Result.describe())
	return nil
}

func (c *KubeletChange) describe() string {
	var text strings.Builder
	for _, change := range c.Flags {
		text.WriteString("Flags: " + change.String() + "\n")
	}
	var rows [][]string
	for _, change := range c.Changes {
		rows = append(rows, []string{change.Name, change.From.String(), change.To.String()})
	}
	if len(rows) > 0 {
		term.Table(&text, []string{"SETTING", "FROM", "TO"}, rows)
	} else if len(c.Flags) == 0 {
		text.WriteString("No setting changes its value.\n")
	}
	if len(c.MovedFlags) > 0 {
		text.WriteString("Flags to remove: " + strings.Join(c.MovedFlags, ", ") + "\n")
	}
	return text.String()
}

func tryKubeletChange(ctx context.Context, r *KubeletRun) error {
	outcome, err := r.rc.Trial().Run(ctx, r.plan)
	r.Result.ReadBack = outcome.ReadBack
	return r.rc.Judge(outcome.Findings, err)
}
