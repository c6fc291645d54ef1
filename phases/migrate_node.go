package phases

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/migrate"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
)

// MigrateNode switches this node's kubelet and control plane to the external cloud provider, after [Migrate].
func MigrateNode() Workflow[*MigrateNodeRun] {
	return Workflow[*MigrateNodeRun]{
		{Name: "identify", Summary: "Find which VM this is", Required: true, Run: migrateIdentify},
		{Name: "check", Summary: "Work out the edits, and check the Node", Required: true, Run: migrateCheckNode},
		{Name: "backup", Summary: "Back up the files", Run: migrateBackUp},
		{Name: "kubelet", Summary: "Restart the kubelet with the provider's flags", Run: migrateKubelet},
		{Name: "control-plane", Summary: "Take the in-tree provider out of the static pods", Run: migrateStaticPods},
		{Name: "agent", Summary: "Start the kubelet agent, with dynamicKubeletConfig", Run: migrateAgent},
		{Name: "verify", Summary: "Wait for the right provider ID and address", Run: migrateVerify},
	}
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

	local  *node.Local
	edits  *migrate.Node
	unlock func()
}

// Close releases the node's lock.
func (r *MigrateNodeRun) Close() {
	if r.unlock != nil {
		r.unlock()
	}
}

func migrateIdentify(ctx context.Context, r *MigrateNodeRun) error {
	h, err := host.Open("", r.gate())
	if err != nil {
		return err
	}
	if err := node.NeedRoot(h); err != nil {
		return err
	}
	if err := r.load(ctx); err != nil {
		return err
	}
	r.local = &node.Local{Host: h, Cluster: r.plan.Cluster, Progress: r.progress()}
	if r.local.Node, err = node.Identify(h, r.plan, r.Node); err != nil {
		return err
	}
	r.Node = r.local.Name
	r.progress().Printf("this VM is %s: %s, %s", r.Node, r.local.NodeIP(), r.local.ProviderID)
	if r.bundle != nil {
		if r.local.Files, err = r.bundle.Node(r.Node); err != nil {
			return err
		}
	}
	r.unlock, err = r.lock(ctx, h, "migrate node")
	return err
}

func migrateCheckNode(ctx context.Context, r *MigrateNodeRun) (err error) {
	if r.Kubeconfig != "" {
		r.client, err = kube.Connect(r.Kubeconfig)
	} else {
		r.client, err = r.local.Client()
	}
	if err != nil {
		return err
	}
	if r.edits, err = migrate.ReadNode(ctx, r.local); err != nil {
		return err
	}
	if err := r.note(r.edits.CheckName()...); err != nil {
		return err
	}
	// An earlier run may have been cut off while the API server restarted.
	if err := node.AwaitAPIServer(ctx, r.client); err != nil {
		return err
	}
	if err := identity.CheckCluster(ctx, r.client, r.plan, r.Node); err != nil {
		return err
	}
	object, err := r.client.CoreV1().Nodes().Get(ctx, r.Node, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("read Node %s: %w", r.Node, err)
	}
	if r.Changed = r.edits.Changes(); r.Changed {
		r.question = "Restart " + r.edits.Restarts() + " on " + r.Node + " of cluster " + r.plan.Cluster.Name + " for the external cloud provider? Other pods keep running."
	}
	return r.note(r.edits.Check(object)...)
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
	return r.edits.SwitchKubelet(ctx, kubelet.Service{Node: r.local.Host})
}

func migrateStaticPods(ctx context.Context, r *MigrateNodeRun) error {
	if err := r.confirm(); err != nil {
		return err
	}
	return r.edits.SwitchStaticPods(ctx, r.client)
}

func migrateAgent(ctx context.Context, r *MigrateNodeRun) error {
	if !r.plan.Cluster.DynamicKubeletConfig || r.bundle == nil {
		return nil
	}
	return kubelet.InstallAgent(ctx, r.local.Host)
}

func migrateVerify(ctx context.Context, r *MigrateNodeRun) error {
	if r.DryRun {
		return nil
	}
	findings, err := r.edits.AwaitSwitched(ctx, r.client)
	if err != nil {
		return err
	}
	r.Verified = findings.Err() == nil
	return r.note(findings...)
}
