package converge

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

// AwaitSystemPods waits until the cluster shows kube-proxy and the control plane's components ready on these nodes.
// A Node is Ready before that, and a command that followed at once would find it unwell.
func AwaitSystemPods(ctx context.Context, client *kube.Client, nodes []bootstrap.Node) (findings bootstrap.Findings, _ error) {
	if len(nodes) == 0 {
		return nil, nil
	}
	systemPods := client.CoreV1().Pods(metav1.NamespaceSystem)
	err := kube.Await(ctx, func(ctx context.Context) error {
		pods, err := systemPods.List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		if findings = judgeSystemPods(pods.Items, nodes); len(findings) > 0 {
			return errors.New("not ready on " + term.List(lists.Map(findings, func(f bootstrap.Finding) string { return f.Subject })))
		}
		return nil
	}, kube.Watched{Resource: systemPods})
	if len(findings) > 0 && ctx.Err() == nil {
		return findings, nil // they say what was waited for in vain
	}
	return nil, err
}

// judgeSystemPods wants on a control plane each component that any node runs, which leaves out an external etcd.
func judgeSystemPods(pods []corev1.Pod, nodes []bootstrap.Node) (findings bootstrap.Findings) {
	const doctor = "`kubeadm-vsphere doctor` names the cause"
	// ready has a key for each component that some node runs.
	ready := map[controlplane.Component]map[string]bool{}
	proxyDown := map[string]bool{}
	for i := range pods {
		pod := &pods[i]
		if pod.Labels["k8s-app"] == controlplane.KubeProxy && !kube.PodReady(pod) {
			proxyDown[pod.Spec.NodeName] = true
		}
		_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
		if mirror := controlplane.Mirror(pod); static && mirror != nil {
			if ready[mirror.Component] == nil {
				ready[mirror.Component] = map[string]bool{}
			}
			ready[mirror.Component][pod.Spec.NodeName] = kube.PodReady(pod)
		}
	}
	for _, node := range nodes {
		if proxyDown[node.Name] {
			findings = append(findings, checks.KubeProxyDown.Finding(node.Name, "its kube-proxy is not ready", doctor))
		}
		for _, component := range controlplane.Components() {
			if readyOn, used := ready[component]; used && node.IsControlPlane() && !readyOn[node.Name] {
				findings = append(findings, checks.ControlPlaneUnhealthy.Finding(node.Name, "has no ready "+string(component), doctor))
			}
		}
	}
	return findings
}
