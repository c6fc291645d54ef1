package migrate_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/migrate"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

type files = map[string]string

var must, expectFindings = migrate.Must, migrate.ExpectFindings

// testNode is a stand-in for cp-1 on the in-tree provider, in a cluster that `migrate` has been through.
type testNode struct {
	*kubelettest.Kubelet
	t      *testing.T
	server *apistandin.Server
	object *corev1.Node
	// plan is for a release that has no bundle, until withPool.
	plan *bootstrap.Plan
}

func inTreeNode(t *testing.T, others files) *testNode {
	all := files{
		"/sys/class/dmi/id/product_uuid": strings.TrimPrefix(migrate.ControlPlaneID, "vsphere://"),

		"/etc/hostname":       "cp-1\n",
		host.KubeletFlagsEnv:  "# by hand\nKUBELET_KUBEADM_ARGS=\"--cloud-provider vsphere --v=2\"\n",
		kubelettest.ExtraArgs: "KUBELET_EXTRA_ARGS=--cloud-config=/etc/vsphere.conf --feature-gates=DisableCloudProviders=false,NodeSwap=true\n",
		host.KubeletConfig:    kubelettest.Head + "maxPods: 50 # small\nfeatureGates:\n  DisableKubeletCloudCredentialProviders: false\n",
	}
	maps.Copy(all, others)
	n := &testNode{Kubelet: kubelettest.Start(t, all), t: t, object: migrate.HandedOverNode(), plan: migrate.MinimalPlan(t)}
	n.plan.Cluster.KubernetesVersion = "v1.30.3"
	n.server = apistandin.Start(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: kubeadm-config, namespace: kube-system},
  data: {ClusterConfiguration: "{clusterName: lab, controlPlaneEndpoint: '192.0.2.11:6443'}"}}`)
	n.register()
	must(t, n.Host.Remove(host.NodeDir))
	n.Machine.NICs = []host.Interface{{Name: "eth0", Up: true, Addresses: []netip.Prefix{netip.MustParsePrefix("192.0.2.11/24")}}}
	systemctl := n.Machine.Programs["systemctl"]
	n.Machine.Programs["systemctl"] = func(args []string) (string, error) {
		output, err := systemctl(args)
		if args[0] == "restart" {
			n.showProcess()
			n.register()
		}
		return output, err
	}
	n.showProcess()
	return n
}

// showProcess puts the flags with which the kubelet has just started into /proc, and its --node-ip on the Node.
func (n *testNode) showProcess() {
	line, err := kubelet.LoadCommandLine(n.Host)
	must(n.t, err)
	metav1.SetMetaDataAnnotation(&n.object.ObjectMeta, kube.AnnotationNodeIP, line.Value("node-ip", ""))
	words := line.Program + "\x00"
	for _, flag := range line.Flags {
		words += flag.String() + "\x00"
	}
	hosttest.Write(n.t, n.Host, files{fmt.Sprintf("/proc/%d/cmdline", 101+n.Restarts()): words})
}

func (n *testNode) register() {
	n.object.APIVersion, n.object.Kind = "v1", "Node"
	text, err := json.Marshal(n.object)
	must(n.t, err)
	n.server.Put(n.t, string(text))
}

// withPool moves the plan to a release that has a bundle, and gives the node's pool those kubelet settings.
func (n *testNode) withPool(settings string) {
	n.plan.Cluster.KubernetesVersion = "v1.34.3"
	must(n.t, json.Unmarshal([]byte(settings), &n.plan.Cluster.Pools[0].Kubelet))
}

func (n *testNode) run(ctx context.Context, dryRun bool) (*phases.MigrateNodeRun, error) {
	r := &phases.MigrateNodeRun{}
	r.Options = phases.Options{
		Cluster: n.plan.Cluster, Topology: "../../../examples/minimal/topology.yaml", RESTConfig: n.server.Config, DryRun: dryRun,
	}
	defer r.Close()
	return r, phases.MigrateNode().Run(run.WithStandIn(ctx, run.StandIn{Host: n.Host, Settle: n.Settle}), r, nil)
}

func (n *testNode) migrate() error {
	_, err := n.run(n.t.Context(), false)
	return err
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

var switched = files{
	host.KubeletFlagsEnv: `KUBELET_KUBEADM_ARGS="--cloud-provider=external --v=2 --provider-id=` + migrate.ControlPlaneID +
		" --node-ip=192.0.2.11\"\n",
	kubelettest.ExtraArgs: "KUBELET_EXTRA_ARGS=--feature-gates=NodeSwap=true\n",
	host.KubeletConfig:    kubelettest.Head + "maxPods: 50 # small\n",
}

func TestTheKubeletLosesTheInTreeProviderWhereverItIsSet(t *testing.T) {
	n := inTreeNode(t, nil)
	for _, first := range []bool{true, false} {
		before := n.files()
		dry, err := n.run(t.Context(), true)
		must(t, err)
		if dry.Pending() != first || !maps.Equal(before, n.files()) {
			t.Errorf("a dry run changes files, or its pending is not %t", first)
		}

		r, err := n.run(t.Context(), false)
		must(t, err)
		expectFindings(t, r.Findings, "")
		n.expect(switched)
		if r.Changed != first || (r.Backup != "") != first || !r.Verified || n.Restarts() != 1 {
			t.Errorf("the result is %+v after %d restarts of the kubelet", r.Result(), n.Restarts())
		}
	}
}

