package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
)

type files = map[string]string

// testNode is a stand-in for cp-1 on the in-tree provider.
type testNode struct {
	*kubelettest.Kubelet
	t      *testing.T
	folder map[string][]byte
}

func inTreeNode(t *testing.T, others files) *testNode {
	all := files{
		"/etc/hostname":       "cp-1\n",
		host.KubeletFlagsEnv:  "# by hand\nKUBELET_KUBEADM_ARGS=\"--cloud-provider vsphere --v=2\"\n",
		kubelettest.ExtraArgs: "KUBELET_EXTRA_ARGS=--cloud-config=/etc/vsphere.conf --feature-gates=DisableCloudProviders=false,NodeSwap=true\n",
		host.KubeletConfig:    kubelettest.Head + "maxPods: 50 # small\nfeatureGates:\n  DisableKubeletCloudCredentialProviders: false\n",
	}
	maps.Copy(all, others)
	n := &testNode{Kubelet: kubelettest.Start(t, all), t: t}
	must(t, n.Host.Remove(host.NodeDir))
	n.Machine.NICs = []host.Interface{{Name: "eth0", Up: true, Addresses: []netip.Prefix{netip.MustParsePrefix("192.0.2.11/24")}}}
	systemctl := n.Machine.Programs["systemctl"]
	n.Machine.Programs["systemctl"] = func(args []string) (string, error) {
		output, err := systemctl(args)
		if args[0] == "restart" {
			n.showProcess()
		}
		return output, err
	}
	n.showProcess()
	return n
}

// showProcess puts the flags with which the kubelet has just started into /proc.
func (n *testNode) showProcess() {
	line, err := kubelet.LoadCommandLine(n.Host)
	must(n.t, err)
	words := line.Program + "\x00"
	for _, flag := range line.Flags {
		words += flag.String() + "\x00"
	}
	hosttest.Write(n.t, n.Host, files{fmt.Sprintf("/proc/%d/cmdline", 101+n.Restarts()): words})
}

func (n *testNode) read() *Node {
	n.t.Helper()
	plan := minimalPlan(n.t)
	edits, err := ReadNode(n.t.Context(), &node.Local{Host: n.Host, Cluster: plan.Cluster, Node: plan.Nodes[0], Files: n.folder})
	must(n.t, err)
	return edits
}

func (n *testNode) migrate() error {
	edits := n.read()
	if _, err := edits.BackUp(n.t.Context()); err != nil {
		return err
	}
	return edits.SwitchKubelet(n.t.Context(), n.Service)
}

func (n *testNode) files() files {
	all := hosttest.Files(n.t, n.Host, "/etc")
	maps.Copy(all, hosttest.Files(n.t, n.Host, host.KubeletDir))
	return all
}

