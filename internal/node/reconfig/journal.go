package reconfig

import (
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// journal is written before a change and again once it stands. That second write is the moment at which the new state begins.
type journal struct {
	// Pending is a change that is not confirmed. Whoever holds the lock and finds one undoes it.
	Pending *record `json:"pending,omitempty"`
	// History lists the changes that rollback can undo, the last one last.
	History []record `json:"history,omitempty"`
}

var journalFile = host.State[journal]{Name: "kubelet.json", Version: 1}

// record holds all that it takes to undo a change.
type record struct {
	Edits []edit `json:"edits"`
	// State holds the kubelet's own state files as they were.
	State []kubelet.File `json:"state,omitempty"`
	// Restart says that the kubelet is restarted.
	Restart bool `json:"restart"`
}

type edit struct {
	Before kubelet.File `json:"before"`
	After  kubelet.File `json:"after"`
}

func addToHistory(past []record, this record) []record {
	const kept = 10
	if len(this.Edits) == 0 {
		return past
	}
	this.State = nil
	return append(past[max(0, len(past)+1-kept):], this)
}

// Interrupted reports a change that is under way, or was cut off and is not yet undone.
func Interrupted(node *host.Host) bootstrap.Findings {
	if state, _, _ := journalFile.Read(node); state.Pending == nil {
		return nil
	}
	return bootstrap.Findings{checks.KubeletChangeInterrupted.Finding(kubelet.Unit,
		"a change is under way or was cut off, so the files may hold settings that were never confirmed",
		"wait for it to end, or run `kubeadm-vsphere kubelet rollback --interrupted`")}
}

// PlanRollback works out the change that undoes the last `kubelet apply`.
func PlanRollback(node *host.Host, before Baseline, options Options) (*Plan, error) {
	state, _, err := journalFile.Read(node)
	if err != nil {
		return nil, err
	}
	if len(state.History) == 0 {
		return nil, diag.Problems{{
			Message: "there is no change by `kubelet apply` to undo on this node",
			Fix:     "to undo a rollout, put cluster.yaml back and run `kubeadm-vsphere kubelet rollout`",
		}}
	}
	var files []kubelet.File
	for _, e := range slices.Backward(state.History[len(state.History)-1].Edits) {
		if untouched, err := e.After.IsOn(node); err != nil {
			return nil, err
		} else if !untouched {
			return nil, diag.WithFix(fmt.Errorf("%s was edited after the last change, and a rollback would lose that edit", e.After.Path),
				"apply the earlier values with `kubelet apply` instead")
		}
		files = append(files, e.Before)
	}
	after, err := before.Config.CommandLine.Config(files...)
	if err != nil {
		return nil, err
	}
	plan := newPlan(before, after, nil)
	plan.discardStateIf(options.Drained)
	plan.history = func(past []record, _ record) []record { return past[:max(0, len(past)-1)] }
	return plan, nil
}
