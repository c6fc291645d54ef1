package upgrade

import "github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"

// Kinds lists the objects that a plan looks at.
func Kinds() []kube.Kind {
	return []kube.Kind{kube.Nodes, kube.Pods, kube.DaemonSets, kube.Deployments, kube.ConfigMaps, kube.Volumes, kube.StorageClasses, kube.CSIDrivers, kube.CSINodes}
}
