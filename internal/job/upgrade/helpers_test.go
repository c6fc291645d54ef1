package upgrade

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
)

const (
	defaultsFile = "/etc/default/kubelet"
	workerID     = "vsphere://42010203-0405-0607-0809-0a0b0c0d0e02"
	kubeletHead  = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func flagsFile(flags string) string { return `KUBELET_KUBEADM_ARGS="` + flags + "\"\n" }

// nodeFiles is the worker w-1 as kubeadm's packages leave it, with changes.
func nodeFiles(changes map[string]string) map[string]string {
	files := map[string]string{
		"/usr/lib/systemd/system/kubelet.service": `[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=/usr/bin/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml \
  $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
`,
		"/etc/hostname":                     "w-1\n",
		"/sys/fs/cgroup/cgroup.controllers": "",
		host.KubeletConfig:                  kubeletHead + "cgroupDriver: systemd\n",
		host.KubeletFlagsEnv:                flagsFile("--cloud-provider=external --node-ip=192.0.2.21"),
	}
	maps.Copy(files, changes)
	maps.DeleteFunc(files, func(_, content string) bool { return content == absent })
	return files
}

const absent = "absent"

func configMap(name, key, text string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: kube-system}, data: {%s: %q}}\n",
		name, key, text)
}

func kubeadmConfig(release, more string) string {
	return configMap("kubeadm-config", "ClusterConfiguration", "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"+
		"clusterName: lab\ncontrolPlaneEndpoint: 192.0.2.11:6443\nkubernetesVersion: "+release+"\n"+more)
}

func kubeletConfig(more string) string {
	return configMap("kubelet-config", "kubelet", kubeletHead+"cgroupDriver: systemd\n"+more)
}

// nodeObject is a control plane if its name starts with cp-.
func nodeObject(name, release, zone string) string {
	labels := "topology.kubernetes.io/zone: " + zone
	if strings.HasPrefix(name, "cp-") {
		labels += ", node-role.kubernetes.io/control-plane: ''"
	}
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {%s}}, status: {nodeInfo: {kubeletVersion: %s}}}\n",
		name, labels, release)
}

func apiServerPod(release, flags string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: kube-apiserver-cp-1, namespace: kube-system}, spec: {nodeName: cp-1,
  containers: [{name: kube-apiserver, image: "registry.k8s.io/kube-apiserver:%s", command: [kube-apiserver, --allow-privileged=true, %s]}]}}
`, release, flags)
}

// rendered is the smallest example at a release, with more lines in its cluster.yaml.
func rendered(t testing.TB, release, more string) (*bootstrap.Plan, *bundle.Bundle) {
	t.Helper()
	const example = "../../../examples/minimal/"
	text, err := os.ReadFile(example + "cluster.yaml")
	must(t, err)
	// The last pool is written as a block, so that more can add to it.
	edit := strings.NewReplacer("v1.34.3", release, `{name: workers, vms: ["w-*"]}`, "name: workers\n    vms: [\"w-*\"]")
	cluster, err := bootstrap.Parse("cluster.yaml", []byte(edit.Replace(string(text))+more+"\n"))
	must(t, err)
	topology, err := bootstrap.LoadTopology(example+"topology.yaml", cluster)
	must(t, err)
	plan, findings := bootstrap.NewPlan(cluster, topology)
	must(t, findings.Err())
	built, err := bundle.Build(plan)
	must(t, err)
	return plan, built
}

// given is what a plan is made from. What is empty was not seen.
type given struct {
	to      string
	files   map[string]string
	objects string
	// cluster is added to the smallest example's cluster.yaml.
	cluster string
	later   bool
}

func (g given) read(t testing.TB) *Files {
	t.Helper()
	h, _ := hosttest.New(t, nodeFiles(g.files))
	h.Machine = nil // a copy
	files, err := ReadFiles(h)
	must(t, err)
	return files
}

func (g given) plan(t testing.TB) *Report {
	t.Helper()
	facts := Facts{Target: version.MustParseGeneric(g.to), Later: g.later}
	if g.files != nil {
		facts.Files = []*Files{g.read(t)}
	}
	if g.objects != "" {
		var err error
		facts.Objects, err = kube.ParseDump("objects.yaml", []byte(g.objects))
		must(t, err)
	}
	if g.cluster != "" {
		plan, built := rendered(t, "v"+g.to, g.cluster)
		facts.Cluster, facts.Templates, facts.Plan = plan.Cluster, built.Templates, plan
	}
	plan, err := NewReport(facts)
	must(t, err)
	return plan
}

// raised lists the errors and warnings.
func raised(findings bootstrap.Findings) string {
	var lines []string
	for _, f := range findings {
		if f.Severity != bootstrap.SeverityInfo {
			lines = append(lines, fmt.Sprint(f.Severity, " ", f.Check, " ", f.Subject))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}

func expectFindings(t testing.TB, findings bootstrap.Findings, want string, says ...string) {
	t.Helper()
	if got := raised(findings); got != want {
		t.Errorf("got  %q\nwant %q\n%+v", got, want, findings)
	}
	for _, text := range says {
		if !strings.Contains(fmt.Sprint(findings), text) {
			t.Errorf("no finding says %q: %v", text, findings)
		}
	}
}
