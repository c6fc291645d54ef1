package upgrade

import (
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
)

// Connect uses the named kubeconfig, or else the node's own best one. It never follows
// $KUBECONFIG, which may lead to another cluster than the one that kubeadm will upgrade.
func Connect(h *host.Host, kubeconfig string) (*kube.Client, error) {
	if kubeconfig != "" {
		return kube.Connect(kubeconfig)
	}
	// A worker has no admin.conf, and so falls back on the kubelet's.
	local := node.Local{Host: h, Node: bootstrap.Node{Pool: &bootstrap.Pool{Role: bootstrap.RoleControlPlane}}}
	return local.Client()
}

// Kinds lists the objects that a plan looks at.
func Kinds() []kube.Kind {
	return []kube.Kind{kube.Nodes, kube.Pods, kube.DaemonSets, kube.Deployments, kube.ConfigMaps, kube.Volumes, kube.StorageClasses, kube.CSIDrivers, kube.CSINodes}
}

// Read takes the snapshot that a plan needs. An account that may not list Nodes, as a kubelet's, gets what it can see of its own.
func Read(ctx context.Context, client *kube.Client, own string) (objects *kube.Snapshot, onlyOwn bool, err error) {
	objects, err = client.Read(ctx, Kinds()...)
	if onlyOwn = err == nil && own != "" && objects.Unread(kube.Nodes, kube.Pods) != nil; onlyOwn {
		objects, err = client.ReadNode(ctx, own, Kinds()...)
	}
	return objects, onlyOwn, err
}
