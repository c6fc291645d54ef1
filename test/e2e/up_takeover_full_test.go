//go:build e2efull

package e2e

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func TestUpTakesOverAClusterWithNoProvider(t *testing.T) {
	t.Parallel()
	f := newPlainFleet(t, func(*lab.Node) {})
	expectUndisturbed := watchOver(t, f.Lab)
	f.importCluster(t)
	errorIf(t, f.converge(t, "plan").is([]string{"provider-id-missing cp-1", "provider-id-missing w-1"}, "kubeadm-vsphere migrate"))

	f.Workstation.Sh(t, `kubeadm-vsphere migrate --yes
kubeadm-vsphere render --out bundle
for node in cp-1 w-1; do
  scp -r bundle /usr/bin/kubeadm-vsphere $node:
  ssh $node ./kubeadm-vsphere migrate node --bundle bundle --yes
done`)
	f.takeOver(t)
	expectUndisturbed()
}

func TestUpTakesOverAProviderThatWasInstalledByHand(t *testing.T) {
	t.Parallel()
	f := newPlainFleet(t, func(node *lab.Node) {
		node.WriteFile(t, "/etc/default/kubelet", `KUBELET_EXTRA_ARGS="--cloud-provider=external --node-ip=`+node.IP+"\"\n")
	})
	f.installProviderByHand(t)
	expectUndisturbed := watchOver(t, f.Lab)
	f.importCluster(t)

	s := steps{t}
	adopted := s.run("up replaces it only with --adopt", func(t *testing.T) {
		if c := f.converge(t, "up", "--yes"); c.ExitCode != 1 || c.Changed || !strings.Contains(c.Stdout, "addon-not-ours") {
			t.Errorf("without --adopt: %s", c.Result)
		}
		f.takeOver(t, "--adopt")
		const want = "kube-proxy vsphere-cloud-controller-manager"
		if got := f.Kubectl(t, "-n", "kube-system", "get", "daemonsets", "-o", "jsonpath={.items[*].metadata.name}"); got != want {
			t.Errorf("the DaemonSets are %s", got)
		}
	})
	expectUndisturbed()
	s.run("a control plane joins, though no node has an init.yaml", f.addControlPlane, adopted)
}

// newPlainFleet has a control plane and a worker that apt and kubeadm alone have set up.
func newPlainFleet(t *testing.T, configure func(*lab.Node)) *fleet {
	t.Helper()
	f := &fleet{ward: ward{Lab: lab.New(t)}, release: newRelease}
	for _, name := range []string{"cp-1", "w-1"} {
		// Without a provider ID, the provider finds a VM by its name.
		node := f.BootSpec(t, lab.NodeSpec{Name: name, Bare: true, NoNamesakes: true})
		node.Prepare(t, newRelease)
		configure(node)
	}
	f.PlainInit(t, f.Node(t, "cp-1"))
	f.PlainJoin(t, f.Node(t, "cp-1"), f.Node(t, "w-1"))
	return f
}

// installProviderByHand applies a stand-in for such a provider: the rendered one, without its marks and under the Helm chart's name.
func (f *fleet) installProviderByHand(t *testing.T) {
	t.Helper()
	f.edit(t)
	f.Workstation.Run(t, "kubeadm-vsphere", "render", "--out", "bundle")
	rendered := f.Workstation.ReadFile(t, "bundle/addons.yaml") + "---\n" + f.Workstation.Run(t, "kubeadm-vsphere", "secrets")
	var objects []string
	for object := range strings.SplitSeq(rendered, "\n---\n") {
		changes := []string{"metadata: {labels: null, annotations: null}"}
		if strings.Contains(object, "\nkind: DaemonSet\n") {
			changes = append(changes, "metadata: {name: vsphere-cpi}")
		}
		if !strings.Contains(object, "\n  name: join\n") {
			objects = append(objects, lab.MergeYAML(t, object, changes...))
		}
	}
	f.Workstation.Pipe(t, strings.Join(objects, "---\n"), "kubectl", "apply", "-f", "-")
}

func (f *fleet) importCluster(t *testing.T) {
	t.Helper()
	named := f.Workstation.WithEnv("VSPHERE_SERVER="+lab.VCenterName, "VSPHERE_THUMBPRINT="+f.VCenter.Thumbprint())
	f.Workstation.WriteFile(t, "cluster.yaml", named.Run(t, "kubeadm-vsphere", "config", "import", "--from-cluster"))
}

// takeOver wants an up that restarts no kubelet, runtime or control plane, and leaves nothing to plan.
func (f *fleet) takeOver(t *testing.T, flags ...string) {
	t.Helper()
	processes := func() (all []string) {
		for _, node := range f.Nodes() {
			all = append(all, node.Run(t, "ps", "-o", "comm,pid", "-C", "kubelet,containerd,etcd,kube-apiserver"))
		}
		return all
	}
	before := processes()
	c := f.converge(t, append([]string{"up", "--yes"}, flags...)...)
	fatalIf(t, c.is(nil))
	errorIf(t, c.lists("host prepare cp-1", "host prepare w-1"))
	if diff := cmp.Diff(before, processes()); diff != "" {
		t.Errorf("up has restarted something (-before +after):\n%s", diff)
	}
	f.expectNothingToDo(t)
}

func (f *fleet) addControlPlane(t *testing.T) {
	if f.Node(t, "cp-1").Exists(t, "/etc/kubernetes/vsphere/init.yaml") {
		t.Fatal("cp-1 has an init.yaml")
	}
	f.BootSpec(t, lab.NodeSpec{Name: "cp-2", Bare: true})
	f.Workstation.WriteFile(t, "cluster.yaml", lab.MergeYAML(t, f.Workstation.ReadFile(t, "cluster.yaml"),
		`pools: [{name: control-plane, role: control-plane, vms: ["cp-*"]}, {name: workers, vms: ["w-*"]}]`,
		"network: {nodeSubnets: ["+lab.NodeSubnet+"]}", `install: {repository: "`+lab.PackageRepository+`"}`))
	f.up(t, "host prepare cp-2", "node join cp-2")
	f.expectReady(t, "cp-1", "cp-2", "w-1")
	f.expectNothingToDo(t)
}
