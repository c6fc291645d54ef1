package rollout

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	k8stesting "k8s.io/client-go/testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
)

func TestNodeStateOfFormat1IsReadWhole(t *testing.T) {
	hosttest.ExpectKept(t, memoryFile, "kubelet-agent.json", `{"version": 1, "state": {
		"active": "kubelet-workers-1", "lastGood": "kubelet-workers-0", "unread": "too old",
		"failures": [{"revision": "kubelet-workers-2", "retry": "a", "message": "it stopped"}]}}`)
}

// Another name for the same settings would restart every kubelet at the next rollout.
func TestARevisionOfFormat1KeepsItsName(t *testing.T) {
	const name, head = "kubelet-workers-ee367fb648315ec9", "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
	revision, err := readRevision(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Data: map[string]string{
			"version": "1", "pool": "workers", "cluster.yaml": head + "maxPods: 150\n", "pool.yaml": head + "eventBurst: 7\n",
		},
	})
	if err != nil || revision.Name() != name {
		t.Errorf("got %s, %v", revision.Name(), err)
	}
}

// The annotations of one Node during a rollout with a drain, one that fails, and its retry.
const (
	releasedAssignmentKey = "kubeadm-vsphere.dev/kubelet-assigned"
	releasedReportKey     = "kubeadm-vsphere.dev/kubelet-status"

	firstRevision  = "kubelet-w-3f66e8889cc50fb2"
	secondRevision = "kubelet-w-6cd29709a9507ba4"

	assignedCordon  = `{"version":1,"cordoned":true}`
	assignedDrained = `{"version":1,"revision":"` + firstRevision + `","cordoned":true,"drained":true}`
	assignedFirst   = `{"version":1,"revision":"` + firstRevision + `"}`
	assignedSecond  = `{"version":1,"revision":"` + secondRevision + `"}`
	assignedRetry   = `{"version":1,"revision":"` + secondRevision + `","retry":"x7k2m9qd"}`

	answersFirst  = `{"version":1,"answers":{"revision":"` + firstRevision + `"},`
	answersSecond = `{"version":1,"answers":{"revision":"` + secondRevision + `"},`
	answersRetry  = `{"version":1,"answers":{"revision":"` + secondRevision + `","retry":"x7k2m9qd"},`
	runsFirst     = `"active":"` + firstRevision + `","lastGood":"` + firstRevision + `","readBack":true`
	runsSecond    = `"active":"` + secondRevision + `","lastGood":"` + secondRevision + `","readBack":true`

	reportedUnassigned = `{"version":1,"state":"unassigned"}`
	reportedApplying   = answersFirst + `"state":"applying"}`
	reportedApplied    = answersFirst + `"state":"applied",` + runsFirst + `}`
	reportedSecond     = answersSecond + `"state":"applying",` + runsFirst + `}`
	reportedFailed     = answersSecond + `"state":"failed",` + runsFirst + `,"message":"it stopped"}`
	reportedRetrying   = answersRetry + `"state":"applying",` + runsFirst + `}`
	reportedRetried    = answersRetry + `"state":"applied",` + runsSecond + `}`
)

func releasedNode(annotations map[string]string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "w-1", Labels: map[string]string{"kubeadm-vsphere.dev/pool": "w"}, Annotations: annotations},
		Status: corev1.NodeStatus{
			NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: "v1.34.3"},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

func TestAnnotationsOfFormat1AreReadWhole(t *testing.T) {
	const first, second = firstRevision, secondRevision
	for _, c := range []struct {
		assigned, reported string
		want               NodeStatus
	}{
		{assignedCordon, reportedUnassigned, NodeStatus{State: "unassigned"}},
		{assignedDrained, reportedUnassigned, NodeStatus{State: "pending", Assigned: first}},
		{assignedDrained, reportedApplying, NodeStatus{State: "applying", Assigned: first}},
		{assignedFirst, reportedApplied, NodeStatus{State: "applied", Assigned: first, Active: first, LastGood: first, ReadBack: true}},
		{assignedSecond, reportedFailed,
			NodeStatus{State: "failed", Assigned: second, Active: first, LastGood: first, ReadBack: true, Error: "it stopped"}},
		{assignedRetry, reportedFailed, NodeStatus{State: "pending", Assigned: second, Active: first, LastGood: first, ReadBack: true}},
		{assignedRetry, reportedRetried, NodeStatus{State: "applied", Assigned: second, Active: second, LastGood: second, ReadBack: true}},
	} {
		node := releasedNode(map[string]string{releasedAssignmentKey: c.assigned, releasedReportKey: c.reported})
		c.want.Name, c.want.Pool = "w-1", "w"
		if diff := cmp.Diff([]NodeStatus{c.want}, StatusOf(&kube.Snapshot{Nodes: []corev1.Node{*node}}).Nodes); diff != "" {
			t.Errorf("%s and %s (-want +got):\n%s", c.assigned, c.reported, diff)
		}
	}
}

const releasedKubeletConfig = kubelettest.Head + "cgroupDriver: systemd\nmaxPods: 150\n"

