package reconfigure

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const (
	proxyConfigKey   = "config.conf"
	proxyConfigTitle = "ConfigMap kube-system/" + KubeProxy
)

// proxyChange is kube-proxy's configuration and image, as they are and as they are to be.
type proxyChange struct {
	// outdated says that some pod has not read the configuration as it is.
	needed, outdated  bool
	config, newConfig string
	image, newImage   string
}

func (p *ClusterPlan) compareProxy() error {
	configMap, unread := p.objects.ConfigMap(metav1.NamespaceSystem, KubeProxy)
	if unread != nil {
		if p.wanted.KubeProxyConfiguration != "" {
			p.Findings = append(p.Findings, checks.NotChecked.Finding(KubeProxy, fmt.Sprintf("%v, so kubeProxy was not compared", unread), ""))
		}
		return nil
	}
	live := configMap.Data[proxyConfigKey]
	update, text, err := p.config.UpdateProxy(p.record.Addons.KubeProxyConfiguration, p.wanted.KubeProxyConfiguration, live)
	if err != nil {
		return err
	}
	p.Findings = append(p.Findings, driftOf(update, proxyConfigTitle, "kubeProxy")...)
	p.proxy = proxyChange{config: live, newConfig: live, outdated: p.proxyPredates(configMap)}
	lines := lists.Map(update.Changes(), describe)
	if len(lines) > 0 {
		p.proxy.newConfig = text
	} else if p.proxy.outdated {
		lines = append(lines, "restart its pods, which began before its ConfigMap was last changed")
	}
	if daemonSet := p.objects.DaemonSet(metav1.NamespaceSystem, KubeProxy); daemonSet != nil && mainOf(&daemonSet.Spec.Template) != nil {
		p.proxy.image = mainOf(&daemonSet.Spec.Template).Image
		if p.proxy.newImage, err = p.addonImage(KubeProxy, p.proxy.image); err != nil {
			return err
		}
	}
	if p.proxy.image != p.proxy.newImage {
		lines = append(lines, describeImage(p.proxy.image, p.proxy.newImage))
	}
	if undo := p.record.Pending; undo != nil && undo.Proxy != nil {
		lines = append(lines, undoFirst)
	}
	p.proxy.needed = len(lines) > 0
	p.Changes.Add(KubeProxy, lines...)
	return nil
}

// mainOf returns the container that kubeadm makes, which is the first, or nil.
func mainOf(template *corev1.PodTemplateSpec) *corev1.Container {
	if len(template.Spec.Containers) == 0 {
		return nil
	}
	return &template.Spec.Containers[0]
}

func digestOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// proxyPredates reports whether a pod runs that has not read the ConfigMap as it is. kube-proxy reads it only when it starts.
func (p *ClusterPlan) proxyPredates(configMap *corev1.ConfigMap) bool {
	if p.record.ProxyInEffect == digestOf(configMap.Data[proxyConfigKey]) {
		return false
	}
	var changed time.Time
	for _, entry := range configMap.ManagedFields {
		if entry.Time != nil && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+proxyConfigKey+`"`)) {
			changed = entry.Time.Time
		}
	}
	return slices.ContainsFunc(proxyPods(p.objects.Pods), func(pod corev1.Pod) bool {
		node, running := p.objects.Node(pod.Spec.NodeName), statusOf(&pod).State.Running
		return node != nil && kube.Ready(node) && running != nil &&
			pod.CreationTimestamp.Time.Before(changed) && running.StartedAt.Time.Before(changed)
	})
}

func proxyPods(pods []corev1.Pod) []corev1.Pod {
	return lists.Filter(pods, func(pod corev1.Pod) bool {
		owner := metav1.GetControllerOfNoCopy(&pod)
		return pod.Namespace == metav1.NamespaceSystem && pod.DeletionTimestamp == nil &&
			owner != nil && owner.Name == KubeProxy && owner.APIVersion == appsv1.SchemeGroupVersion.String()
	})
}

// statusOf is that of a pod's first container.
func statusOf(pod *corev1.Pod) corev1.ContainerStatus {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == pod.Spec.Containers[0].Name {
			return status
		}
	}
	return corev1.ContainerStatus{}
}
