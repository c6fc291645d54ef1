//go:build realbin

package kube_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/nodetest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// csiControllerPod is what a ReplicaSet would make of the rendered Deployment.
func csiControllerPod(t *testing.T) *corev1.Pod {
	built, err := addons.Build(nodetest.DualStack(t, func(c *bootstrap.Cluster) { c.CSI = &bootstrap.CSI{} }))
	succeed(t, err)
	for document := range strings.SplitSeq(string(built.YAML), "\n---\n") {
		var object appsv1.Deployment
		if yaml.Unmarshal([]byte(document), &object) != nil || object.Kind != "Deployment" || object.Name != "vsphere-csi-controller" {
			continue
		}
		pod := &corev1.Pod{ObjectMeta: object.Spec.Template.ObjectMeta, Spec: object.Spec.Template.Spec}
		pod.Namespace = object.Namespace
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "csi", UID: "1", Controller: new(true)}}
		// No kubelet runs to confirm that the pod has stopped.
		pod.Spec.TerminationGracePeriodSeconds = new(int64(0))
		return pod
	}
	t.Fatal("no CSI controller was rendered")
	return nil
}

func TestOnlyTheCSIControllersSocketIsNoDataToADrain(t *testing.T) {
	client, err := kube.Connect(testbin.APIServer(t), "")
	succeed(t, err)
	core, rendered := client.CoreV1(), csiControllerPod(t)
	for _, namespace := range []string{rendered.Namespace, "other"} {
		_, err := core.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
		succeed(t, err)
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: rendered.Spec.ServiceAccountName}}
		_, err = core.ServiceAccounts(namespace).Create(t.Context(), account, metav1.CreateOptions{})
		succeed(t, err)
	}
	onlyEmptyDir := func(name string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			pod.Spec.Volumes = []corev1.Volume{{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
			pod.Spec.Containers = []corev1.Container{{Name: "driver", Image: "driver"}}
		}
	}
	addCache := func(pod *corev1.Pod) {
		cache := corev1.Volume{Name: "cache", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
		pod.Spec.Volumes = append(pod.Spec.Volumes, cache)
	}
	for name, c := range map[string]struct {
		edit    func(*corev1.Pod)
		options kube.DrainOptions
		refusal string
	}{
		"rendered":          {edit: func(*corev1.Pod) {}},
		"released":          {edit: onlyEmptyDir("socket")},
		"published":         {edit: onlyEmptyDir("socket-dir")},
		"second-volume":     {edit: addCache, refusal: "--delete-emptydir-data"},
		"allowed":           {edit: addCache, options: kube.DrainOptions{DeleteEmptyDirData: true}},
		"another-namespace": {edit: func(pod *corev1.Pod) { pod.Namespace = "other" }, refusal: "--delete-emptydir-data"},
		"another-app":       {edit: func(pod *corev1.Pod) { pod.Labels = nil }, refusal: "--delete-emptydir-data"},
		"no-controller":     {edit: func(pod *corev1.Pod) { pod.OwnerReferences = nil }, refusal: "--force"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := core.Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
			succeed(t, err)
			pod := rendered.DeepCopy()
			pod.Name, pod.Spec.NodeName = name, name
			c.edit(pod)
			// The API server makes its priority classes a moment after it is ready.
			succeed(t, wait.For(t.Context(), func(ctx context.Context) error {
				_, err := client.SchedulingV1().PriorityClasses().Get(ctx, pod.Spec.PriorityClassName, metav1.GetOptions{})
				return err
			}))
			_, err = core.Pods(pod.Namespace).Create(t.Context(), pod, metav1.CreateOptions{})
			succeed(t, err)

			refused := c.refusal != ""
			reasons, err := client.Undrainable(t.Context(), name, c.options)
			succeed(t, err)
			if got := strings.Join(reasons, "; "); (got != "") != refused || !strings.Contains(got, c.refusal) {
				t.Errorf("the reasons are %q, want %q", got, c.refusal)
			}
			drainErr := client.Drain(t.Context(), &change.Gate{}, name, c.options)
			pods, err := core.Pods(pod.Namespace).List(t.Context(), metav1.ListOptions{})
			succeed(t, err)
			left := slices.ContainsFunc(pods.Items, func(p corev1.Pod) bool { return p.Name == name })
			if left != refused || (drainErr != nil) != refused {
				t.Errorf("the drain gives %v, and the pod is left: %t", drainErr, left)
			}
		})
	}
}
