package upgrade_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/upgrade"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

type files = map[string]string

var (
	must           = upgrade.Must
	expectFindings = upgrade.ExpectFindings

	errCut = errors.New("the power is cut")
)

func expectError(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Fatalf("want an error that says %q, got %v", says, err)
	}
}

// cluster is the smallest example's API server, and its bundle for 1.34.3.
type cluster struct {
	config *rest.Config
	admin  *kube.Client
	bundle string
}

// newCluster has a kubeadm-config that names that release, and has more lines.
func newCluster(t *testing.T, release, more string) *cluster {
	c := &cluster{config: startAPIServer(t), bundle: writeBundle(t, "v1.34.3", "", "")}
	var err error
	c.admin, err = kube.ForConfig(c.config)
	must(t, err)
	c.admin.Config.QPS = -1 // the tests run hundreds of upgrades
	c.admin.Interface, err = kubernetes.NewForConfig(c.admin.Config)
	must(t, err)
	objects, err := kube.ParseDump("objects", []byte(upgrade.KubeadmConfig(release, more)+upgrade.KubeletConfig("healthzPort: 0")))
	must(t, err)
	for _, configMap := range objects.ConfigMaps {
		_, err := c.admin.CoreV1().ConfigMaps("kube-system").Create(t.Context(), &configMap, metav1.CreateOptions{})
		must(t, err)
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	_, err = c.admin.CoreV1().ServiceAccounts("default").Create(t.Context(), account, metav1.CreateOptions{})
	must(t, err)
	return c
}

// writeBundle turns /healthz off, so that no test reaches for a kubelet's port. It adds kubelet settings, and lines for pools.
func writeBundle(t *testing.T, release, kubelet, pools string) string {
	_, built := upgrade.Rendered(t, release, pools+"\nkubelet: {healthzPort: 0, "+kubelet+"}")
	dir := filepath.Join(t.TempDir(), "bundle")
	must(t, built.Write(&change.Gate{}, dir))
	return dir
}

// addLonePod puts a pod on w-1 that no controller would replace.
func (c *cluster) addLonePod(t *testing.T) {
	_, err := c.admin.CoreV1().Pods("default").Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "lone"},
		Spec:       corev1.PodSpec{NodeName: "w-1", Containers: []corev1.Container{{Name: "c", Image: "i"}}},
	}, metav1.CreateOptions{})
	must(t, err)
}

// standIn is a node: its files are real, and its programs do only what an upgrade can see of them. It has no etcd.
type standIn struct {
	*hosttest.Machine
	*cluster
	t         *testing.T
	name      string
	host      *host.Host
	installed map[string]string
	// afterKubeadm, if set, runs at the end of kubeadm's upgrade.
	afterKubeadm func()
}

const kubeletConfig = kubelettest.Head + "cgroupDriver: systemd\nhealthzPort: 0\n"

// oldNode puts cp-1 or w-1 at 1.33.4, with a flag that 1.34 refuses and a setting of its own.
func (c *cluster) oldNode(t *testing.T, name string) *standIn {
	number := map[string]int{"cp-1": 1, "w-1": 2}[name]
	ip, uuid := fmt.Sprintf("192.0.2.%d1", number), fmt.Sprint("42010203-0405-0607-0809-0a0b0c0d0e0", number)
	n := &standIn{cluster: c, t: t, name: name, installed: map[string]string{"kubeadm": "1.33.4", "kubelet": "1.33.4"}}
	n.host, n.Machine = hosttest.New(t, upgrade.NodeFiles(files{
		"/sys/class/dmi/id/product_uuid": uuid,
		"/etc/hostname":                  name,
		kubelettest.ExtraArgs:            "KUBELET_EXTRA_ARGS=--register-schedulable=true --v=1\n",
		host.KubeletConfig:               kubeletConfig,
		host.KubeletFlagsEnv:             upgrade.FlagsFile("--cloud-provider=external --node-ip=" + ip + " --config-dir=" + host.DropInDir),
		host.LocalDropIn:                 kubelettest.Head + "maxPods: 42\n",
	}))
	n.host.Machine = n
	n.NICs = []host.Interface{{Name: "eth0", Up: true, Addresses: []netip.Prefix{netip.MustParsePrefix(ip + "/24")}}}
	n.Programs["kubelet"] = func([]string) (string, error) { return "Kubernetes v" + n.installed["kubelet"], nil }
	n.Programs["sh"] = func([]string) (string, error) { return "", nil }
	n.Programs["kubeadm"], n.Programs["systemctl"] = n.kubeadm, n.systemctl

	object := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.NodeSpec{ProviderID: "vsphere://" + uuid},
		Status: corev1.NodeStatus{
			NodeInfo:   corev1.NodeSystemInfo{SystemUUID: uuid, KubeletVersion: "v1.33.4"},
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: ip}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	if name == "cp-1" {
		object.Labels = map[string]string{kube.LabelControlPlane: ""}
	}
	n.forget(c.admin.CoreV1().Nodes().Delete, name)
	_, err := c.admin.CoreV1().Nodes().Create(t.Context(), object, metav1.CreateOptions{})
	must(t, err)
	if name == "cp-1" {
		n.startAPIServer("v1.33.4")
	}
	return n
}

