//go:build realbin

package rollout

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// initialConfig is what kubeadm has recorded, and has written on each node.
const initialConfig = kubelettest.Head + "cgroupDriver: systemd\nmaxPods: 150\nsyncFrequency: 0s\n"

// apiServer starts a real API server that has the agent's RBAC.
func apiServer(t *testing.T) *kube.Client {
	kubeconfig := testbin.APIServer(t)
	for _, args := range [][]string{{"create", "namespace", kube.Namespace}, {"apply", "-f", "../../../addons/base/kubelet-agent/rbac.yaml"}} {
		args = append(args, "--kubeconfig", kubeconfig, "--cache-dir", t.TempDir())
		if output, err := exec.Command(testbin.Path(t, testbin.Latest, "kubectl"), args...).CombinedOutput(); err != nil {
			t.Fatalf("kubectl %s: %v\n%s", args, err, output)
		}
	}
	client, err := kube.Connect(kubeconfig, "")
	must(t, err)
	return client
}

// fleet is a cluster whose agents are real, and act as their nodes. Its kubelets are stand-ins.
type fleet struct {
	t        *testing.T
	client   *kube.Client
	names    []string
	kubelets map[string]*kubelettest.Kubelet
	stop     map[string]func()
}

// newFleet empties the cluster, and joins nodes to it. A node's pool is the start of its name.
func newFleet(t *testing.T, client *kube.Client, names ...string) *fleet {
	core, ctx := client.CoreV1(), t.Context()
	must(t, core.Nodes().DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	must(t, core.Events(metav1.NamespaceDefault).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	for _, namespace := range []string{kube.Namespace, metav1.NamespaceSystem} {
		must(t, core.ConfigMaps(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
	_, err := core.ConfigMaps(metav1.NamespaceSystem).Create(ctx,
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: kubeadmName}, Data: map[string]string{kubeadmKey: initialConfig}},
		metav1.CreateOptions{})
	must(t, err)
	f := &fleet{t: t, client: client, kubelets: map[string]*kubelettest.Kubelet{}, stop: map[string]func(){}}
	for _, name := range names {
		f.join(name)
	}
	return f
}

func (f *fleet) join(name string) {
	pool, _, _ := strings.Cut(name, "-")
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{templates.PoolLabel: pool}}}
	if pool == "cp" {
		node.Labels[kube.LabelControlPlane] = ""
	}
	node.Status.NodeInfo.KubeletVersion = "v1.34.3"
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	_, err := f.client.CoreV1().Nodes().Create(f.t.Context(), node, metav1.CreateOptions{})
	must(f.t, err)
	f.names = append(f.names, name)
	f.kubelets[name] = kubelettest.Start(f.t, map[string]string{host.KubeletConfig: initialConfig, "/usr/bin/kubeadm-vsphere": ""})
	f.startAgent(name)
	f.await(name, func(status NodeStatus) bool { return status.State != NoAgent })
}

func (f *fleet) startAgent(name string) {
	config := rest.CopyConfig(f.client.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: "system:node:" + name, Groups: []string{"system:nodes"}}
	agent := Agent{
		Trial:   reconfig.Trial{Service: f.kubelets[name].Service},
		Connect: func() (*kube.Client, error) { return kube.ForConfig(config) },
	}
	ctx, cancel := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	running.Go(func() { agent.Run(ctx) })
	f.stop[name] = func() { cancel(); running.Wait() }
	f.t.Cleanup(f.stop[name])
}

func (f *fleet) node(name string) *corev1.Node {
	node, err := f.client.CoreV1().Nodes().Get(f.t.Context(), name, metav1.GetOptions{})
	must(f.t, err)
	return node
}

func (f *fleet) eventually(what string, holds func() bool) {
	f.t.Helper()
	condition := func(context.Context) (bool, error) { return holds(), nil }
	if wait.PollUntilContextTimeout(f.t.Context(), 20*time.Millisecond, 3*time.Minute, true, condition) != nil {
		f.t.Fatalf("waited in vain for %s", what)
	}
}

func (f *fleet) await(name string, wanted func(NodeStatus) bool) (status NodeStatus) {
	f.t.Helper()
	f.eventually("the agent of "+name, func() bool { status = nodeStatus(f.node(name)); return wanted(status) })
	return status
}

func (f *fleet) plan(file string, options Options) (Rollout, *Plan) {
	f.t.Helper()
	r := Rollout{Target: target(f.t, file, options), Client: f.client, Gate: &change.Gate{}, Interval: 20 * time.Millisecond}
	plan, err := r.Plan(f.t.Context(), func() (*bootstrap.Plan, error) { return &bootstrap.Plan{}, nil })
	must(f.t, err)
	return r, plan
}

func (f *fleet) rollOut(file string, options Options) error {
	f.t.Helper()
	r, plan := f.plan(file, options)
	if err := plan.Findings.Err(); err != nil {
		return err
	}
	return r.RunLocked(f.t.Context(), plan)
}

// each lists something of every node, in the order in which they joined.
func (f *fleet) each(of func(name string) string) string {
	var all []string
	for _, name := range f.names {
		all = append(all, of(name))
	}
	return strings.Join(all, " ")
}

func (f *fleet) expectRunning(field, want string) {
	f.t.Helper()
	expect(f.t, field, f.each(func(name string) string { return f.kubelets[name].Running(field) }), want)
}

func (f *fleet) expectRestarts(want string) {
	f.t.Helper()
	expect(f.t, "restarts", f.each(func(name string) string { return fmt.Sprint(f.kubelets[name].Restarts()) }), want)
}

func (f *fleet) expectStates(want string) {
	f.t.Helper()
	expect(f.t, "states", f.each(func(name string) string { return string(nodeStatus(f.node(name)).State) }), want)
}

func (f *fleet) kubeadmSettings() string {
	configMap, _, err := f.client.GetConfigMap(f.t.Context(), metav1.NamespaceSystem, kubeadmName)
	must(f.t, err)
	withoutHead := strings.NewReplacer("apiVersion: kubelet.config.k8s.io/v1beta1\n", "", "kind: KubeletConfiguration\n", "")
	return withoutHead.Replace(configMap.Data[kubeadmKey])
}

func (f *fleet) revisions() []corev1.ConfigMap {
	list, err := f.client.CoreV1().ConfigMaps(kube.Namespace).List(f.t.Context(), metav1.ListOptions{LabelSelector: revisionLabel})
	must(f.t, err)
	return list.Items
}
