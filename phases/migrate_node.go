package phases

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/migrate"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// MigrateNode switches this node's kubelet and control plane to the external cloud provider, after [Migrate].
func MigrateNode() Workflow[*MigrateNodeRun] {
	return Workflow[*MigrateNodeRun]{
		{Name: "identify", Summary: "Find which VM this is", Required: true, Run: migrateIdentify},
		{Name: "check", Summary: "Work out the edits, and check the Node", Required: true, Run: migrateCheckNode},
		{Name: "backup", Summary: "Back up the files", Run: migrateBackUp},
		{Name: "kubelet", Summary: "Restart the kubelet with the provider's flags", Run: migrateKubelet},
		{Name: "control-plane", Summary: "Take the in-tree provider out of the static pods", Run: migrateStaticPods},
		{Name: "agent", Summary: "Start the kubelet agent, with dynamicKubeletConfig", Run: migrateAgent, When: (*MigrateNodeRun).needsAgent},
		{Name: "verify", Summary: "Wait for the right provider ID and address", Run: migrateVerify, When: (*MigrateNodeRun).isReal},
	}.guarded()
}

// MigrateNodeRun is one run of [MigrateNode]. Close it afterwards.
type MigrateNodeRun struct {
	Migration
	// Node is the Node's name. If given, it must agree with the VM's UUID; the run fills it in.
	Node string
	// Backup is the folder with the earlier files, if the run changed any.
	Backup string
	// Verified is true once the Node was seen to be as planned.
	Verified bool

	local *node.Local
	edits *migrate.NodeMigration
}

// MigrateNodeResult says what [MigrateNode] did to a node.
type MigrateNodeResult struct {
	Node     string `json:"node"`
	Changed  bool   `json:"changed"`
	Verified bool   `json:"verified"`
	Backup   string `json:"backup,omitempty"`
}

// Result is what the run has done so far.
func (r *MigrateNodeRun) Result() MigrateNodeResult {
	return MigrateNodeResult{Node: r.Node, Changed: r.Changed, Verified: r.Verified, Backup: r.Backup}
}

func migrateIdentify(ctx context.Context, r *MigrateNodeRun) (err error) {
	rc := r.startConfirming(r.Options, &r.Findings, r.Confirm)
	if _, err := rc.OpenPlannedNode(ctx, ""); err != nil {
		return err
	}
	if err := r.loadPlan(ctx); err != nil {
		return err
	}
	if r.local, err = rc.Identify(ctx, r.Node); err != nil {
		return err
	}
	r.Node = r.local.Name
	announceNode(r.local)
	_, err = rc.LockNode(ctx, "migrate node")
	return err
}

func migrateCheckNode(ctx context.Context, r *MigrateNodeRun) (err error) {
	if r.edits, err = migrate.ReadNode(ctx, r.local); err != nil {
		return err
	}
	if err := r.rc.Note(r.edits.CheckName()...); err != nil {
		return err
	}
	if r.client, err = r.rc.NodeCluster(ctx, run.NodeAccess{Restarting: true, ByRole: true}); err != nil {
		return err
	}
	object, err := r.client.CoreV1().Nodes().Get(ctx, r.Node, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("read Node %s: %w", r.Node, err)
	}
	r.Changed = r.edits.Changes()
	if r.Changed {
		r.question = "Restart " + r.edits.Restarts() + " on " + r.Node + " for the external cloud provider? Other pods keep running."
	}
	return r.rc.Note(r.edits.Check(object)...)
}

func migrateBackUp(ctx context.Context, r *MigrateNodeRun) (err error) {
	if err := r.confirm(); err != nil || !r.edits.EditsFiles() {
		return err
	}
	r.Backup, err = r.edits.BackUp(ctx)
	return err
}

func migrateKubelet(ctx context.Context, r *MigrateNodeRun) error {
	if err := r.confirm(); err != nil {
		return err
	}
	return r.edits.SwitchKubelet(ctx, r.rc.Trial().Service)
}

func migrateStaticPods(ctx context.Context, r *MigrateNodeRun) error {
	if err := r.confirm(); err != nil {
		return err
	}
	return r.edits.SwitchStaticPods(ctx, r.client)
}

// needsAgent is false for a release that has no bundle, and so no files for the agent to build on.
func (r *MigrateNodeRun) needsAgent() bool {
	return r.plan.Cluster.DynamicKubeletConfig && r.local.Files != nil
}

func migrateAgent(ctx context.Context, r *MigrateNodeRun) error {
	return kubelet.InstallAgent(ctx, r.local.Host)
}

func (r *MigrateNodeRun) isReal() bool { return !r.DryRun }

func migrateVerify(ctx context.Context, r *MigrateNodeRun) error {
	findings, err := r.edits.AwaitSwitched(ctx, r.client)
	if err != nil {
		return err
	}
	r.Verified = findings.Err() == nil
	return r.rc.Note(findings...)
}
