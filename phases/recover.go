package phases

import (
	"context"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/recovery"
)

// RecoverRun is one run of Recover or UndoRecover.
type RecoverRun struct {
	TargetOptions
	// HostFenced vouches that this ESXi host, which has the VM, is off and stays off.
	HostFenced string

	recovery recovery.Recovery
}

// Recover releases the volumes of a node whose VM is proved off. Every phase proves that again before it writes.
func Recover() Workflow[*RecoverRun] {
	workflow := Workflow[*RecoverRun]{
		{Name: "prove", Summary: "Prove that the node's VM cannot write", Required: true, Run: proveVMOff},
		{Name: "confirm", Summary: "Show the pods and volumes, and ask", Required: true, Run: confirmRecovery},
	}
	for _, step := range recovery.ReleaseSteps {
		run := func(ctx context.Context, r *RecoverRun) error { return step.Run(&r.recovery, ctx) }
		workflow = append(workflow, Phase[*RecoverRun]{Name: step.Name, Summary: step.Summary, Run: run})
	}
	return append(workflow, Phase[*RecoverRun]{Name: "wait", Summary: "Wait until the disks are off the VM", Run: waitForDetach})
}

// UndoRecover puts a recovered node back into service.
func UndoRecover() Workflow[*RecoverRun] {
	return Workflow[*RecoverRun]{
		{Name: "prove", Summary: "Prove that the VM is back without its old volumes", Required: true, Run: proveVMBack},
		{Name: "untaint", Summary: "Lift the out-of-service taint", Run: liftOutOfService},
	}
}

// Result is what the run found out, also if it was refused.
func (r *RecoverRun) Result() NodeReport { return r.report(r.recovery.Verdict) }

func proveVMOff(ctx context.Context, r *RecoverRun) (err error) {
	if r.VMDeleted && r.HostFenced != "" {
		return diag.Inputf("a deleted VM is on no host: pass --vm-deleted or --host-fenced, not both")
	}
	if r.recovery.Target, err = r.open(ctx); err != nil {
		return err
	}
	r.recovery.Override.HostFenced = r.HostFenced
	return r.recovery.Prove(ctx)
}

func confirmRecovery(_ context.Context, r *RecoverRun) error {
	var claim string
	if r.HostFenced != "" {
		claim = "You vouch that host " + r.HostFenced + " is off and stays off. If it is only cut off from vCenter, the volumes can be corrupted."
	}
	return r.confirm(r.recovery.Verdict, claim, r.HostFenced)
}

func waitForDetach(ctx context.Context, r *RecoverRun) error {
	return withDefaultTimeout(ctx, 10*time.Minute, r.recovery.Wait)
}

func proveVMBack(ctx context.Context, r *RecoverRun) (err error) {
	if r.recovery.Target, err = r.open(ctx); err != nil {
		return err
	}
	return r.recovery.ProveBack(ctx)
}

func liftOutOfService(ctx context.Context, r *RecoverRun) error { return r.recovery.Undo(ctx) }
