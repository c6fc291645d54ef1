package kube

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

// Flannel returns the built-in Flannel, or nil. To know that there is none, DaemonSets must have been read.
func (s *Snapshot) Flannel() *Addon {
	return first(s.addons(func(w Workload, c *corev1.Container) bool { return w.IsBuiltInFlannel() && manifest.RunsFlannel(*c) }))
}

// IsBuiltInFlannel reports whether the workload is the DaemonSet that network.plugin installs.
func (w Workload) IsBuiltInFlannel() bool {
	return w.Kind == DaemonSets && w.Namespace == wellknown.FlannelNamespace && w.Name == wellknown.FlannelName
}