// releasedCluster is a stand-in API server that takes every caller for w-1.
func releasedCluster(objects ...runtime.Object) (*kube.Client, *fake.Clientset) {
	kubeadms := func(name, key, text string) runtime.Object {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: name}, Data: map[string]string{key: text}}
	}
	server := fake.NewSimpleClientset(append(objects,
		kubeadms("kubelet-config", "kubelet", releasedKubeletConfig),
		kubeadms("kubeadm-config", "ClusterConfiguration",
			"{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, clusterName: lab, controlPlaneEndpoint: '192.0.2.11:6443'}"),
	)...)
	server.PrependReactor("create", "selfsubjectreviews", func(k8stesting.Action) (bool, runtime.Object, error) {
		review := &authenticationv1.SelfSubjectReview{}
		review.Status.UserInfo.Username = "system:node:w-1"
		return true, review, nil
	})
	return &kube.Client{Interface: server, Config: &rest.Config{Host: "stand-in"}}, server
}

func rollOutMaxPods(t *testing.T, client *kube.Client, maxPods string, options Options) error {
	t.Helper()
	options.Pool, options.NodeTimeout = "w", time.Minute
	r := Rollout{
		Target: target(t, clusterFile("maxPods: "+maxPods, ""), options),
		Client: client, Gate: &change.Gate{}, Interval: 20 * time.Millisecond,
	}
	plan, err := r.Plan(t.Context(), nil)
	must(t, err)
	must(t, plan.Findings.Err())
	return r.Run(t.Context(), plan)
}

func TestACordonNotedInFormat1IsLifted(t *testing.T) {
	node := releasedNode(map[string]string{releasedAssignmentKey: assignedDrained, releasedReportKey: reportedApplied})
	node.Spec.Unschedulable = true
	client, _ := releasedCluster(node)
	must(t, rollOutMaxPods(t, client, "160", Options{}))
	node, err := client.CoreV1().Nodes().Get(t.Context(), "w-1", metav1.GetOptions{})
	must(t, err)
	expect(t, "the cordon", node.Spec.Unschedulable, false)
	expect(t, "the assignment", node.Annotations[releasedAssignmentKey], assignedFirst)
}

func releasedPools() *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kubeadm-vsphere", Name: "kubelet-pools"},
		Data:       map[string]string{"version": "1", "pools": "w: " + secondRevision + "\n"},
	}
}

func TestPoolRevisionsOfFormat1AreReadWhole(t *testing.T) {
	client, _ := releasedCluster(releasedPools())
	current, err := readCurrent(t.Context(), client)
	must(t, err)
	if diff := cmp.Diff(map[string]string{"w": secondRevision}, current); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// Agents are upgraded one by one, so an agent and a rollout of different releases must understand each other.
func TestARolloutAndItsAgentWriteFormat1(t *testing.T) {
	client, server := releasedCluster(releasedNode(nil))
	changes, err := server.CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{})
	must(t, err)
	standIn := kubelettest.Start(t, map[string]string{host.KubeletConfig: releasedKubeletConfig})
	agent := Agent{Trial: reconfig.Trial{Service: standIn.Service}, Connect: func() (*kube.Client, error) { return client, nil }}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { agent.Run(ctx) })
	defer running.Wait()
	defer stop()
	must(t, wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		node, err := client.CoreV1().Nodes().Get(ctx, "w-1", metav1.GetOptions{})
		return err == nil && node.Annotations[releasedReportKey] != "", err
	}))

	must(t, rollOutMaxPods(t, client, "160", Options{Drain: true}))
	standIn.Behave(kubelettest.Behaviour{Crash: func(settings kubelet.Fields) string {
		if settings["maxPods"] == "666" {
			return "too many"
		}
		return ""
	}})
	expect(t, "the rollout stopped", errors.Is(rollOutMaxPods(t, client, "666", Options{}), ErrStopped), true)
	standIn.Behave(kubelettest.Behaviour{})
	must(t, rollOutMaxPods(t, client, "666", Options{Retry: true}))

	changes.Stop()
	// A retry is random, and the words of a message are no part of the format.
	retry, message := regexp.MustCompile(`"retry":"\w+"`), regexp.MustCompile(`"message":".*too many.*"`)
	got := map[string][]string{}
	for event := range changes.ResultChan() {
		for key, text := range event.Object.(*corev1.Node).Annotations {
			text = message.ReplaceAllString(retry.ReplaceAllString(text, `"retry":"x7k2m9qd"`), `"message":"it stopped"`)
			got[key] = slices.Compact(append(got[key], text))
		}
	}
	want := map[string][]string{
		releasedAssignmentKey: {assignedCordon, assignedDrained, assignedFirst, assignedSecond, assignedRetry},
		releasedReportKey: {
			reportedUnassigned, reportedApplying, reportedApplied, reportedSecond, reportedFailed, reportedRetrying, reportedRetried,
		},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the annotations (-want +got):\n%s", diff)
	}
	pools, err := client.CoreV1().ConfigMaps("kubeadm-vsphere").Get(ctx, "kubelet-pools", metav1.GetOptions{})
	must(t, err)
	if diff := cmp.Diff(releasedPools().Data, pools.Data); diff != "" {
		t.Errorf("kubelet-pools (-want +got):\n%s", diff)
	}
}
