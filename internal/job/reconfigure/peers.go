package reconfigure

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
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
	members, unread := etcd.InPod(n.Client, "").Health(ctx)
	return etcd.CheckRestart(n.Node, members, unread)
}
