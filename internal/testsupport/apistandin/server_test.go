package apistandin_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/google/go-cmp/cmp"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
)

const objects = `
apiVersion: v1
kind: Node
metadata: {name: w-1, labels: {pool: workers}}
status: {nodeInfo: {kubeletVersion: v1.34.3}}
---
{apiVersion: v1, kind: Pod, metadata: {name: one, namespace: shop, labels: {app: web}}, spec: {nodeName: w-1}}
---
{apiVersion: v1, kind: Pod, metadata: {name: two, namespace: shop}, spec: {nodeName: w-2}}
`

func start(t *testing.T) (*apistandin.Server, *kube.Client) {
	server := apistandin.Start(t, objects)
	client, err := kube.Connect(server.Kubeconfig, "")
	must(t, err)
	return server, client
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestReads(t *testing.T) {
	server, client := start(t)
	must(t, client.AwaitReady(t.Context()))
	server.SetVersion("v1.35.0")
	version, err := client.Discovery().ServerVersion()
	must(t, err)
	equal(t, version.GitVersion, "v1.35.0")
	_, _, err = client.Discovery().ServerGroupsAndResources()
	must(t, err)

	for want, options := range map[string]metav1.ListOptions{"one": {LabelSelector: "app=web"}, "two": {FieldSelector: "spec.nodeName=w-2"}} {
		pods, err := client.CoreV1().Pods("").List(t.Context(), options)
		must(t, err)
		equal(t, len(pods.Items), 1)
		equal(t, pods.Items[0].Name, want)
	}
	reviews := client.AuthorizationV1().SelfSubjectAccessReviews()
	review, err := reviews.Create(t.Context(), &authorizationv1.SelfSubjectAccessReview{}, metav1.CreateOptions{})
	must(t, err)
	equal(t, review.Status.Allowed, true)
	equal(t, server.Writes(), nil)

	server.Intercept(func(*http.Request) error {
		return apierrors.NewForbidden(corev1.Resource("nodes"), "w-1", errors.New("no"))
	})
	_, err = client.CoreV1().Nodes().Get(t.Context(), "w-1", metav1.GetOptions{})
	equal(t, apierrors.IsForbidden(err), true)
}

func TestVersionsAndStatus(t *testing.T) {
	server, client := start(t)
	nodes := client.CoreV1().Nodes()
	stale, err := nodes.Get(t.Context(), "w-1", metav1.GetOptions{})
	must(t, err)
	patch := []byte(`{"metadata":{"labels":{"pool":null,"a":"b"}},"status":{"nodeInfo":{"kubeletVersion":"v1.35.0"}}}`)
	node, err := nodes.Patch(t.Context(), "w-1", types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	must(t, err)
	equal(t, node.Labels, map[string]string{"a": "b"})
	equal(t, node.Status.NodeInfo.KubeletVersion, "v1.34.3")
	_, err = nodes.Update(t.Context(), stale, metav1.UpdateOptions{})
	equal(t, apierrors.IsConflict(err), true)

	node.Labels, node.Status.NodeInfo.KubeletVersion = nil, "v1.35.0"
	node, err = nodes.UpdateStatus(t.Context(), node, metav1.UpdateOptions{})
	must(t, err)
	equal(t, node.Labels, map[string]string{"a": "b"})
	equal(t, node.Status.NodeInfo.KubeletVersion, "v1.35.0")
	same, err := nodes.Update(t.Context(), node, metav1.UpdateOptions{})
	must(t, err)
	equal(t, same.ResourceVersion, node.ResourceVersion)
	equal(t, server.Writes(), []string{"PATCH /api/v1/nodes/w-1", "PUT /api/v1/nodes/w-1/status", "PUT /api/v1/nodes/w-1"})
}

func TestCreateApplyAndDelete(t *testing.T) {
	server, client := start(t)
	configMaps := client.CoreV1().ConfigMaps("shop")
	apply := func(data map[string]string, dryRun ...string) map[string]string {
		options := metav1.ApplyOptions{FieldManager: "test", DryRun: dryRun}
		applied, err := configMaps.Apply(t.Context(), applycorev1.ConfigMap("c", "shop").WithData(data), options)
		must(t, err)
		return applied.Data
	}
	equal(t, apply(map[string]string{"a": "1"}, metav1.DryRunAll), map[string]string{"a": "1"})
	equal(t, server.Writes(), nil)

	byHand := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "c"}, Data: map[string]string{"other": "0"}}
	_, err := configMaps.Create(t.Context(), byHand, metav1.CreateOptions{})
	must(t, err)
	_, err = configMaps.Create(t.Context(), byHand, metav1.CreateOptions{})
	equal(t, apierrors.IsAlreadyExists(err), true)
	_, err = client.CoreV1().ConfigMaps("absent").Create(t.Context(), byHand, metav1.CreateOptions{})
	equal(t, apierrors.IsNotFound(err), true)

	equal(t, apply(map[string]string{"a": "1"}), map[string]string{"a": "1", "other": "0"})
	equal(t, apply(map[string]string{"b": "2"}), map[string]string{"b": "2", "other": "0"})
	equal(t, apierrors.IsConflict(configMaps.Delete(t.Context(), "c", *metav1.NewPreconditionDeleteOptions("another"))), true)
	must(t, configMaps.Delete(t.Context(), "c", metav1.DeleteOptions{}))
	_, err = configMaps.Get(t.Context(), "c", metav1.GetOptions{})
	equal(t, apierrors.IsNotFound(err), true)
}

func TestDrain(t *testing.T) {
	server, client := start(t)
	must(t, client.Drain(t.Context(), &change.Gate{}, "w-1", kube.DrainOptions{Force: true}))
	equal(t, server.Writes(), []string{"PATCH /api/v1/nodes/w-1", "POST /api/v1/namespaces/shop/pods/one/eviction"})
}
