package templates_test

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

const providerID = "vsphere://42010203-0405-0607-0809-0a0b0c0d0e0f"

// parse returns a small cluster with more keys, which start on line 8. A key
// that the small cluster has too replaces its line.
func parse(t testing.TB, more string) *bootstrap.Cluster {
	t.Helper()
	var text string
	for _, line := range []string{
		"apiVersion: kubeadm-vsphere.dev/v1alpha1", "kind: Cluster", "name: prod", "kubernetesVersion: v1.34.3",
		"vcenters: [{server: vc.example.com, folders: [/dc1/vm/prod]}]", "controlPlane: {endpoint: 192.0.2.100}",
		"pools: [{name: masters, role: control-plane, vms: [cp-*]}, {name: workers, vms: [w-*]}]",
	} {
		if key, _, _ := strings.Cut(line, " "); !strings.Contains("\n"+more, "\n"+key) {
			text += line
		}
		text += "\n"
	}
	cluster, err := bootstrap.Parse("cluster.yaml", []byte(text+more))
	if err != nil {
		t.Fatal(err)
	}
	return cluster
}

func build(t testing.TB, more string) *templates.Set {
	t.Helper()
	set, err := templates.Build(parse(t, more))
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func identity(name string, ips ...string) templates.Identity {
	node := templates.Identity{Name: name, ProviderID: providerID}
	for _, ip := range ips {
		node.IPs = append(node.IPs, netip.MustParseAddr(ip))
	}
	return node
}

func render(t *testing.T, pool templates.Pool, node templates.Identity) map[string]string {
	t.Helper()
	files, err := pool.Render(node)
	if err != nil {
		t.Fatal(err)
	}
	texts := map[string]string{}
	for name, content := range files {
		texts[name] = string(content)
	}
	return texts
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("lacks %q:\n%s", part, text)
		}
	}
}

func wantNone(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("holds %q:\n%s", part, text)
		}
	}
}

const registration = `nodeRegistration:
  kubeletExtraArgs:
  - name: cloud-provider
    value: external
  - name: provider-id
    value: "` + providerID + `"
  - name: node-ip
    value: "192.0.2.11"
  - name: config-dir
    value: /etc/kubernetes/vsphere/kubelet.conf.d
  name: "n-1"
`

const emptyKubelet = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"

func TestTheSmallestClusterHoldsNothingThatWasNotSet(t *testing.T) {
	set := build(t, "")
	const header = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: "
	const discovery = "discovery:\n  bootstrapToken:\n    apiServerEndpoint: 192.0.2.100:6443\n"
	const patches = "patches:\n  directory: /etc/kubernetes/vsphere/patches\n"
	for pool, want := range map[string]map[string]string{
		"masters": {
			"init.yaml": header + "InitConfiguration\nlocalAPIEndpoint:\n  advertiseAddress: \"192.0.2.11\"\n" + registration + patches + "---\n" +
				header + "ClusterConfiguration\nclusterName: prod\ncontrolPlaneEndpoint: 192.0.2.100:6443\nkubernetesVersion: v1.34.3\n---\n" +
				emptyKubelet,
			"join.yaml": header + "JoinConfiguration\ncontrolPlane:\n  localAPIEndpoint:\n    advertiseAddress: \"192.0.2.11\"\n" +
				discovery + registration + patches,
			"upgrade.yaml": header + `UpgradeConfiguration
apply:
  kubernetesVersion: v1.34.3
  patches:
    directory: /etc/kubernetes/vsphere/patches
node:
  patches:
    directory: /etc/kubernetes/vsphere/patches
`,
			"kubelet.conf.d/50-pool.conf": emptyKubelet,
		},
		"workers": {
			"join.yaml":                   header + "JoinConfiguration\n" + discovery + registration,
			"upgrade.yaml":                header + "UpgradeConfiguration\n",
			"kubelet.conf.d/50-pool.conf": emptyKubelet,
		},
	} {
		if diff := cmp.Diff(want, render(t, set.Pools[pool], identity("n-1", "192.0.2.11"))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", pool, diff)
		}
	}
}