// forget deletes an object that an earlier stand-in may have left.
func (n *standIn) forget(remove func(context.Context, string, metav1.DeleteOptions) error, name string) {
	if err := remove(n.t.Context(), name, *metav1.NewDeleteOptions(0)); !apierrors.IsNotFound(err) {
		must(n.t, err)
	}
}

// startAPIServer writes the static pod of a release, and shows its mirror as Ready.
func (n *standIn) startAPIServer(release string) {
	manifest := strings.Replace(upgrade.APIServerPod(release, ""), "kube-apiserver-cp-1", "kube-apiserver", 1)
	hosttest.Write(n.t, n.host, files{host.APIServerManifest: manifest})

	pods := n.admin.CoreV1().Pods("kube-system")
	n.forget(pods.Delete, "kube-apiserver-cp-1")
	mirror, err := pods.Create(n.t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "kube-apiserver-cp-1", Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "1"}},
		Spec: corev1.PodSpec{
			NodeName: "cp-1", Containers: []corev1.Container{{Name: "kube-apiserver", Image: "kube-apiserver:" + release}},
		},
	}, metav1.CreateOptions{})
	must(n.t, err)
	mirror.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	_, err = pods.UpdateStatus(n.t.Context(), mirror, metav1.UpdateOptions{})
	must(n.t, err)
}

func (n *standIn) kubeadm(args []string) (string, error) {
	release := "v" + n.installed["kubeadm"]
	if args[0] != "upgrade" {
		return release, nil
	}
	hosttest.Write(n.t, n.host, files{host.KubeletConfig: kubeletConfig + "# upgraded\n"})
	if n.name == "cp-1" {
		n.startAPIServer(release)
	}
	if n.afterKubeadm != nil {
		n.afterKubeadm()
	}
	if args[1] != "apply" {
		return "", nil
	}
	_, err := n.admin.EditConfigMap(n.t.Context(), &change.Gate{}, "kube-system", "kubeadm-config", func(c *corev1.ConfigMap) (string, error) {
		c.Data["ClusterConfiguration"] = strings.Replace(c.Data["ClusterConfiguration"], "v1.33.4", release, 1)
		return "store the release", nil
	})
	return "", err
}

func (n *standIn) systemctl(args []string) (string, error) {
	if args[0] == "restart" {
		n.setStatus(fmt.Sprintf(`{"nodeInfo": {"kubeletVersion": "v%s"}}`, n.installed["kubelet"]))
	}
	return "MainPID=7\n", nil
}

