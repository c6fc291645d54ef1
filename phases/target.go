package phases

import (
	"context"
	"errors"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/fencing"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// TargetOptions names the node that Recover, UndoRecover or Remove acts on. They
// always ask vCenter itself, and refuse a saved topology. Call Close after the run.
type TargetOptions struct {
	Options
	Node string
	// Objects is the output of kubectl get, which a dry run may read in place of the cluster.
	Objects string
	// VMDeleted vouches that the VM no longer exists.
	VMDeleted bool
	// Confirm is asked before the first change, and stops the run with an error. If set, it takes the place of Approve.
	Confirm func(question string) error
	// ConfirmTyped has a person type a word for what only a person can vouch for. If set, it takes the place of Approve.
	ConfirmTyped func(question, word string) error

	frame
	findings bootstrap.Findings
}

// NodeReport is what a run found out about its node, and what it set out to do.
type NodeReport struct {
	Node string `json:"node"`
	// VM is running, powered-off, deleted or unknown.
	VM string `json:"vm"`
	// Path is the VM's inventory path, if it was found.
	Path    string       `json:"path,omitempty"`
	Actions []NodeAction `json:"actions"`
	// Findings holds what was not checked. A refusal is the run's error instead.
	Findings bootstrap.Findings `json:"-"`
}

// NodeAction is one change and what it is made to.
type NodeAction struct {
	Action  string `json:"action"`
	Subject string `json:"subject"`
}

// approve puts Confirm and ConfirmTyped before Approve.
func (o *TargetOptions) approve(q Question) error {
	switch {
	case q.Word == "" && o.Confirm != nil:
		return o.Confirm(q.Text)
	case q.Word != "" && o.ConfirmTyped != nil:
		return o.ConfirmTyped(q.Text, q.Word)
	case o.Approve != nil:
		return o.Approve(q)
	case q.Word != "":
		return run.ErrNobodyVouches
	}
	return nil
}

func (o *TargetOptions) open(ctx context.Context) (fencing.Target, error) {
	if err := o.begin(); err != nil {
		return fencing.Target{}, err
	}
	return o.connect(ctx)
}

func (o *TargetOptions) begin() error {
	options := o.Options
	options.Approve = o.approve
	o.start(options, &o.findings)
	switch {
	case len(validation.IsDNS1123Subdomain(o.Node)) > 0:
		return diag.Inputf("%q cannot be a Node's name; give the one that `kubectl get nodes` shows", o.Node)
	case o.Objects != "" && !o.DryRun:
		return diag.Inputf("--objects needs --dry-run: a dump does not prove what a node is doing now")
	}
	return nil
}

func (o *TargetOptions) connect(ctx context.Context) (fencing.Target, error) {
	target, err := openTarget(ctx, o.rc, o.Objects)
	target.Name, target.Override.VMDeleted = o.Node, o.VMDeleted
	return target, err
}

var errSavedTopology = diag.Inputf("a saved topology does not prove what a VM is doing now; give cluster.yaml and let this ask vCenter")

// openTarget connects to the cluster, or reads a dump of it, and logs in to vCenter until the run is closed.
func openTarget(ctx context.Context, rc *run.Context, dump string) (target fencing.Target, err error) {
	target = fencing.Target{Gate: rc.Gate, Progress: rc.Progress}
	if !rc.ReadsVCenter() {
		return target, errSavedTopology
	}
	cluster, err := rc.Config()
	if err != nil {
		return target, err
	}
	if dump != "" {
		target.Dump, err = rc.Dump(dump)
	} else {
		target.Client, err = rc.ClusterByVMs(ctx)
	}
	if err != nil {
		return target, err
	}
	sessions, err := rc.LogIn(ctx, cluster)
	if err == nil {
		rc.Defer(sessions.Close)
		target.Finder = sessions
	}
	return target, err
}

func (o *TargetOptions) report(verdict *fencing.Verdict) NodeReport {
	report := NodeReport{Node: o.Node, VM: string(fencing.Unknown), Actions: []NodeAction{}}
	if verdict != nil {
		report.VM, report.Path, report.Findings = string(verdict.VM), verdict.Path(), verdict.Findings
		for _, action := range verdict.Actions {
			report.Actions = append(report.Actions, NodeAction(action))
		}
	}
	return report
}

// confirm shows the actions and asks. claim, if there is one, is vouched for by typing word.
func (o *TargetOptions) confirm(verdict *fencing.Verdict, claim, word string) error {
	if o.VMDeleted {
		claim = "You vouch that the VM of " + o.Node + " is deleted. If it is only hidden from this account, its volumes can be corrupted."
		word = o.Node
	}
	// A claim counts even with nothing to do: the answer rests on it, and a later phase may find work.
	if o.DryRun || len(verdict.Actions) == 0 && claim == "" {
		return nil
	}
	var rows [][]string
	for _, action := range verdict.Actions {
		rows = append(rows, []string{action.Action, action.Subject})
	}
	var table strings.Builder
	term.Table(&table, []string{"ACTION", "SUBJECT"}, rows)
	o.rc.Progress.Printf("%s: %s\n%s", strings.TrimSpace("VM "+verdict.Path()), verdict.VM, table.String())
	if claim != "" {
		return o.rc.ConfirmTyped(claim, word)
	}
	return o.rc.Confirm("Go ahead?")
}

// withDefaultTimeout runs a step that waits, with a limit unless the context has one already.
func withDefaultTimeout(ctx context.Context, limit time.Duration, step func(context.Context) error) error {
	ctx, cancel := wait.WithDefaultTimeout(ctx, limit)
	defer cancel()
	err := step(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return diag.WithFix(err, "run the command again, which goes on from here")
	}
	return err
}