func TestSettingsKeepTheirValuesAndPlaces(t *testing.T) {
	set := build(t, `
imageRepository: mirror.example/k8s
kubelet: {maxPods: 150, evictionHard: {memory.available: 5%}, systemReserved: {cpu: 1}, podPidsLimit: 9007199254740993}
kubeProxy: {mode: nftables, conntrack: {maxPerCore: 0}}
clusterConfiguration:
  apiServer:
    extraArgs: [{name: service-account-issuer, value: b}, {name: service-account-issuer, value: a},
      {name: v, value: 2}, {name: profiling, value: "off"}]
    extraEnvs: [{name: TEXT, value: <node-name>}]
pools:
  - {name: masters, role: control-plane, vms: [cp-*]}
  - {name: workers, vms: [w-*], kubelet: {maxPods: 250, rotateCertificates: false, evictionHard: {nodefs.available: 0%}}}`)
	wantAll(t, render(t, set.Pools["masters"], identity("cp-1", "192.0.2.11"))["init.yaml"],
		"imageRepository: mirror.example/k8s\n", "maxPods: 150\n", "cpu: \"1\"\n", "podPidsLimit: 9007199254740993\n",
		"kind: KubeProxyConfiguration\nconntrack:\n  maxPerCore: 0\nmode: nftables\n", "value: <node-name>\n",
		"  - name: service-account-issuer\n    value: b\n  - name: service-account-issuer\n    value: a\n"+
			"  - name: v\n    value: \"2\"\n  - name: profiling\n    value: \"off\"\n")
	want := emptyKubelet + "evictionHard:\n  nodefs.available: 0%\nmaxPods: 250\nrotateCertificates: false\n"
	if got := set.Pools["workers"].Files[templates.DropInFile]; got != want {
		t.Errorf("the drop-in is\n%s", got)
	}
	wantNone(t, set.KubeletConfiguration, "250", "nodefs")
}

func TestLabelsAndTaints(t *testing.T) {
	set := build(t, `
dynamicKubeletConfig: true
pools:
  - {name: masters, role: control-plane, vms: [cp-*], taints: [{key: etcd, effect: NoExecute}]}
  - name: workers
    vms: [w-*]
    taints: [{key: dedicated, value: batch, effect: NoSchedule}]
    labels: {node-role.kubernetes.io/worker: "", a.k8s.io/b: c, node.kubernetes.io/size: big, notkubernetes.io/a: b, plain: "1"}`)
	wantAll(t, set.Pools["workers"].Files[templates.JoinFile],
		"value: node.kubernetes.io/size=big,notkubernetes.io/a=b,plain=1,kubeadm-vsphere.dev/pool=workers\n",
		"  taints:\n  - effect: NoSchedule\n    key: dedicated\n    value: batch\n")
	for _, file := range []string{templates.InitFile, templates.JoinFile} {
		wantAll(t, set.Pools["masters"].Files[file],
			"  taints:\n  - effect: NoSchedule\n    key: node-role.kubernetes.io/control-plane\n  - effect: NoExecute\n    key: etcd\n")
	}
}

func TestTheFirstIPFamilyDecidesTheAddresses(t *testing.T) {
	set := build(t, `
controlPlane: {endpoint: "2001:db8::100"}
network: {podSubnets: ["fd00:1::/56", 10.244.0.0/16], serviceSubnets: ["fd00:2::/112", 10.96.0.0/12]}
clusterConfiguration: {apiServer: {extraArgs: [{name: profiling, value: "false"}]}}`)
	wantAll(t, render(t, set.Pools["masters"], identity("cp-1", "2001:db8::11", "192.0.2.11"))["init.yaml"],
		`advertiseAddress: "2001:db8::11"`, `value: "2001:db8::11,192.0.2.11"`, "controlPlaneEndpoint: '[2001:db8::100]:6443'",
		"podSubnet: fd00:1::/56,10.244.0.0/16", "serviceSubnet: fd00:2::/112,10.96.0.0/12",
		"  - name: bind-address\n    value: '::'\n  - name: profiling\n", "\naddress: '::'\n")
	wantNone(t, build(t, `network: {serviceSubnets: [10.96.0.0/12, "fd00:2::/112"]}`).Pools["masters"].Files[templates.InitFile], "'::'")
}

func TestOnlyKubeVIPMovesTheAPIServersPort(t *testing.T) {
	files := build(t, "controlPlane: {endpoint: 192.0.2.100:8443, kubeVIP: true}").Pools["masters"].Files
	wantAll(t, files[templates.InitFile], "bindPort: 8443")
	wantAll(t, files[templates.JoinFile], "bindPort: 8443")
	wantNone(t, build(t, "controlPlane: {endpoint: 192.0.2.100:8443}").Pools["masters"].Files[templates.InitFile], "bindPort")
}

func TestKubeProxyStaysOffOnUpgrade(t *testing.T) {
	const disabled, skipped = "clusterConfiguration: {proxy: {disabled: true}}", "skipPhases:\n  - addon/kube-proxy\n"
	for _, off := range []string{disabled, `patches: [{target: {kind: InitConfiguration}, patch: "skipPhases: [addon/kube-proxy]"}]`} {
		files := build(t, off).Pools["masters"].Files
		wantAll(t, files[templates.InitFile], "skipPhases:\n- addon/kube-proxy\n---", "proxy:\n  disabled: true\n")
		if count := strings.Count(files[templates.UpgradeFile], skipped); count != 2 {
			t.Errorf("%d of apply and node skip it:\n%s", count, files[templates.UpgradeFile])
		}
	}
	// kubeadm 1.31 refuses a phase that it does not have.
	wantNone(t, build(t, "kubernetesVersion: 1.31.4\n"+disabled).Pools["masters"].Files[templates.UpgradeFile], "skipPhases")
}

