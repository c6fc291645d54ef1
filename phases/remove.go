package phases

import (
	"context"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/remove"
)

// RemoveRun is one run of Remove.
type RemoveRun struct {
	TargetOptions
	// DeleteEmptyDirData and Force mean what they do to kubectl drain.
	DeleteEmptyDirData, Force bool
	// Destroy also destroys the VM, which this tool must have made.
	Destroy bool

	removal remove.Removal
	// vm is the one to destroy. It is looked up unless it is given.
	vm              *bootstrap.VM
	safe, destroyed bool
}

// RemoveResult says what became of a node and its VM.
type RemoveResult struct {
	NodeReport
	SafeToDestroy bool `json:"safeToDestroy"`
	Destroyed     bool `json:"destroyed,omitempty"`
}

// Remove takes a node out of the cluster, so that its VM can be destroyed.
func Remove() Workflow[*RemoveRun] {
	return Workflow[*RemoveRun]{
		{Name: "inspect", Summary: "Find the VM, and check etcd's quorum for a control plane", Required: true, Run: inspectLeaving},
		{Name: "confirm", Summary: "Show what will be done, and ask", Required: true, Run: confirmRemoval},
		{Name: "drain", Summary: "Evict the node's pods", Run: drainLeaving},
		{Name: "volumes", Summary: "Wait until vCenter shows no volume on the VM", Run: waitForNoVolumes},
		{Name: "etcd", Summary: "Remove the node's etcd member", Run: removeEtcdMember, When: (*RemoveRun).mayRunEtcd},
		{Name: "node", Summary: "Delete the Node", Run: deleteLeavingNode},
		{Name: "verify", Summary: "See the volumes, the member and the Node gone", Run: verifyRemoval},
		{Name: "destroy", Summary: "Power off and destroy the VM", Run: destroyVM, When: func(r *RemoveRun) bool { return r.Destroy }},
	}.guarded()
}

// Result is what the run found out, also if it was refused.
func (r *RemoveRun) Result() NodeReport { return r.report(r.removal.Verdict) }

// SafeToDestroy reports whether the verify phase has passed.
func (r *RemoveRun) SafeToDestroy() bool { return r.safe }

// Destroyed reports whether the VM was destroyed.
func (r *RemoveRun) Destroyed() bool { return r.destroyed }

func (r *RemoveRun) mayRunEtcd() bool { return r.removal.MayRunEtcd() }

func inspectLeaving(ctx context.Context, r *RemoveRun) error {
	if err := r.begin(); err != nil {
		return err
	}
	if r.Destroy {
		if err := r.findOwnVM(ctx); err != nil {
			return err
		}
	}
	target, err := r.connect(ctx)
	if err != nil {
		return err
	}
	cluster, _ := r.rc.Config() // connect has loaded it
	r.removal = remove.Removal{
		Target: target, Endpoint: cluster.ControlPlane.Endpoint,
		Drain: kube.DrainOptions{DeleteEmptyDirData: r.DeleteEmptyDirData, Force: r.Force, Progress: r.rc.Progress},
	}
	if !r.Destroy {
		return r.removal.Inspect(ctx)
	}
	r.removal.Expect(r.vm.UUID)
	if err := r.removal.Inspect(ctx); err != nil {
		return err
	}
	return r.inspectDestruction(ctx)
}

func confirmRemoval(ctx context.Context, r *RemoveRun) error {
	if err := r.confirm(r.removal.Verdict, "", ""); err != nil {
		return err
	}
	r.rc.Defer(r.removal.Unlock)
	return r.removal.Lock(ctx)
}

func drainLeaving(ctx context.Context, r *RemoveRun) error {
	return withDefaultTimeout(ctx, 30*time.Minute, r.removal.Evict)
}

func waitForNoVolumes(ctx context.Context, r *RemoveRun) error {
	return withDefaultTimeout(ctx, 10*time.Minute, r.removal.WaitForVolumes)
}

func removeEtcdMember(ctx context.Context, r *RemoveRun) error {
	return withDefaultTimeout(ctx, 5*time.Minute, r.removal.RemoveMember)
}

func deleteLeavingNode(ctx context.Context, r *RemoveRun) error { return r.removal.DeleteNode(ctx) }

func verifyRemoval(ctx context.Context, r *RemoveRun) error {
	err := withDefaultTimeout(ctx, 2*time.Minute, r.removal.Verify)
	r.safe = err == nil && !r.DryRun
	return err
}