func (n *standIn) setStatus(status string) {
	patch := []byte(`{"status": ` + status + `}`)
	_, err := n.admin.CoreV1().Nodes().Patch(n.t.Context(), n.name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	must(n.t, err)
}

// Run lets the command `install` install what its environment names.
func (n *standIn) Run(ctx context.Context, gate *change.Gate, command change.Command) error {
	err := n.Machine.Run(ctx, gate, command)
	if err == nil && !gate.DryRun && slices.Equal(command.Args, []string{"-c", "install"}) {
		env := map[string]string{}
		for _, variable := range command.Env {
			name, value, _ := strings.Cut(variable, "=")
			env[name] = value
		}
		n.installed[env["PACKAGE"]] = env["VERSION"]
	}
	return err
}

func (n *standIn) context() context.Context {
	return run.WithStandIn(n.t.Context(), run.StandIn{Host: n.host, Settle: time.Millisecond})
}

func (n *standIn) newRun() *phases.UpgradeRun {
	return &phases.UpgradeRun{Options: phases.Options{Bundle: n.bundle, RESTConfig: n.config}, InstallCommand: "install"}
}

func (n *standIn) run(workflow phases.Workflow[*phases.UpgradeRun], r *phases.UpgradeRun) error {
	defer r.Close()
	return workflow.Run(n.context(), r, nil)
}

func (n *standIn) upgrade() error { return n.run(phases.UpgradeNode(), n.newRun()) }

// restore reaches the API server by that configuration. With none it has no way to.
func (n *standIn) restore(config *rest.Config, backup string) (*phases.UpgradeRestoreRun, error) {
	r := &phases.UpgradeRestoreRun{Options: phases.Options{RESTConfig: config}, Backup: backup, InstallCommand: "install"}
	defer r.Close()
	return r, phases.UpgradeRestore().Run(n.context(), r, nil)
}

func (n *standIn) undo() error {
	r, err := n.restore(n.config, "")
	expectFindings(n.t, r.Findings, "")
	return err
}

func skip(t *testing.T, workflow phases.Workflow[*phases.UpgradeRun], phase string) phases.Workflow[*phases.UpgradeRun] {
	workflow, err := workflow.Skip(phase)
	must(t, err)
	return workflow
}

// cutAt lets that many of the gate's steps pass, and no later one.
func (n *standIn) cutAt(steps int) {
	n.host.Gate.Before = func(string) error {
		steps--
		if steps < 0 {
			return errCut
		}
		return nil
	}
}

func (n *standIn) cutBefore(step string) {
	n.host.Gate.Before = func(what string) error {
		if strings.Contains(what, step) {
			return errCut
		}
		return nil
	}
}

func (n *standIn) powerOn() { n.host.Gate.Before = nil }

// expectOrder has the test end with a check that changes which begin with those words were made once each, and in that order.
func (n *standIn) expectOrder(want ...string) {
	var got []string
	n.host.Gate.Before = func(what string) error {
		if i := slices.IndexFunc(want, func(words string) bool { return strings.HasPrefix(what, words) }); i >= 0 {
			got = append(got, want[i])
		}
		return nil
	}
	n.t.Cleanup(func() {
		if diff := cmp.Diff(want, got); diff != "" {
			n.t.Errorf("the changes (-want +got):\n%s", diff)
		}
	})
}

// state is all that an upgrade changes, apart from its backups and the cluster's lock.
func (n *standIn) state() files {
	state := hosttest.Files(n.t, n.host, "/etc")
	maps.Copy(state, hosttest.Files(n.t, n.host, host.KubeletDir))
	object, err := n.admin.CoreV1().Nodes().Get(n.t.Context(), n.name, metav1.GetOptions{})
	must(n.t, err)
	state["node"] = fmt.Sprintf("%s, cordoned %t, under way %t, %v",
		object.Status.NodeInfo.KubeletVersion, object.Spec.Unschedulable, upgrade.UnderWay(n.host), n.installed)
	return state
}

func (n *standIn) expectState(want files) {
	n.t.Helper()
	if diff := cmp.Diff(want, n.state()); diff != "" {
		n.t.Fatal(diff)
	}
}

func (n *standIn) expectNode(says string) {
	n.t.Helper()
	if got := n.state()["node"]; !strings.Contains(got, says) {
		n.t.Errorf("the node is at %q, want %q", got, says)
	}
}

const finished = "v1.34.3, cordoned false, under way false, map[kubeadm:1.34.3 kubelet:1.34.3]"
