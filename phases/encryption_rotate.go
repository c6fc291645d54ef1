package phases

import (
	"context"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/encrypt"
)

// EncryptionRotate gives every control plane a new key over SSH, writes every Secret with it, and retires the old one.
// Where a change of keys is unfinished, it finishes that and begins no other.
func EncryptionRotate() Workflow[*EncryptionRotateRun] {
	return Workflow[*EncryptionRotateRun]{
		{Name: "load", Summary: "Read cluster.yaml and vCenter, and render", Required: true, Run: rotationLoad},
		{Name: "plan", Summary: "Ask every control plane which keys it has", Required: true, Run: rotationPlan},
		{Name: "rotate", Summary: "Change the keys, one control plane at a time", Run: rotateKey},
	}
}

// EncryptionRotateRun is one run of [EncryptionRotate]. Close it afterwards.
type EncryptionRotateRun struct {
	Options

	// The run fills in the rest.

	Result   EncryptionRotateResult
	Findings bootstrap.Findings

	frame
	// up reaches the nodes as [Up] does.
	up            *UpRun
	controlPlanes []converge.Node
	plan          encrypt.Plan
}

// EncryptionRotateResult names the keys. A name is no secret.
type EncryptionRotateResult struct {
	// Key encrypts every Secret now. A dry run does not know one that is yet to be made.
	Key string `json:"key,omitempty"`
	// Retired is the key before it, or identity if the run has finished turning encryption on.
	Retired string `json:"retired"`
	// Resumed says that an earlier run had begun this change.
	Resumed bool `json:"resumed"`
}

func rotationLoad(ctx context.Context, r *EncryptionRotateRun) error {
	rc := r.start(r.Options, &r.Findings)
	r.Result = EncryptionRotateResult{}
	r.up = &UpRun{Options: r.Options, frame: r.frame, acting: !r.DryRun}
	cluster, err := rc.Config()
	if err != nil {
		return err
	}
	if r.Bundle != "" {
		return diag.Inputf("this renders cluster.yaml itself, and takes no bundle")
	}
	if r.up.script, err = installScript(cluster); err != nil {
		return err
	}
	rc.Memory.Cluster = r.up.clusterForPlan
	return r.up.render(ctx)
}

func rotationPlan(ctx context.Context, r *EncryptionRotateRun) (err error) {
	if r.controlPlanes, err = r.up.askControlPlanes(ctx); err != nil {
		return err
	}
	if r.up.client, err = r.up.awaitCluster(ctx, restartLimit); err != nil {
		return err
	}
	if r.plan, err = r.up.planEncryption(ctx, r.controlPlanes, encrypt.Rotate); err != nil {
		return err
	}
	if len(r.plan.Steps) == 0 {
		return r.rc.Note(checks.WrongCluster.Finding(r.up.plan.Cluster.ControlPlane.Endpoint,
			"serves a cluster, and no control plane of cluster.yaml is a member of it", "correct vcenters[].folders and pools, or the endpoint"))
	}
	r.Result = EncryptionRotateResult{Key: string(r.plan.New), Retired: string(r.plan.Old), Resumed: r.plan.Resumed()}
	r.rc.Preview(strings.Join(r.plan.Describe(), "\n") + "\n")
	return nil
}

func rotateKey(ctx context.Context, r *EncryptionRotateRun) error {
	question := "Rotate the key that encrypts its Secrets?"
	if r.plan.Resumed() {
		question = "Finish the change of keys that has begun?"
	}
	if err := r.rc.Confirm(question); err != nil {
		return err
	}
	if r.DryRun {
		r.rc.Gate.Expect("take those steps")
		return nil
	}
	r.up.board = r.rc.Progress.Board()
	defer r.up.board.Close()
	last, err := r.up.changeKeys(ctx, r.controlPlanes, r.plan)
	if err != nil {
		return r.up.stop(err)
	}
	r.Result.Key = strings.Join(last.Keys, ",")
	return r.rc.Note(r.up.outcome.Take()...)
}
