//go:build realbin

package upgrade

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

// cluster is a real API server whose first control plane has had its turn.
type cluster struct {
	admin  *kube.Client
	plan   *bootstrap.Plan
	bundle *bundle.Bundle
}

func upgradedCluster(t *testing.T) *cluster {
	admin, err := kube.Connect(testbin.APIServer(t), "")
	must(t, err)
	admin.Config.QPS = -1 // the tests take hundreds of turns
	admin.Interface, err = kubernetes.NewForConfig(admin.Config)
	must(t, err)
	c := &cluster{admin: admin}
	c.plan, c.bundle = rendered(t, "v1.34.3", "")
	objects, err := kube.ParseDump("objects", []byte(kubeadmConfig("v1.34.3", "")+kubeletConfig("healthzPort: 0")))
	must(t, err)
	for _, configMap := range objects.ConfigMaps {
		_, err := admin.CoreV1().ConfigMaps("kube-system").Create(t.Context(), &configMap, metav1.CreateOptions{})
		must(t, err)
	}
	_, err = admin.CoreV1().ServiceAccounts("default").Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
	must(t, err)
	_, err = admin.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "w-1"}, Spec: corev1.NodeSpec{ProviderID: workerID},
		Status: corev1.NodeStatus{
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "192.0.2.21"}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}, metav1.CreateOptions{})
	must(t, err)
	return c
}

// asNode returns a client with the rights of w-1's kubelet.
func (c *cluster) asNode(t *testing.T) *kube.Client {
	config := rest.CopyConfig(c.admin.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: "system:node:w-1", Groups: []string{"system:nodes"}}
	client, err := kube.ForConfig(config)
	must(t, err)
	return client
}

// worker is a stand-in for w-1: its files are real, and its programs do only what an upgrade can see of them.
type worker struct {
	*hosttest.Machine
	*cluster
	host      *host.Host
	installed map[string]string
	// afterKubeadm, if set, runs at the end of kubeadm's upgrade.
	afterKubeadm func()
}

// oldWorker puts w-1 at 1.33.4, with a flag that 1.34 refuses and a setting of its own.
func (c *cluster) oldWorker(t *testing.T) *worker {
	const config = kubeletHead + "cgroupDriver: systemd\nhealthzPort: 0\n"
	w := &worker{cluster: c, installed: map[string]string{"kubeadm": "1.33.4", "kubelet": "1.33.4"}}
	w.host, w.Machine = hosttest.New(t, nodeFiles(files{
		host.KubeletConfig: config, defaultsFile: "KUBELET_EXTRA_ARGS=--register-schedulable=true --v=1\n",
		host.KubeletFlagsEnv: flagsFile("--cloud-provider=external --node-ip=192.0.2.21 --config-dir=" + host.DropInDir),
		host.LocalDropIn:     kubeletHead + "maxPods: 42\n",
	}))
	w.host.Machine = w
	w.NICs = []host.Interface{{Name: "eth0", Up: true, Addresses: []netip.Prefix{netip.MustParsePrefix("192.0.2.21/24")}}}
	register := func() error {
		status := fmt.Appendf(nil, `{"status": {"nodeInfo": {"kubeletVersion": "v%s"}}}`, w.installed["kubelet"])
		_, err := c.admin.CoreV1().Nodes().Patch(t.Context(), "w-1", types.MergePatchType, status, metav1.PatchOptions{}, "status")
		return err
	}
	w.Programs["kubelet"] = func([]string) (string, error) { return "Kubernetes v" + w.installed["kubelet"], nil }
	w.Programs["kubeadm"] = func(args []string) (string, error) {
		if args[0] == "upgrade" {
			if hosttest.Write(t, w.host, files{host.KubeletConfig: config + "# upgraded\n"}); w.afterKubeadm != nil {
				w.afterKubeadm()
			}
		}
		return "v" + w.installed["kubeadm"], nil
	}
	w.Programs["systemctl"] = func(args []string) (string, error) {
		if args[0] == "restart" {
			return "", register()
		}
		return "MainPID=7\n", nil
	}
	w.Programs["sh"] = func([]string) (string, error) { return "", nil }
	must(t, register())
	must(t, c.admin.Uncordon(t.Context(), &change.Gate{}, "w-1"))
	return w
}

// Run lets the command `install` install what its environment names.
func (w *worker) Run(ctx context.Context, gate *change.Gate, command change.Command) error {
	err := w.Machine.Run(ctx, gate, command)
	if err == nil && !gate.DryRun && slices.Equal(command.Args, []string{"-c", "install"}) {
		told := map[string]string{}
		for _, variable := range command.Env {
			name, value, _ := strings.Cut(variable, "=")
			told[name] = value
		}
		w.installed[told["PACKAGE"]] = told["VERSION"]
	}
	return err
}

func (w *worker) turn(t *testing.T) *Turn {
	self, _ := w.plan.Node("w-1")
	folder, err := w.bundle.Node("w-1")
	must(t, err)
	return &Turn{
		Local:      &node.Local{Host: w.host, Cluster: w.plan.Cluster, Node: self, Files: folder},
		Identities: w.plan, Templates: w.bundle.Templates, Client: w.admin,
		Installer: Installer{Host: w.host, Command: "install"}, Settle: time.Millisecond,
	}
}

// take runs a turn's steps in the workflow's order.
func take(ctx context.Context, turn *Turn) error {
	if err := judged(turn.Look)(ctx); err != nil || !turn.Needed() {
		return err
	}
	return takeSteps(ctx, judged(turn.CheckDrain), turn.InstallKubeadm, turn.PullImages, turn.BackUp, turn.Repair, turn.RunKubeadm,
		turn.Drain, turn.InstallKubelet, turn.Restart, judged(turn.Verify), turn.Finish)
}

func takeSteps(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func judged(step func(context.Context) (bootstrap.Findings, error)) func(context.Context) error {
	return func(ctx context.Context) error {
		findings, err := step(ctx)
		if err != nil {
			return err
		}
		return findings.Err()
	}
}

func (w *worker) restore(ctx context.Context) error {
	restore, err := OpenRestore(ctx, Installer{Host: w.host, Command: "install"}, "")
	if err != nil {
		return err
	}
	restore.Settle = time.Millisecond
	if _, err := restore.Run(ctx); err != nil {
		return err
	}
	_, err = restore.Finish(ctx, func() (*kube.Client, error) { return w.admin, nil })
	return err
}

// state is all that an upgrade changes, apart from its backups.
func (w *worker) state(t *testing.T) files {
	state := hosttest.Files(t, w.host, "/etc")
	for name, content := range hosttest.Files(t, w.host, host.KubeletDir) {
		state[name] = content
	}
	object, err := w.admin.CoreV1().Nodes().Get(t.Context(), "w-1", metav1.GetOptions{})
	must(t, err)
	state["node"] = fmt.Sprintf("%s, cordoned %t, under way %t, %v",
		object.Status.NodeInfo.KubeletVersion, object.Spec.Unschedulable, w.host.Exists(journalState.Path()), w.installed)
	return state
}
