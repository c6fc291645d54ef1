package phases

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/jointoken"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/reset"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// Reset runs [HostReset] over SSH on a VM that [Remove] has taken out of the cluster, so that it can join again.
func Reset() Workflow[*ResetRun] {
	return Workflow[*ResetRun]{
		{Name: "inspect", Summary: "See that the cluster has let the VM go, and that no volume is mounted", Required: true, Run: inspectReset},
		{Name: "reset", Summary: "Ask, and take kubeadm's state and ours off the VM", Run: resetOverSSH},
	}
}

// ResetRun is one run of [Reset].
type ResetRun struct {
	Options
	Node string
	// AbandonInit allows the reset of a control plane whose init has not finished. A person must vouch for it.
	AbandonInit bool

	// The run fills in the rest.

	Result   ResetResult
	Findings bootstrap.Findings

	frame
	node    bootstrap.Node
	machine remote.Machine
}

func inspectReset(ctx context.Context, r *ResetRun) error {
	rc := r.start(r.Options, &r.Findings)
	plan, err := rc.Plan(ctx)
	if err != nil {
		return err
	}
	if r.node, err = plannedNode(plan, r.Node); err != nil {
		return err
	}
	if r.machine, err = rc.Machine(ctx, r.node); err != nil {
		return err
	}
	request, err := r.request(ctx)
	if err != nil {
		return err
	}
	return r.runOnNode(ctx, request, "--dry-run")
}

func plannedNode(plan *bootstrap.Plan, name string) (bootstrap.Node, error) {
	if node, planned := plan.Node(name); planned {
		return node, nil
	}
	if slices.ContainsFunc(plan.LeftOut, func(n bootstrap.Node) bool { return n.Name == name || n.VM.Name == name }) {
		return bootstrap.Node{}, bootstrap.Findings{checks.HostUnreachable.Finding(name, "has no known name or address, so it cannot be reached",
			"power the VM on, or run `kubeadm-vsphere check` and mend what it reports for it")}.Err()
	}
	names := lists.Map(plan.Nodes, func(n bootstrap.Node) string { return n.Name })
	return bootstrap.Node{}, diag.Problems{{
		Message: fmt.Sprintf("no VM of cluster.yaml is the node %q; on a VM outside the pools, only `host reset` can run", name),
		Fix:     input.Suggest(name, names),
	}}
}

// request refuses while the cluster has the node. Where there is no cluster to ask, the VM has to judge for itself.
func (r *ResetRun) request(ctx context.Context) (reset.Request, error) {
	cluster, _ := r.rc.Config() // the plan has loaded it
	request := reset.Request{Endpoint: cluster.ControlPlane.Endpoint}
	if r.AbandonInit {
		return request, nil
	}
	client, err := r.rc.AdminCluster(ctx)
	_, refused := errors.AsType[*bootstrap.Refusal](err)
	switch {
	case errors.Is(err, run.ErrNoCluster):
		return request, nil
	case refused, diag.IsInput(err):
		return request, err
	case err != nil:
		return request, reset.CannotTell(ctx, r.Node, err)
	}
	// The pool may have another role by now than the one in which the VM joined.
	_, err = r.machine.ReadFile(ctx, host.APIServerManifest)
	subject := reset.Subject{
		Name: r.Node, UUID: r.node.VM.UUID, IPs: r.node.IPs, ControlPlane: r.node.IsControlPlane() || !errors.Is(err, fs.ErrNotExist),
	}
	if err := reset.CheckRemoved(ctx, client, subject); err != nil {
		return request, err
	}
	if request.RemovedFrom, err = jointoken.CAHashes(ctx, client); err != nil {
		return request, reset.CannotTell(ctx, r.Node, err)
	}
	return request, nil
}

func (r *ResetRun) runOnNode(ctx context.Context, request reset.Request, flag string) error {
	const file = "request.json"
	text, err := json.Marshal(request)
	if err != nil {
		return err
	}
	command := remote.Command{Args: []string{"host", "reset", "--request", file, flag}, Files: map[string][]byte{file: text}, Wait: !r.DryRun}
	if r.AbandonInit {
		command.Args = append(command.Args, "--abandon-init")
	}
	result, findings, err := remote.Result[ResetResult](ctx, r.machine, command)
	if refusal := r.rc.Note(findings...); refusal != nil {
		return refusal
	}
	if failure, ok := errors.AsType[*remote.CommandError](err); ok {
		return diag.WithFix(fmt.Errorf("on %s: %s", r.Node, failure.Message), failure.Fix)
	}
	r.Result = result
	r.Result.Node = r.Node
	return err
}

func resetOverSSH(ctx context.Context, r *ResetRun) error {
	if len(r.Result.Steps) == 0 {
		return nil
	}
	if r.DryRun {
		for _, step := range r.Result.Steps {
			r.rc.Gate.Expect(step)
		}
		return nil
	}
	if err := confirmReset(r.rc, r.Result); err != nil {
		return err
	}
	// The answer may have taken long, and a kubelet that restarts registers its Node again.
	request, err := r.request(ctx)
	if err != nil {
		return err
	}
	request.Vouched = r.Result.AbandonsInit
	return r.runOnNode(ctx, request, "--yes")
}
