package phases

import (
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/join"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/restore"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod"
)

// HostRestore is a node's part of [Restore]. Without a request it only says how far a restore has come there.
func HostRestore() Workflow[*HostRestoreRun] {
	changes := func(r *HostRestoreRun) bool { return r.node.Step.Changes() }
	return Workflow[*HostRestoreRun]{
		{Name: "identify", Summary: "Find which VM this is", Required: true, Run: identifyForRestore},
		{Name: "step", Summary: "Take this node's next step", Run: takeRestoreStep, When: changes},
		{Name: "status", Summary: "Say how far this node has come", Required: true, Run: reportRestore},
	}.guarded()
}

// HostRestoreRun is one run of [HostRestore]. Close it afterwards.
type HostRestoreRun struct {
	Options
	// RequestFile is how [Restore] asks for a step.
	RequestFile string

	// The run fills in the rest.

	Result   *HostRestoreResult
	Findings bootstrap.Findings

	frame
	setup *join.NodeSetup
	node  *restore.Node
}

// HostRestoreResult has a machine's Node name, whether it has Joined, and the Restore that is under way. docs/json.md has all fields.
type HostRestoreResult = restore.Status

func identifyForRestore(ctx context.Context, r *HostRestoreRun) (err error) {
	rc := r.start(r.Options, &r.Findings)
	if r.setup, err = identifySetup(ctx, rc); err != nil {
		return err
	}
	r.node = &restore.Node{Local: r.setup.Local}
	if r.RequestFile != "" {
		r.node.Request, err = readRequest[restore.Request](r.RequestFile)
	}
	return err
}

func takeRestoreStep(ctx context.Context, r *HostRestoreRun) error {
	if r.DryRun {
		return diag.Inputf("each step of a restore rests on the one before, so only `restore --dry-run` can rehearse it")
	}
	err := staticpod.WithoutGuard(ctx, r.node.Host, func() error {
		// LockNode would undo a change to the control plane that is being replaced, and wait for its pods.
		unlock, _, err := r.rc.Trial().Lock(ctx, "restore")
		if err != nil {
			return err
		}
		defer unlock()
		return r.node.Take(ctx)
	})
	if err != nil {
		return err
	}
	return r.setup.ReadState()
}

func reportRestore(ctx context.Context, r *HostRestoreRun) error {
	status, err := r.node.Status(ctx)
	if err != nil {
		return err
	}
	status.Joined = r.setup.Finished()
	r.Result = status
	return nil
}
