package phases

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
)

// How Up runs this program on the nodes.

// bundleFolder is where a node's command finds its part of the bundle.
const bundleFolder = "bundle"

// command is one of this program's, with the node's part of the bundle.
func (r *UpRun) command(node bootstrap.Node, args ...string) remote.Command {
	files := map[string][]byte{}
	for name, content := range r.bundle.ForNode(r.plan, node) {
		files[path.Join(bundleFolder, name)] = content
	}
	maps.Copy(files, r.script)
	args = append(slices.Clip(args), "--bundle", bundleFolder)
	if len(r.IgnoreChecks) > 0 {
		args = append(slices.Clip(args), "--ignore-checks", strings.Join(r.IgnoreChecks, ","))
	}
	return remote.Command{Args: append(slices.Clip(args), "--yes"), Files: files, Wait: true}
}

// toldByThePlan holds the checks whose warnings on a node repeat the plan, with advice for a person who works there.
var toldByThePlan = []string{checks.Drift.ID, checks.UpgradeUnfinished.ID, checks.KubeletDrainAdvised.ID}

// execute runs a command that changes a node, shows its phases, and keeps its warnings.
func execute[Result any](ctx context.Context, r *UpRun, node bootstrap.Node, command remote.Command) (result Result, _ error) {
	machine, err := r.rc.Machine(ctx, node)
	if err != nil {
		return result, err
	}
	name := strings.Join(command.Args[:slices.IndexFunc(command.Args, isFlag)], " ")
	command.OnPhase = func(_, summary string) { r.board.Set(node.Name, name+": "+summary) }
	r.board.Set(node.Name, name)
	result, findings, err := remote.Result[Result](ctx, machine, command)
	for _, finding := range findings {
		if finding.Severity == bootstrap.SeverityWarning && !slices.Contains(toldByThePlan, finding.Check) {
			r.outcome.Add(converge.OnNode(node.Name, "", finding))
		}
	}
	return result, err
}

func isFlag(arg string) bool { return strings.HasPrefix(arg, "-") }

// run is execute for a command whose result is of no use.
func (r *UpRun) run(ctx context.Context, node bootstrap.Node, args ...string) error {
	_, err := execute[struct{}](ctx, r, node, r.command(node, args...))
	return err
}

// task is one kind of work on a node.
type task struct {
	// noun names it in a failure, and done says what the node is afterwards.
	noun, done string
	do         func(context.Context, converge.Node) error
}

// each does a task on so many nodes at a time. A worker's failure is kept for the end of the run; a control plane's ends it.
func (r *UpRun) each(ctx context.Context, nodes []converge.Node, limit int, t task) error {
	return sideBySide(ctx, r.outcome.Sound(nodes), limit, func(ctx context.Context, node converge.Node) error {
		if r.halted.Load() {
			return nil
		}
		r.outcome.Begin(node.Name)
		err := t.do(ctx, node)
		switch {
		case err == nil:
			r.board.Done(node.Name, t.done)
			return nil
		case ctx.Err() != nil:
			return diag.WithFix(fmt.Errorf("%s: %s was not seen to its end: %w", node.Name, t.noun, context.Cause(ctx)),
				"a command that had begun on a node goes on to its end; "+
					"run `kubeadm-vsphere "+r.commandName()+"` again, which waits for it and resumes")
		}
		r.board.Done(node.Name, t.noun+" has failed")
		failure := converge.FailureOf(r.commandName(), node.Name, t.noun, err)
		if node.IsWorker() {
			r.outcome.Fail(node.Name, failure)
			return nil
		}
		return stopsTheRun(failure)
	})
}

func (r *UpRun) commandName() string { return cmp.Or(r.resumeWith, "up") }

// stopsTheRun is a refusal if the node has refused, and otherwise says that the work could not be finished.
func stopsTheRun(failure bootstrap.Findings) error {
	if first := failure[0]; first.Check == checks.NodeFailed.ID {
		return diag.WithFix(errors.New(first.Subject+": "+first.Message), first.Fix)
	}
	return failure.Err()
}

// sideBySide calls do for each item in order, so many at a time. After an error it begins no more, and lets the others end.
func sideBySide[T any](ctx context.Context, items []T, limit int, do func(context.Context, T) error) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for _, item := range items {
		group.Go(func() error {
			if failed.Err() != nil {
				return nil
			}
			return do(ctx, item)
		})
	}
	return cmp.Or(group.Wait(), context.Cause(ctx))
}

func (r *UpRun) hasUnits() bool { return slices.ContainsFunc(r.work.Nodes, converge.Node.NeedsUnits) }

func enableNodeUnits(ctx context.Context, r *UpRun) error {
	enable := func(ctx context.Context, node converge.Node) error { return r.run(ctx, node.Node, "host", "units") }
	return r.each(ctx, lists.Filter(r.work.Nodes, converge.Node.NeedsUnits), r.parallel(), task{"enabling its units", "has its units", enable})
}
