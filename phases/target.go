package phases

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/recovery"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vcenter"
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
	// Confirm is asked before the first change, and stops the run with an error. Nil means yes.
	Confirm func(question string) error
	// ConfirmTyped has a person type a word for what only a person can vouch for. Nil means no.
	ConfirmTyped func(question, word string) error

	cluster  string
	sessions vcenter.Sessions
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

// Close logs out of vCenter.
func (o *TargetOptions) Close() { o.sessions.Close() }

func (o *TargetOptions) open(ctx context.Context) (target recovery.Target, err error) {
	switch {
	case len(validation.IsDNS1123Subdomain(o.Node)) > 0:
		return target, input.Errorf("%q cannot be a Node's name; give the one that `kubectl get nodes` shows", o.Node)
	case o.Topology != "" || o.Bundle != "":
		return target, input.Errorf("a saved topology does not prove what a VM is doing now; give cluster.yaml and let this ask vCenter")
	case o.Objects != "" && !o.DryRun:
		return target, input.Errorf("--objects needs --dry-run: a dump does not prove what a node is doing now")
	}
	source := o.source()
	cluster, err := source.Cluster()
	if err != nil {
		return target, err
	}
	target = recovery.Target{Name: o.Node, Declared: cluster, Gate: o.gate(), Progress: o.progress()}
	if o.Objects != "" {
		if target.Dump, err = kube.ReadDump(o.Objects); err == nil {
			err = identity.CheckSettings(target.Dump, cluster, o.Objects)
		}
	} else if target.Client, err = kube.Connect(o.Kubeconfig); err == nil {
		err = identity.CheckCluster(ctx, target.Client, &bootstrap.Plan{Cluster: cluster}, "")
	}
	o.cluster = cluster.Name
	if err == nil {
		o.sessions, err = source.Open(ctx, cluster)
	}
	target.Finder = o.sessions
	return target, err
}

func (o *TargetOptions) report(verdict *recovery.Verdict) NodeReport {
	report := NodeReport{Node: o.Node, VM: string(recovery.Unknown), Actions: []NodeAction{}}
	if verdict != nil {
		report.VM, report.Path, report.Findings = string(verdict.VM), verdict.Path(), verdict.Findings
		for _, action := range verdict.Actions {
			report.Actions = append(report.Actions, NodeAction(action))
		}
	}
	return report
}

// confirm shows the actions and asks. claim, if there is one, is vouched for by typing word.
func (o *TargetOptions) confirm(verdict *recovery.Verdict, claim, word string) error {
	if o.VMDeleted {
		claim, word = fmt.Sprintf("You vouch that the VM of %s is deleted. If it is only hidden from this account, its volumes can be corrupted.", o.Node), o.Node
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
	o.progress().Printf("%s: %s\n%s", strings.TrimSpace("VM "+verdict.Path()), verdict.VM, table.String())

	switch {
	case claim != "" && o.ConfirmTyped == nil:
		return errors.New("only a person can vouch for that, and there is nobody to ask")
	case claim != "":
		return o.ConfirmTyped("Cluster "+o.cluster+": "+claim, word)
	case o.Confirm != nil:
		return o.Confirm("Go ahead in cluster " + o.cluster + "?")
	}
	return nil
}

// patiently runs a step that waits, with a limit unless the context has one already.
func patiently(ctx context.Context, limit time.Duration, step func(context.Context) error) error {
	if _, limited := ctx.Deadline(); limited {
		return step(ctx)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("%s have passed; running the command again goes on from here", limit))
	defer cancel()
	return step(ctx)
}
