package node

import (
	"context"
	"errors"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/nodetest"
)

func TestVerifySaysWhyANodeIsNotAsPlanned(t *testing.T) {
	type objects = []runtime.Object
	only := func(edit func(*corev1.Node)) objects { return objects{nodetest.WorkerNode(edit)} }
	notReady := func(message string) objects {
		return only(func(n *corev1.Node) {
			n.Status.Conditions[0].Status, n.Status.Conditions[0].Message = corev1.ConditionFalse, message
		})
	}
	tainted := nodetest.WorkerNode(func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: kube.TaintUninitialized}} })
	meta := metav1.ObjectMeta{Namespace: "kube-system", Name: "vsphere-cloud-controller-manager", Labels: map[string]string{"app": "provider"}}
	provider := &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: meta.Labels}}}
	unpulled := &corev1.Pod{ObjectMeta: meta, Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
		{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}}}}}

	worker := freshVM(t, nodetest.DualStack(t), "w-1")
	for when, test := range map[string]struct {
		cluster objects
		want    string
	}{
		"as planned":     {only(func(*corev1.Node) {}), ""},
		"no CNI":         {notReady("NetworkReady=false reason:NetworkPluginNotReady"), "info no-pod-network"},
		"a sick runtime": {notReady("container runtime is down"), "error node-unready…container runtime is down"},
		"not registered": {nil, "error node-uninitialized…has not registered"},
		"another VM":     {only(func(n *corev1.Node) { n.Spec.ProviderID = "vsphere://other" }), "error provider-id-wrong…vsphere://other"},
		"no provider ID": {only(func(n *corev1.Node) { n.Spec.ProviderID = "" }), "error provider-id-missing"},
		"one family only": {
			only(func(n *corev1.Node) { n.Status.Addresses = n.Status.Addresses[:1] }),
			"error address-disagrees…[192.0.2.21 2001:db8::21]",
		},
		"no provider":       {objects{tainted}, "error node-uninitialized…is not installed…kubeadm-vsphere apply"},
		"no provider pod":   {objects{tainted, provider}, "error node-uninitialized…has no pod"},
		"no provider image": {objects{tainted, provider, unpulled}, "error node-uninitialized…ImagePullBackOff…imageRepository"},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		findings, err := worker.Verify(ctx, nodetest.Cluster(test.cluster...), identity.ExactAddresses)
		cancel()
		must(t, err)
		nodetest.Expect(t, when, nodetest.Describe(findings), test.want)
	}
}

func TestAnInterruptedVerifyBlamesNobody(t *testing.T) {
	worker := freshVM(t, nodetest.DualStack(t), "w-1")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	findings, err := worker.Verify(ctx, nodetest.Cluster(), identity.ExactAddresses)
	if len(findings) > 0 || !errors.Is(err, context.Canceled) {
		t.Errorf("%v, %v", findings, err)
	}
}
