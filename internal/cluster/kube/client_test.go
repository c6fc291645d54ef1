//go:build realbin

package kube_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/format"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

// answer returns what a call gave, and stops the tests if it failed.
func answer[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// populate gives a server two nodes with a pod each, the dump's CSI driver, and a Secret that no addon uses.
func populate(t *testing.T, c *kube.Client) {
	ctx, create, dump := t.Context(), metav1.CreateOptions{}, parse(t, handMade)
	answer(c.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: kube.Namespace}}, create))
	for _, name := range []string{"w-1", "w-2"} {
		answer(c.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, create))
		answer(c.CoreV1().Pods("default").Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "on-" + name, Labels: map[string]string{"app": "db"}},
			Spec: corev1.PodSpec{
				NodeName: name, TerminationGracePeriodSeconds: new(int64), Containers: []corev1.Container{{Name: "main", Image: "db"}},
			},
		}, create))
	}
	answer(c.AppsV1().Deployments("kube-system").Create(ctx, &dump.Deployments[0], create))
	answer(c.CoreV1().Secrets("kube-system").Create(ctx, &dump.Secrets[0], create))
	answer(c.CoreV1().Secrets("kube-system").Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "unrelated"}}, create))
}

func TestWithARealAPIServer(t *testing.T) {
	client, err := kube.Connect(testbin.APIServer(t, "--disable-admission-plugins=ServiceAccount"), "")
	must(t, err)
	populate(t, client)
	ctx, gate := t.Context(), &change.Gate{}

	t.Run("only the addons' own Secrets are read", func(t *testing.T) {
		s, err := client.Read(ctx, kube.Deployments, kube.Secrets, kube.ConfigMaps)
		must(t, err)
		file, err := s.Config(s.CSIController())
		must(t, err)
		equal(t, string(file.Data), "[Global]")
		equal(t, len(s.Secrets), 1)
		if _, err := s.KubeadmConfig(); !errors.Is(err, kube.ErrNotFound) {
			t.Errorf("a missing ConfigMap gave %v", err)
		}
	})
	t.Run("one node can be read alone", func(t *testing.T) {
		s, err := client.ReadNode(ctx, "w-2", kube.Nodes, kube.Pods)
		must(t, err)
		if len(s.Nodes) != 1 || len(s.Pods) != 1 || s.Pods[0].Name != "on-w-2" || s.Unread(kube.Volumes) == nil {
			t.Errorf("got %d Nodes, %d pods, and volumes unread: %v", len(s.Nodes), len(s.Pods), s.Unread(kube.Volumes))
		}
	})
	t.Run("forbidden is not taken for absent", func(t *testing.T) {
		config := rest.CopyConfig(client.Config)
		config.Impersonate.UserName = "guest"
		guest, err := kube.ForConfig(config)
		must(t, err)
		s, err := guest.Read(ctx, kube.Nodes, kube.ConfigMaps)
		must(t, err)
		equal(t, fmt.Sprint(s.Unread(kube.Nodes)), "this account may not list nodes")
		if _, err := s.NodeIDs(); err == nil || errors.Is(err, kube.ErrNotFound) {
			t.Errorf("NodeIDs gave %v", err)
		}
	})
	t.Run("an edit of the taints keeps one that was added meanwhile", func(t *testing.T) {
		var once sync.Once
		must(t, client.PatchNode(ctx, gate, "taint", "w-1", func(node *corev1.Node) error {
			once.Do(func() {
				answer(client.CoreV1().Nodes().Patch(ctx, "w-1", types.MergePatchType,
					[]byte(`{"spec":{"taints":[{"key":"theirs","effect":"NoSchedule"}]}}`), metav1.PatchOptions{}))
			})
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "ours", Effect: corev1.TaintEffectNoExecute})
			return nil
		}))
		node := answer(client.CoreV1().Nodes().Get(ctx, "w-1", metav1.GetOptions{}))
		equal(t, node.Spec.Taints, []corev1.Taint{{Key: "theirs", Effect: "NoSchedule"}, {Key: "ours", Effect: "NoExecute"}})
	})
	t.Run("a label and an annotation can be removed, also the last ones", func(t *testing.T) {
		patch := func(edit func(*corev1.Node)) *corev1.Node {
			must(t, client.PatchNode(ctx, gate, "edit", "w-1", func(node *corev1.Node) error {
				edit(node)
				return nil
			}))
			return answer(client.CoreV1().Nodes().Get(ctx, "w-1", metav1.GetOptions{}))
		}
		patch(func(node *corev1.Node) {
			node.Labels, node.Annotations = map[string]string{"a": "1", "b": "2"}, map[string]string{"c": "3", "d": "4"}
		})
		node := patch(func(node *corev1.Node) {
			delete(node.Labels, "a")
			delete(node.Annotations, "c")
		})
		equal(t, node.Labels, map[string]string{"b": "2"})
		equal(t, node.Annotations, map[string]string{"d": "4"})
		node = patch(func(node *corev1.Node) { node.Labels, node.Annotations, node.Spec.Taints = nil, nil, nil })
		equal(t, len(node.Labels)+len(node.Annotations)+len(node.Spec.Taints), 0)
	})
	t.Run("a kubelet's credential annotates its own Node and no other", func(t *testing.T) {
		config := rest.CopyConfig(client.Config)
		config.Impersonate = rest.ImpersonationConfig{UserName: "system:node:w-1", Groups: []string{"system:nodes"}}
		kubelet := answer(kube.ForConfig(config))
		annotate := func(node *corev1.Node) error {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, "by", "kubelet")
			return nil
		}
		must(t, kubelet.PatchNode(ctx, gate, "annotate", "w-1", annotate))
		equal(t, answer(client.CoreV1().Nodes().Get(ctx, "w-1", metav1.GetOptions{})).Annotations, map[string]string{"by": "kubelet"})
		equal(t, apierrors.IsForbidden(kubelet.PatchNode(ctx, gate, "annotate", "w-2", annotate)), true)
	})
	t.Run("an edit of a ConfigMap keeps what another writer created or changed meanwhile", func(t *testing.T) {
		var edited *corev1.ConfigMap
		set := func(gate *change.Gate, key string) bool {
			return answer(client.EditConfigMap(ctx, gate, kube.Namespace, "shared", func(configMap *corev1.ConfigMap) (string, error) {
				metav1.SetMetaDataLabel(&configMap.ObjectMeta, key, "set")
				edited = configMap
				return "set " + key, nil
			}))
		}
		for _, round := range []string{"create", "update"} {
			var once sync.Once
			racing := &change.Gate{Before: func(string) error {
				once.Do(func() { set(gate, "their-"+round) })
				return nil
			}}
			equal(t, set(racing, "our-"+round), true)
		}
		stored := answer(client.CoreV1().ConfigMaps(kube.Namespace).Get(ctx, "shared", metav1.GetOptions{}))
		equal(t, stored.Labels, map[string]string{"our-create": "set", "our-update": "set", "their-create": "set", "their-update": "set"})
		equal(t, edited.ResourceVersion, stored.ResourceVersion)

		equal(t, set(gate, "our-create"), false)
		equal(t, set(&change.Gate{DryRun: true}, "rehearsed"), true)
		equal(t, answer(client.CoreV1().ConfigMaps(kube.Namespace).Get(ctx, "shared", metav1.GetOptions{})), stored)
	})
	t.Run("vsphere-nodes keeps another writer's entry, and a later format is refused", func(t *testing.T) {
		var once sync.Once
		racing := &change.Gate{Before: func(string) (err error) {
			once.Do(func() { err = client.UpdateNodeIDs(ctx, gate, kube.NodeIDs{"w-2": "second", "w-3": "third"}) })
			return err
		}}
		must(t, client.UpdateNodeIDs(ctx, racing, kube.NodeIDs{"w-1": "first"}, "w-3"))
		equal(t, answer(client.NodeIDs(ctx)), kube.NodeIDs{"w-1": "first", "w-2": "second"})

		answer(client.CoreV1().ConfigMaps(kube.Namespace).Patch(ctx, kube.NodeIDsName, types.MergePatchType,
			[]byte(`{"metadata":{"annotations":{"kubeadm-vsphere.dev/format":"2"}}}`), metav1.PatchOptions{}))
		if err := client.UpdateNodeIDs(ctx, gate, nil, "w-1"); !errors.Is(err, format.ErrNewer) {
			t.Errorf("got %v", err)
		}
	})
	t.Run("a drain spares unmanaged pods unless forced, and honours a budget", func(t *testing.T) {
		left := func() int { return len(answer(client.ReadNode(ctx, "w-2", kube.Pods)).Pods) }
		reasons, err := client.Undrainable(ctx, "w-2", kube.DrainOptions{})
		if err != nil || len(reasons) != 1 || !strings.Contains(reasons[0], "default/on-w-2") {
			t.Errorf("Undrainable gave %q and %v", reasons, err)
		}
		answer(client.CoreV1().Pods("default").Patch(ctx, "on-w-2", types.MergePatchType,
			[]byte(`{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`), metav1.PatchOptions{}, "status"))
		budgets := client.PolicyV1().PodDisruptionBudgets("default")
		answer(budgets.Create(ctx, &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Name: "db"},
			Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(2)), Selector: &metav1.LabelSelector{}},
		}, metav1.CreateOptions{}))
		if err := client.Drain(ctx, gate, "w-2", kube.DrainOptions{Force: true, Timeout: 2 * time.Second}); err == nil || left() != 1 {
			t.Errorf("against a budget, Drain gave %v and left %d pods", err, left())
		}
		interrupted, interrupt := context.WithCancelCause(ctx)
		reason := errors.New("time is up")
		interrupting := &change.Gate{Before: func(step string) error {
			if strings.HasPrefix(step, "drain") {
				interrupt(reason)
			}
			return nil
		}}
		if err := client.Drain(interrupted, interrupting, "w-2", kube.DrainOptions{Force: true}); !errors.Is(err, reason) {
			t.Errorf("an interrupted Drain gave %v", err)
		}
		must(t, budgets.Delete(ctx, "db", metav1.DeleteOptions{}))
		must(t, client.Drain(ctx, gate, "w-2", kube.DrainOptions{Force: true, Timeout: 2 * time.Minute}))
		node := answer(client.CoreV1().Nodes().Get(ctx, "w-2", metav1.GetOptions{}))
		if left() != 0 || !node.Spec.Unschedulable {
			t.Errorf("%d pods are left; cordoned: %t", left(), node.Spec.Unschedulable)
		}
	})
}
