package reconfigure

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/etcd"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

// CheckPeers refuses a restart that would take the cluster down because another control plane is unwell.
func (n *Node) CheckPeers(ctx context.Context, p *Plan) (findings bootstrap.Findings) {
	objects := p.Cluster.objects
	others := n.otherControlPlanes(objects)
	if len(others) == 0 {
		return nil
	}
	serves := func(node corev1.Node) bool {
		return kube.Ready(&node) && slices.ContainsFunc(objects.Pods, func(pod corev1.Pod) bool {
			return pod.Name == string(controlplane.APIServer)+"-"+node.Name && kube.PodReady(&pod)
		})
	}
	if p.restarts(controlplane.APIServer.Path()) && !slices.ContainsFunc(others, serves) {
		findings = append(findings, checks.ControlPlaneUnhealthy.Finding(n.Name,
			"has the only API server that is ready, and the change restarts it",
			"mend the others first, which `kubeadm-vsphere status` shows; or accept the outage with --ignore-checks"))
	}
	return append(findings, n.checkEtcd(ctx, p)...)
}

func (n *Node) otherControlPlanes(objects *kube.Snapshot) []corev1.Node {
	return lists.Filter(objects.Nodes, func(node corev1.Node) bool { return kube.IsControlPlane(&node) && node.Name != n.Name })
}

func (n *Node) checkEtcd(ctx context.Context, p *Plan) bootstrap.Findings {
	if !p.restarts(controlplane.Etcd.Path()) {
		return nil
	}
	return n.checkQuorum(etcd.InPod(n.Client, "").Health(ctx))
}

// checkQuorum lets etcd with one or two members pause, since it cannot restart otherwise.
func (n *Node) checkQuorum(members []etcd.Member, unread error) bootstrap.Findings {
	const fix = "mend etcd first; `kubeadm-vsphere status` shows its members"
	if unread != nil {
		return bootstrap.Findings{checks.EtcdQuorum.Finding(n.Name,
			"the change restarts its etcd, whose members cannot be asked: "+unread.Error(), fix)}
	}
	voters := lists.Filter(members, func(m etcd.Member) bool { return !m.IsLearner })
	var unwell []string
	for _, member := range voters {
		switch own := member.BelongsTo(n.Name, n.IPs); {
		case own && !member.Healthy:
			return nil // nothing rests on it
		case !own && !member.Healthy:
			unwell = append(unwell, member.Name)
		}
	}
	if left := len(voters) - 1 - len(unwell); len(unwell) == 0 || left > len(voters)/2 {
		return nil
	}
	return bootstrap.Findings{checks.EtcdQuorum.Finding(n.Name,
		"the change restarts its etcd, and that would cost the quorum while these members are unhealthy: "+term.List(unwell), fix)}
}
