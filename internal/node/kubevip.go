package node

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
)

// InstallKubeVIP puts kube-vip's static pod, if the node has one, on the interface of the address
// of the VIP's family. Until kubeadm init has bound admin.conf to a role, only super-admin.conf works.
func (l *Local) InstallKubeVIP(duringInit bool) (changed bool, err error) {
	template, wanted := l.Files[bundle.KubeVIPFile]
	if !wanted {
		return false, nil
	}
	interfaces, err := l.Host.Interfaces()
	if err != nil {
		return false, fmt.Errorf("find kube-vip's interface: %w", err)
	}
	address := l.IPs[0]
	for _, ip := range l.IPs {
		if vip := l.Cluster.ControlPlane.Address(); vip.IsValid() && vip.Is4() == ip.Is4() {
			address = ip
		}
	}
	nic, found := interfaces.Holder(address)
	if !found {
		return false, fmt.Errorf("find kube-vip's interface: none has the node IP %s", address)
	}
	pod, err := addons.KubeVIPOnNode(template, nic.Name, duringInit)
	if err != nil || holds(l.Host, host.KubeVIPManifest, pod) {
		return false, err
	}
	return true, l.Host.WriteFile(host.KubeVIPManifest, pod, 0o600)
}

// AwaitKubeVIP waits until kube-vip has gone over to admin.conf. That the endpoint answers
// proves nothing: the old pod holds the address until the kubelet has seen the new file.
func (l *Local) AwaitKubeVIP(ctx context.Context) error {
	client, err := l.Client()
	if err != nil {
		return err
	}
	l.Progress.Printf("waiting for kube-vip to restart on %s", host.AdminKubeconfig)
	if err := wait.For(ctx, func(ctx context.Context) error { return l.kubeVIPRestarted(ctx, client) }); err != nil {
		return diag.WithFix(fmt.Errorf("kube-vip has not restarted: %w", err),
			"read `crictl ps -a --name kube-vip` and its log; then run this command again")
	}
	return nil
}

// kubeVIPRestarted goes by the mirror pod, which the kubelet replaces only after the old pod has stopped.
func (l *Local) kubeVIPRestarted(ctx context.Context, client *kube.Client) error {
	pods, err := client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + l.Name})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		for _, volume := range pod.Spec.Volumes {
			if pod.Annotations[corev1.MirrorPodAnnotationKey] != "" && volume.HostPath != nil && volume.HostPath.Path == host.AdminKubeconfig {
				return nil
			}
		}
	}
	return errors.New("the API server does not show its new pod")
}
