package node

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
)

// InstallKubeVIP puts kube-vip's static pod, if the node has one, on the interface of the address
// of the VIP's family. Until kubeadm init has bound admin.conf to a role, only super-admin.conf works.
func (l *Local) InstallKubeVIP(duringInit bool) (changed bool, err error) {
	template, wanted := l.Files[bundle.KubeVIPFile]
	if !wanted {
		return false, nil
	}
	pod, err := l.KubeVIPPod(template, duringInit)
	if err != nil || staticpod.Has(l.Host, host.KubeVIPManifest, pod) {
		return false, err
	}
	return true, l.Host.WriteFile(host.KubeVIPManifest, pod, 0o600)
}

// KubeVIPPod returns the manifest that InstallKubeVIP would write.
func (l *Local) KubeVIPPod(template []byte, duringInit bool) ([]byte, error) {
	interfaces, err := l.Host.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("find kube-vip's interface: %w", err)
	}
	address := l.IPs[0]
	for _, ip := range l.IPs {
		if vip := l.Cluster.ControlPlane.Address(); vip.IsValid() && vip.Is4() == ip.Is4() {
			address = ip
		}
	}
	nic, found := interfaces.Holder(address)
	if !found {
		return nil, fmt.Errorf("find kube-vip's interface: none has the node IP %s", address)
	}
	return addons.KubeVIPOnNode(template, nic.Name, duringInit)
}

// settleLimit bounds the wait for a kubelet whose metrics the API server cannot read.
const settleLimit = 30 * time.Second

// AwaitKubeletSettled comes before kube-vip leaves super-admin.conf. kubeadm init ends with a restart of the kubelet. If a static
// pod's file changes before that kubelet has mounted the pod's volumes, it waits two minutes for them before it replaces the pod.
func (l *Local) AwaitKubeletSettled(ctx context.Context) error {
	if pod, _ := l.Host.ReadFile(host.KubeVIPManifest); !strings.Contains(string(pod), host.SuperAdminKubeconfig) {
		return nil
	}
	client, err := l.Client()
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, settleLimit)
	defer cancel()
	err = wait.For(limited, func(ctx context.Context) error {
		metrics, err := client.CoreV1().RESTClient().Get().Resource("nodes").Name(l.Name).SubResource("proxy").Suffix("metrics").DoRaw(ctx)
		if err == nil && !hostPathsMounted(string(metrics)) {
			return errors.New("it has yet to mount its pods' volumes")
		}
		return err
	})
	if err != nil && ctx.Err() == nil {
		l.Progress.Printf("the kubelet was not seen to settle, so kube-vip may take two minutes to restart: %v", err)
	}
	return context.Cause(ctx)
}

var hostPathCount = regexp.MustCompile(
	`(?m)^volume_manager_total_volumes\{plugin_name="kubernetes.io/host-path",state="(actual|desired)_state_of_world"\} (\d+)$`)

// hostPathsMounted reads from a kubelet's metrics whether it has mounted all the hostPath volumes of its pods.
func hostPathsMounted(metrics string) bool {
	counts := map[string]string{}
	for _, match := range hostPathCount.FindAllStringSubmatch(metrics, -1) {
		counts[match[1]] = match[2]
	}
	return counts["desired"] != "" && counts["actual"] == counts["desired"]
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

// kubeVIPRestarted goes by the status of the new mirror pod, which the kubelet makes before it starts the container.
func (l *Local) kubeVIPRestarted(ctx context.Context, client *kube.Client) error {
	pods, err := client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + l.Name})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		for _, volume := range pod.Spec.Volumes {
			if pod.Annotations[corev1.MirrorPodAnnotationKey] == "" || volume.HostPath == nil || volume.HostPath.Path != host.AdminKubeconfig {
				continue
			}
			if reason := whyNotRunning(pod); reason != "" {
				return errors.New("its new pod is not running: " + reason)
			}
			return nil
		}
	}
	return errors.New("the API server does not show its new pod")
}
