package converge

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

func systemPod(name, node string, ready corev1.ConditionStatus) (pod corev1.Pod) {
	pod.Name, pod.Namespace = name+"-"+node, "kube-system"
	pod.Spec = corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: name}}}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}
	if name == "kube-proxy" {
		pod.Labels = map[string]string{"k8s-app": name}
	} else {
		pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
	}
	return pod
}

func TestAChangedNodeNeedsItsSystemPods(t *testing.T) {
	pods := []corev1.Pod{
		systemPod("kube-apiserver", "cp-1", corev1.ConditionTrue),
		systemPod("kube-scheduler", "cp-1", corev1.ConditionTrue),
		systemPod("kube-scheduler", "cp-2", corev1.ConditionFalse),
		systemPod("kube-proxy", "cp-2", corev1.ConditionTrue),
		systemPod("kube-proxy", "w-1", corev1.ConditionFalse),
		systemPod("kube-proxy", "unchanged", corev1.ConditionFalse),
	}
	controlPlanes, workers := &bootstrap.Pool{Role: bootstrap.RoleControlPlane}, &bootstrap.Pool{Role: bootstrap.RoleWorker}
	nodes := []bootstrap.Node{
		{Name: "cp-1", Pool: controlPlanes}, {Name: "cp-2", Pool: controlPlanes},
		{Name: "w-1", Pool: workers}, {Name: "w-2", Pool: workers},
	}
	got := lists.Map(judgeSystemPods(pods, nodes), func(f bootstrap.Finding) string { return f.Subject + ": " + f.Message })
	want := []string{"cp-2: has no ready kube-apiserver", "cp-2: has no ready kube-scheduler", "w-1: its kube-proxy is not ready"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