func TestARunThatFailsAtAnyStepIsFinishedByTheNext(t *testing.T) {
	for failAt := 1; ; failAt++ {
		n, steps := inTreeNode(t, nil), 0
		n.Host.Gate.Before = func(string) error {
			steps++
			if steps == failAt {
				return errors.New("disk full")
			}
			return nil
		}
		err := n.migrate()
		if failAt == 1 && err == nil {
			t.Fatal("no fault was injected")
		}
		if steps < failAt {
			must(t, err)
			return
		}
		n.Host.Gate.Before = nil
		must(t, n.migrate())
		n.expect(switched)
		if n.Running("providerID") != migrate.ControlPlaneID {
			t.Fatalf("after a fault at step %d, the running kubelet is still the old one", failAt)
		}
	}
}

func TestAKubeletThatDoesNotStayUpGetsItsFilesBack(t *testing.T) {
	n := inTreeNode(t, nil)
	n.withPool("{}")
	before := n.files()
	n.Behave(kubelettest.Behaviour{Crash: func(settings kubelet.Fields) string {
		if settings["providerID"].Text() != "" {
			return "no such luck"
		}
		return ""
	}})
	err := n.migrate()
	if err == nil || !strings.Contains(err.Error(), "no such luck") || !strings.Contains(err.Error(), "earlier files again") {
		t.Errorf("the error is %v", err)
	}
	if diff := cmp.Diff(before, n.files()); diff != "" || n.Running("maxPods") != "50" {
		t.Errorf("the kubelet runs with maxPods %q, and its files differ:\n%s", n.Running("maxPods"), diff)
	}
}

func TestANodeIsNotSwitchedWhenThatIsUnsafe(t *testing.T) {
	tainted := []corev1.Taint{{Key: kube.TaintUninitialized, Effect: corev1.TaintEffectNoSchedule}}
	for name, c := range map[string]struct {
		setUp func(*testNode)
		want  string
	}{
		"before the cluster's part":         {func(n *testNode) { n.object.Annotations = nil }, "error migrate-unsafe cp-1"},
		"while the taint is on":             {func(n *testNode) { n.object.Spec.Taints = tainted }, "error migrate-unsafe cp-1"},
		"with a wrong provider ID":          {func(n *testNode) { n.object.Spec.ProviderID = migrate.WorkerID }, "error provider-id-wrong cp-1"},
		"without its address":               {func(n *testNode) { n.Machine.NICs = nil }, "error address-missing cp-1"},
		"with other settings from its pool": {func(n *testNode) { n.withPool(`{"maxPods": 20}`) }, "error drift cp-1"},
		"under a name that only the in-tree provider ignored": {func(n *testNode) {
			hosttest.Write(n.t, n.Host, files{kubelettest.ExtraArgs: "KUBELET_EXTRA_ARGS=--hostname-override=master\n"})
		}, "error node-mismatch cp-1"},
	} {
		t.Run(name, func(t *testing.T) {
			n := inTreeNode(t, nil)
			c.setUp(n)
			n.register()
			before := n.files()
			r, err := n.run(t.Context(), false)
			expectFindings(t, r.Findings, c.want)
			if err == nil || !maps.Equal(before, n.files()) || n.Restarts() > 0 {
				t.Errorf("the node was changed, or the error is nil: %v", err)
			}
		})
	}
}

func TestTheControllerManagerWaitsForTheAPIServer(t *testing.T) {
	manifest := func(component controlplane.Component, flags string) string {
		const pod = "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - name: %s\n    command:\n    - %[1]s\n    - --v=2\n%s"
		return fmt.Sprintf(pod, component, flags)
	}
	const inTreeFlags = "    - --cloud-provider=vsphere\n    - --cloud-config=/etc/vsphere.conf\n"
	apiServer, manager := controlplane.APIServer, controlplane.ControllerManager
	n := inTreeNode(t, files{apiServer.Path(): manifest(apiServer, inTreeFlags), manager.Path(): manifest(manager, inTreeFlags)})
	mirror := func(component controlplane.Component, flag string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s-cp-1, namespace: kube-system},
  spec: {nodeName: cp-1, containers: [{command: [%[1]s, --v=2, %s]}]},
  status: {conditions: [{type: Ready, status: "True"}]}}`, component, flag)
	}

	// The old pod is still Ready, which must not count, neither now nor for the run that resumes.
	n.server.Put(t, mirror(apiServer, "--cloud-provider=vsphere"))
	for range 2 {
		ctx, interrupt := context.WithCancel(t.Context())
		var looks atomic.Int32
		n.server.Intercept(func(r *http.Request) error {
			if strings.HasSuffix(r.URL.Path, "/kube-apiserver-cp-1") && looks.Add(1) == 2 {
				interrupt()
			}
			return nil
		})
		_, err := n.run(ctx, false)
		interrupt()
		if err == nil || !strings.Contains(err.Error(), "kube-apiserver is not ready") {
			t.Errorf("the error is %v", err)
		}
		n.expect(switched) // the kubelet comes first
		n.expect(files{apiServer.Path(): manifest(apiServer, ""), manager.Path(): manifest(manager, inTreeFlags)})
	}

	n.server.Put(t, mirror(apiServer, ""), mirror(manager, "--cloud-provider=external"))
	must(t, n.migrate())
	n.expect(files{manager.Path(): manifest(manager, "    - --cloud-provider=external\n")})
}