func (n *testNode) expect(want files) {
	n.t.Helper()
	for name, content := range want {
		if diff := cmp.Diff(content, n.files()[name]); diff != "" {
			n.t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func handedOverNode() *corev1.Node {
	object := readyNode("cp-1", "192.0.2.11")
	object.Spec.ProviderID, object.Annotations[annotationHandover] = controlPlaneID, ourTaint
	return object
}

var switched = files{
	host.KubeletFlagsEnv:  `KUBELET_KUBEADM_ARGS="--cloud-provider=external --v=2 --provider-id=` + controlPlaneID + " --node-ip=192.0.2.11\"\n",
	kubelettest.ExtraArgs: "KUBELET_EXTRA_ARGS=--feature-gates=NodeSwap=true\n",
	host.KubeletConfig:    kubelettest.Head + "maxPods: 50 # small\n",
}

func TestTheKubeletLosesTheInTreeProviderWhereverItIsSet(t *testing.T) {
	n := inTreeNode(t, nil)
	expectFindings(t, n.read().Check(handedOverNode()), "")
	must(t, n.migrate())
	n.expect(switched)
	if must(t, n.migrate()); n.read().Changes() || n.Restarts() != 1 {
		t.Errorf("a second run finds work: the kubelet was restarted %d times", n.Restarts())
	}
}

func TestARunThatFailsAtAnyStepIsFinishedByTheNext(t *testing.T) {
	for failAt, failed := 1, true; failed; failAt++ {
		n, steps := inTreeNode(t, nil), 0
		n.Host.Gate.Before = func(string) error {
			if steps++; steps == failAt {
				return errors.New("disk full")
			}
			return nil
		}
		err := n.read().SwitchKubelet(t.Context(), n.Service)
		if failed, n.Host.Gate.Before = steps >= failAt, nil; failAt == 1 && err == nil {
			t.Fatal("no fault was injected")
		}
		must(t, n.read().SwitchKubelet(t.Context(), n.Service))
		if n.expect(switched); n.Running("providerID") != controlPlaneID {
			t.Fatalf("after a fault at step %d, the running kubelet is still the old one", failAt)
		}
	}
}

func TestAKubeletThatDoesNotStayUpGetsItsFilesBack(t *testing.T) {
	n := inTreeNode(t, nil)
	n.folder = map[string][]byte{"kubelet.conf.d/50-pool.conf": []byte(kubelettest.Head)}
	before := n.files()
	n.Behave(kubelettest.Behaviour{Crash: func(settings kubelet.Fields) string {
		return map[bool]string{true: "no such luck"}[settings["providerID"].Text() != ""]
	}})
	if err := n.migrate(); err == nil || !strings.Contains(err.Error(), "no such luck") || !strings.Contains(err.Error(), "earlier files again") {
		t.Errorf("the error is %v", err)
	}
	if diff := cmp.Diff(before, n.files()); diff != "" || n.Running("maxPods") != "50" {
		t.Errorf("the kubelet runs with maxPods %q, and its files differ:\n%s", n.Running("maxPods"), diff)
	}
}

func TestANodeIsNotSwitchedWhenThatIsUnsafe(t *testing.T) {
	for name, c := range map[string]struct {
		setUp func(*testNode, *corev1.Node)
		want  string
	}{
		"before the cluster's part": {func(_ *testNode, o *corev1.Node) { o.Annotations = nil }, "error migrate-unsafe cp-1"},
		"while the taint is on":     {func(_ *testNode, o *corev1.Node) { o.Spec.Taints = []corev1.Taint{uninitialized} }, "error migrate-unsafe cp-1"},
		"with a wrong provider ID":  {func(_ *testNode, o *corev1.Node) { o.Spec.ProviderID = workerID }, "error provider-id-wrong cp-1"},
		"without its address":       {func(n *testNode, _ *corev1.Node) { n.Machine.NICs = nil }, "error address-missing cp-1"},
		"with other settings from its pool": {func(n *testNode, _ *corev1.Node) {
			n.folder = map[string][]byte{"kubelet.conf.d/50-pool.conf": []byte(kubelettest.Head + "maxPods: 20\n")}
		}, "error drift cp-1"},
		"under a name that only the in-tree provider ignored": {func(n *testNode, _ *corev1.Node) {
			hosttest.Write(n.t, n.Host, files{kubelettest.ExtraArgs: "KUBELET_EXTRA_ARGS=--hostname-override=master\n"})
		}, "error node-mismatch cp-1"},
	} {
		t.Run(name, func(t *testing.T) {
			n, object := inTreeNode(t, nil), handedOverNode()
			c.setUp(n, object)
			edits := n.read()
			expectFindings(t, append(edits.CheckName(), edits.Check(object)...), c.want)
		})
	}
}

func TestTheControllerManagerWaitsForTheAPIServer(t *testing.T) {
	manifest := func(component controlplane.Component, flags string) string {
		return fmt.Sprintf("apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - name: %s\n    command:\n    - %[1]s\n    - --v=2\n%s", component, flags)
	}
	const inTreeFlags = "    - --cloud-provider=vsphere\n    - --cloud-config=/etc/vsphere.conf\n"
	apiServer, manager := controlplane.APIServer, controlplane.ControllerManager
	n := inTreeNode(t, files{apiServer.Path(): manifest(apiServer, inTreeFlags), manager.Path(): manifest(manager, inTreeFlags)})
	mirror := func(component controlplane.Component, flags ...string) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: string(component) + "-cp-1"},
			Spec:       corev1.PodSpec{NodeName: "cp-1", Containers: []corev1.Container{{Command: append([]string{string(component), "--v=2"}, flags...)}}},
			Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		}
	}

	// The old pod is still Ready, which must not count, neither now nor for the run that resumes.
	client, _ := cluster(plainConfig, "", mirror(apiServer, "--cloud-provider=vsphere"))
	for range 2 {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		err := n.read().SwitchStaticPods(ctx, client)
		if cancel(); err == nil || !strings.Contains(err.Error(), "kube-apiserver is not ready") {
			t.Errorf("the error is %v", err)
		}
		n.expect(files{apiServer.Path(): manifest(apiServer, ""), manager.Path(): manifest(manager, inTreeFlags)})
	}

	client, _ = cluster(plainConfig, "", mirror(apiServer), mirror(manager, "--cloud-provider=external"))
	must(t, n.read().SwitchStaticPods(t.Context(), client))
	n.expect(files{manager.Path(): manifest(manager, "    - --cloud-provider=external\n")})
}

func TestANodeCountsAsSwitchedOnlyUnderTheNewKubelet(t *testing.T) {
	edits, object := inTreeNode(t, nil).read(), handedOverNode()
	expectFindings(t, edits.judge(object), "error node-ip-unset cp-1")
	object.Annotations[kube.AnnotationNodeIP] = "192.0.2.11"
	expectFindings(t, edits.judge(object), "")
	object.Status.Conditions = nil
	expectFindings(t, edits.judge(object), "error node-unready cp-1")
	object.Status.Addresses = nil
	expectFindings(t, edits.judge(object), "error address-missing cp-1")
}
