package reset

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/etcd"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// Subject is the machine that a cluster must have let go.
type Subject struct {
	Name, UUID string
	IPs        []netip.Addr
	// ControlPlane says that it may have an etcd member.
	ControlPlane bool
}

// CheckRemoved refuses unless the cluster is seen to have neither a Node nor an etcd member of the machine.
func CheckRemoved(ctx context.Context, client *kube.Client, subject Subject) error {
	cluster, _, err := client.ReadVisible(ctx, subject.Name, kube.Nodes, kube.ConfigMaps)
	if err == nil {
		err = cluster.Unread(kube.Nodes)
	}
	if err != nil {
		return CannotTell(ctx, subject.Name, err)
	}
	for i := range cluster.Nodes {
		node := &cluster.Nodes[i]
		if node.Name == subject.Name || identity.IsVM(node, subject.UUID) || identity.KubeletRunsOn(node, subject.UUID) {
			return unsafe(subject.Name, "is still in the cluster as Node "+node.Name, "run `kubeadm-vsphere remove "+node.Name+"` first")
		}
	}
	// What cannot be read is taken for a stacked etcd, which is the careful guess.
	if settings, _ := cluster.KubeadmSettings(); !subject.ControlPlane || settings.Etcd.External != nil {
		return nil
	}
	members, err := etcd.InPod(client, subject.Name).Members(ctx)
	if err != nil {
		return CannotTell(ctx, subject.Name, fmt.Errorf("ask etcd for its members: %w", err))
	}
	return checkNoMember(members, subject)
}

func checkNoMember(members []etcd.Member, subject Subject) error {
	i := slices.IndexFunc(members, func(m etcd.Member) bool { return m.BelongsTo(subject.Name, subject.IPs) })
	if i < 0 {
		return nil
	}
	fix := "run `kubeadm-vsphere remove " + subject.Name + "` first"
	if members[i].Name != subject.Name {
		fix = fmt.Sprintf("if its join was cut off, finish that, and then %s; "+
			"or run `etcdctl member remove %x` in another control plane's etcd pod", fix, members[i].ID)
	}
	return unsafe(subject.Name, fmt.Sprintf("is still etcd's member %x, which counts toward the quorum", members[i].ID), fix)
}

// CannotTell is the refusal for a cluster that could not be asked. A run that was interrupted stays just that.
func CannotTell(ctx context.Context, name string, reason error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	reason = diag.WithFix(reason, "run this again once the cluster answers. If this VM's `init` never finished, pass --abandon-init. "+
		"If the cluster is gone for good, run `kubeadm reset` on the VM, and then this again")
	return unsafe(name, "may still be in its cluster, which could not be asked: "+reason.Error(), diag.Fix(reason))
}

func unsafe(name, message, fix string) error {
	return bootstrap.Findings{checks.ResetUnsafe.Finding(name, message, fix)}.Err()
}