func TestPatchesReachKubeadmsDocuments(t *testing.T) {
	set := build(t, `
patches:
  - {target: {kind: ClusterConfiguration}, patch: '[{"op": "add", "path": "/certificateValidityPeriod", "value": "17520h"}]'}
  - {target: {kind: JoinConfiguration, name: workers}, patch: "nodeRegistration: {kubeletExtraArgs: [{name: v, value: 4}]}"}
  - {patch: "{apiVersion: kubeadm.k8s.io/v1beta4, kind: UpgradeConfiguration, node: {imagePullPolicy: Never}}"}
  - {target: {kind: KubeletConfiguration}, patch: "maxPods: 99"}
  - {target: {kind: DaemonSet}, patch: "spec: {minReadySeconds: 1}"}`)
	if want := []bool{true, true, true, true, false}; !slices.Equal(set.Matched, want) {
		t.Errorf("matched %v, want %v", set.Matched, want)
	}
	masters, workers := set.Pools["masters"].Files, set.Pools["workers"].Files
	wantAll(t, masters[templates.InitFile], "certificateValidityPeriod: 17520h\n", "maxPods: 99\n")
	wantAll(t, workers[templates.JoinFile], "name: node-ip\n", "  - name: v\n    value: \"4\"\n")
	wantAll(t, workers[templates.UpgradeFile], "imagePullPolicy: Never")
	wantNone(t, masters[templates.JoinFile]+workers[templates.DropInFile], "name: v\n", "maxPods")
}

func TestAPatchMayChangeCoreDNSWhileItToleratesANewNode(t *testing.T) {
	for _, spec := range []string{
		"tolerations: [{operator: Exists}]",
		"tolerations: [{key: a}, {key: node.cloudprovider.kubernetes.io/uninitialized, value: 'true', effect: NoSchedule}]",
		"containers: [{name: coredns, resources: {limits: null}}], volumes: [{name: old, $patch: delete}]",
	} {
		set := build(t, `patches: [{target: {kind: Deployment, name: coredns}, patch: "spec: {template: {spec: {`+spec+`}}}"}]`)
		wantAll(t, set.Pools["masters"].Files["patches/corednsdeployment100+strategic.yaml"], "template:")
	}
}

func TestPatchesOfWhatKubeadmMakesBecomeItsPatchFiles(t *testing.T) {
	set := build(t, `
patches:
  - {patch: "{apiVersion: apps/v1, kind: Deployment, metadata: {name: coredns, namespace: kube-system}, spec: {replicas: 3}}"}
  - {target: {kind: Deployment, name: coredns},
     patch: "[{op: add, path: /spec/template/spec/tolerations/-, value: {key: a, operator: Exists}}]"}
  - {target: {kind: Pod, name: etcd}, patch: "{metadata: {labels: {a: b}}, spec: {volumes: [{name: old, $patch: delete}]}}"}`)
	got := map[string]string{}
	for name, text := range set.Pools["masters"].Files {
		if strings.HasPrefix(name, "patches/") {
			got[name] = text
		}
	}
	want := map[string]string{
		"patches/corednsdeployment100+strategic.yaml": "spec:\n  replicas: 3\n",
		"patches/corednsdeployment101+json.yaml": "- op: add\n  path: /spec/template/spec/tolerations/-\n" +
			"  value:\n    key: a\n    operator: Exists\n",
		"patches/etcd100+strategic.yaml": "metadata:\n  labels:\n    a: b\nspec:\n  volumes:\n  - $patch: delete\n    name: old\n",
	}
	if diff := cmp.Diff(want, got); diff != "" || slices.Contains(set.Matched, false) || len(set.Pools["workers"].Files) != 3 {
		t.Errorf("matched %v (-want +got):\n%s", set.Matched, diff)
	}
}

func TestKubeletFilesAlsoExistForOlderReleases(t *testing.T) {
	cluster := parse(t, "kubernetesVersion: 1.29.4\nkubelet: {maxPods: 150}")
	clusterWide, dropIns, err := templates.Kubelet(cluster)
	if err != nil || clusterWide != emptyKubelet+"maxPods: 150\n" || dropIns["workers"] != emptyKubelet {
		t.Errorf("got %q, %q, %v", clusterWide, dropIns, err)
	}
}

func TestAPoolRendersTheSameAfterATripThroughJSON(t *testing.T) {
	pool := build(t, "").Pools["masters"]
	stored, err := json.Marshal(pool)
	var read templates.Pool
	if err != nil || json.Unmarshal(stored, &read) != nil {
		t.Fatalf("%s, %v", stored, err)
	}
	node := identity("007", "192.0.2.11")
	if diff := cmp.Diff(render(t, pool, node), render(t, read, node)); diff != "" {
		t.Error(diff)
	}
	wantAll(t, render(t, read, node)[templates.JoinFile], `name: "007"`)
}

func BenchmarkBuildAndRender5000Nodes(b *testing.B) {
	for b.Loop() {
		pool := build(b, "").Pools["workers"]
		for range 5000 {
			if _, err := pool.Render(identity("w-1", "192.0.2.21")); err != nil {
				b.Fatal(err)
			}
		}
	}
}
