package crosscheck_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
)

// scenario adds keys to the minimal example, which has two nodes, and may give it a manifest.
// want lists every finding as "severity check subject", with semicolons between.
type scenario struct{ keys, manifest, want, says string }

func judge(t *testing.T, scenarios map[string]scenario) {
	t.Helper()
	for name, c := range scenarios {
		t.Run(name, func(t *testing.T) {
			built, err := bundle.DryRun(c.plan(t))
			must(t, err)
			var got []string
			text := ""
			for _, f := range built.Findings {
				got = append(got, fmt.Sprint(f.Severity, " ", f.Check, " ", f.Subject))
				text += f.Message + "\n" + f.Fix + "\n"
			}
			if strings.Join(got, "; ") != c.want || !strings.Contains(text, c.says) {
				t.Errorf("got %q, want %q saying %q:\n%s", got, c.want, c.says, text)
			}
		})
	}
}

func (c scenario) plan(t *testing.T) *bootstrap.Plan {
	const example = "../../../examples/minimal/"
	text, err := os.ReadFile(example + "cluster.yaml")
	must(t, err)
	dir := t.TempDir()
	if c.manifest != "" {
		c.keys += "\nmanifests: [cni.yaml]"
		must(t, os.WriteFile(filepath.Join(dir, "cni.yaml"), []byte(c.manifest), 0o644))
	}
	must(t, os.WriteFile(filepath.Join(dir, "cluster.yaml"), append(text, c.keys...), 0o644))
	cluster, err := bootstrap.Load(filepath.Join(dir, "cluster.yaml"))
	must(t, err)
	minimal, err := bootstrap.Load(example + "cluster.yaml")
	must(t, err)
	topology, err := bootstrap.LoadTopology(example+"topology.yaml", minimal)
	must(t, err)
	plan, _ := bootstrap.NewPlan(cluster, topology)
	return plan
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// patches takes pairs of target and patch.
func patches(pairs ...string) string {
	text := "\npatches:"
	for i := 0; i < len(pairs); i += 2 {
		text += fmt.Sprintf("\n- {target: {%s}, patch: %q}", pairs[i], pairs[i+1])
	}
	return text
}

func extraArg(component, name, value string) string {
	return fmt.Sprintf("\nclusterConfiguration: {%s: {extraArgs: [{name: %s, value: %q}]}}", component, name, value)
}

func TestFlagsAreJudgedWhereverTheyAreSet(t *testing.T) {
	const scheduler, unknown = "kind: Pod, name: kube-scheduler", "error control-plane-flag-unknown --profilling"
	judge(t, map[string]scenario{
		"a good flag": {keys: extraArg("scheduler", "profiling", "false")},
		"a typo":      {keys: extraArg("scheduler", "profilling", "false"), want: unknown, says: "did you mean profiling?"},
		"a removed flag": {
			keys: extraArg("controllerManager", "pod-eviction-timeout", "1m"),
			want: "error control-plane-flag-removed --pod-eviction-timeout", says: "controllerManager.extraArgs",
		},
		"a removed gate": {keys: extraArg("apiServer", "feature-gates", "KMSv2=true"), want: "error control-plane-flag-removed KMSv2"},
		"a patch for the ClusterConfiguration": {
			keys: patches("kind: ClusterConfiguration", `scheduler: {extraArgs: [{name: profilling, value: "false"}]}`), want: unknown,
		},
		"an added word": {
			keys: patches(scheduler, `[{op: add, path: /spec/containers/0/command/-, value: --profilling=false}]`),
			want: unknown, says: "a patch for the Pod kube-scheduler",
		},
		"a replaced word": {keys: patches(scheduler, `[{op: replace, path: /spec/containers/0/command/3, value: --profilling}]`), want: unknown},
		"arguments": {
			keys: patches(scheduler, `spec: {containers: [{name: kube-scheduler, args: [--feature-gates, KMSv2=true]}]}`),
			want: "error control-plane-flag-removed KMSv2",
		},
		"a tested word": {keys: patches(scheduler, `[{op: test, path: /spec/containers/0/command/3, value: --profilling}]`)},
		"a sidecar":     {keys: patches(scheduler, `spec: {containers: [{name: proxy, image: proxy, args: [--upstream=a]}]}`)},
		"a wrapper":     {keys: patches(scheduler, `spec: {containers: [{name: kube-scheduler, command: [/go-runner, --log-file=a]}]}`)},
	})
}

func TestAPodSubnetMustServeEveryNode(t *testing.T) {
	const one, small = "network: {podSubnets: [10.244.0.0/24]}", "warning pod-subnet-small network.podSubnets"
	judge(t, map[string]scenario{
		"room for one":  {keys: one, want: small, says: "serves 1 of the 2 nodes"},
		"room for two":  {keys: "network: {podSubnets: [10.244.0.0/23]}"},
		"smaller parts": {keys: one + extraArg("controllerManager", "node-cidr-mask-size", "25")},
		"no parts":      {keys: one + extraArg("controllerManager", "allocate-node-cidrs", "false")},
		"larger IPv4 part": {
			keys: "network: {podSubnets: [10.244.0.0/23]}" + extraArg("controllerManager", "node-cidr-mask-size-ipv4", "23"), want: small,
		},
	})
}

const flannel = `{apiVersion: v1, kind: ConfigMap, metadata: {name: net, namespace: cni},
  data: {net-conf.json: '{"Network": "10.244.0.0/16"}'}}
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: flannel, namespace: cni}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: flannel, image: flannel, args: [--kube-subnet-mgr]}]}}}}`

func TestAPodNetworkMustFitThePodSubnets(t *testing.T) {
	const (
		cilium = `{apiVersion: v1, kind: ConfigMap, metadata: {name: cilium-config, namespace: cni}, data: {ipam: kubernetes}}`
		canal  = `{apiVersion: v1, kind: ConfigMap, metadata: {name: net, namespace: cni}, data: {cni_network_config: '"subnet": "usePodCidr"'}}`
		calico = `{apiVersion: operator.tigera.io/v1, kind: Installation, metadata: {name: default},
  spec: {calicoNetwork: {ipPools: [{cidr: 10.244.0.0/17}]}}}`
		fits, other = "network: {podSubnets: [10.244.0.0/16]}", "network: {podSubnets: [10.10.0.0/16]}"
		net         = " pod-network-mismatch ConfigMap cni/net"
		operator    = "error pod-network-mismatch Installation default"
	)
	judge(t, map[string]scenario{
		"Flannel that fits":        {keys: fits, manifest: flannel},
		"Flannel with room":        {keys: "network: {podSubnets: [10.244.0.0/20]}", manifest: flannel},
		"Flannel with no subnet":   {manifest: flannel, want: "error" + net, says: "network.podSubnets in cluster.yaml to [10.244.0.0/16]"},
		"Flannel with another":     {keys: other, manifest: flannel, want: "error" + net, says: "10.10.0.0/16"},
		"Flannel with a wider one": {keys: "network: {podSubnets: [10.244.0.0/15]}", manifest: flannel, want: "warning" + net},
		"Flannel on etcd":          {manifest: strings.Replace(flannel, "--kube-subnet-mgr", "--ip-masq", 1)},
		"Flannel with no podCIDRs": {
			keys: fits + extraArg("controllerManager", "allocate-node-cidrs", "false"), manifest: flannel, want: "error" + net, says: "that flag",
		},
		"Cilium on podCIDRs":     {manifest: cilium, want: "error pod-network-mismatch ConfigMap cni/cilium-config"},
		"Cilium with them":       {keys: other, manifest: cilium},
		"Cilium on its own pool": {manifest: strings.Replace(cilium, "kubernetes", "cluster-pool", 1)},
		"Calico on podCIDRs":     {manifest: canal, want: "error" + net},
		"an operator that fits":  {keys: fits, manifest: calico},
		"one with no subnet":     {manifest: calico, want: operator, says: "[10.244.0.0/17]"},
		"one with another":       {keys: other, manifest: calico, want: operator, says: "refuses the pool 10.244.0.0/17"},
	})
}

func TestTheCSINodePluginMustKnowTheKubeletsFolder(t *testing.T) {
	const (
		csi, plugin, workers = "csi: {}", "kind: DaemonSet, name: vsphere-csi-node", "kind: JoinConfiguration, name: workers"
		moved                = "nodeRegistration: {kubeletExtraArgs: [{name: root-dir, value: /data/kubelet/}]}"
		follows              = `spec: {template: {spec: {
  containers: [{name: vsphere-csi-node, volumeMounts: [{name: kubelet, mountPath: /data/kubelet}]}],
  volumes: [{name: registration, hostPath: {path: /data/kubelet/plugins_registry}}, {name: kubelet, hostPath: {path: /data/kubelet}}]}}}`
		wrong = "error csi-kubelet-dir pool workers"
	)
	judge(t, map[string]scenario{
		"the usual folder": {keys: csi},
		"no driver":        {keys: patches(workers, moved)},
		"moved workers":    {keys: csi + patches(workers, moved), want: wrong, says: "is /data/kubelet,"},
		"a moved first control plane": {
			keys: csi + patches("kind: InitConfiguration", moved), want: "error csi-kubelet-dir pool control-plane",
		},
		"all moved":              {keys: csi + patches("kind: JoinConfiguration", moved, "kind: InitConfiguration", moved, plugin, follows)},
		"control planes stay":    {keys: csi + patches(workers, moved, plugin, follows), want: "warning csi-kubelet-dir pool control-plane"},
		"only the plugin moved":  {keys: csi + patches(plugin, follows), want: "warning csi-kubelet-dir pool control-plane; " + wrong},
		"the plugin is kept off": {keys: csi + patches(workers, moved, plugin, "spec: {template: {spec: {nodeSelector: {storage: vsphere}}}}")},
	})
}
