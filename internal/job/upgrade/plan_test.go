package upgrade

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

type files = map[string]string

func extraArgs(flags string) files { return files{defaultsFile: "KUBELET_EXTRA_ARGS=" + flags + "\n"} }

func apiServerArgs(args string) string { return "apiServer: {extraArgs: " + args + "}\n" }

func apiServerArg(name, value string) string {
	return apiServerArgs("[{name: " + name + ", value: '" + value + "'}]")
}

func TestWhatAPlanFinds(t *testing.T) {
	const (
		volume = "---\n{apiVersion: v1, kind: PersistentVolume, metadata: {name: pv-1}, spec: {vsphereVolume: {volumePath: x}}}\n"
		driver = "---\n{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: csi.vsphere.vmware.com}}\n"
		oldCPI = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: cpi, namespace: kube-system},
  spec: {template: {spec: {containers: [{name: cpi, image: "gcr.io/cloud-provider-vsphere/cpi/release/manager:v1.26.0"}]}}}}`
		removedGate = "clusterConfiguration: {apiServer: {extraArgs: [{name: feature-gates, value: ElasticIndexedJob=true}]}}"
	)
	inTreePod := strings.NewReplacer(
		"command:", "volumeMounts: [{name: cloud, mountPath: /etc/vsphere.conf}], command:",
		"nodeName: cp-1,", "nodeName: cp-1, volumes: [{name: cloud}],",
	).Replace(apiServerPod("v1.33.4", "--cloud-provider=vsphere, --cloud-config=/etc/vsphere.conf"))
	cgroupV1 := files{"/sys/fs/cgroup/cgroup.controllers": absent, "/proc/mounts": "cgroup /sys/fs/cgroup/memory cgroup rw 0 0\n"}
	for name, c := range map[string]struct {
		given
		want, says string
		// repaired says that the upgrade itself settles every finding.
		repaired bool
	}{
		"a sound node": {given: given{to: "1.34.3", files: files{}, objects: kubeadmConfig("v1.33.4", "")}},
		"a skipped minor": {
			given: given{to: "1.34.3", objects: kubeadmConfig("v1.32.0", "")},
			want:  "error version-skew v1.34.3", says: "1.33 first",
		},
		"a downgrade": {
			given: given{to: "1.33.1", objects: kubeadmConfig("v1.33.4", "")},
			want:  "error version-skew v1.33.1", says: "cannot go back",
		},
		"a kubelet too old": {
			given: given{
				to:      "1.34.3",
				objects: kubeadmConfig("v1.33.4", "") + nodeObject("w-1", "v1.30.9", "a") + nodeObject("w-2", "v1.31.0", "a"),
			},
			want: "error version-skew w-1",
		},
		"an upgrade undone": {
			given: given{to: "1.34.3", objects: apiServerPod("v1.32.1", "") + kubeadmConfig("v1.33.4", "")},
			want:  "error version-skew cp-1", says: "not finished",
		},
		"a flag still there": {given: given{to: "1.33.4", files: extraArgs("--register-schedulable=true")}},
		"a removed flag": {given: given{to: "1.34.3", files: extraArgs("--register_schedulable")},
			want: "error kubelet-flag-removed --register-schedulable", says: defaultsFile, repaired: true},
		"a flag that needs a successor": {given: given{to: "1.31.4", files: extraArgs("--azure-container-registry-config=/x")},
			want: "error kubelet-flag-removed --azure-container-registry-config", says: "credential provider"},
		"a removed gate": {given: given{to: "1.34.3", files: extraArgs("--feature-gates=ElasticIndexedJob=true,KubeletPSI=true")},
			want: "error kubelet-flag-removed ElasticIndexedJob", repaired: true},
		"a locked gate": {given: given{to: "1.34.3", objects: kubeletConfig("featureGates: {APIServerTracing: false}")},
			want: "error kubelet-flag-removed APIServerTracing", says: "locked to true", repaired: true},
		"the API server's cloud flag": {
			given: given{to: "1.33.4", objects: kubeadmConfig("v1.32.0", apiServerArg("cloud-provider", "external"))},
			want:  "error control-plane-flag-removed --cloud-provider", repaired: true,
		},
		"that flag after the first control plane": {
			given: given{to: "1.33.4", objects: kubeadmConfig("v1.33.4", apiServerArg("cloud-provider", "external"))},
			want:  "error control-plane-flag-removed --cloud-provider",
		},
		"that flag in a manifest alone": {
			given: given{to: "1.33.4", objects: apiServerPod("v1.32.0", "--cloud-provider=external") + kubeadmConfig("v1.32.0", "")},
			want:  "warning control-plane-flag-removed --cloud-provider",
		},
		"that flag in a later control plane's manifest": {
			given: given{to: "1.33.4", objects: apiServerPod("v1.32.0", "--cloud-provider=external") + kubeadmConfig("v1.33.4", "")},
			want:  "warning control-plane-flag-removed --cloud-provider", repaired: true,
		},
		"an admission plugin that guards something": {
			given: given{
				to:      "1.30.3",
				objects: kubeadmConfig("v1.29.4", apiServerArg("enable-admission-plugins", "NodeRestriction,SecurityContextDeny")),
			},
			want: "error control-plane-flag-removed SecurityContextDeny", says: "Pod Security",
		},
		"a gate of kubeadm's": {given: given{to: "1.33.4", objects: kubeadmConfig("v1.32.0", "featureGates: {EtcdLearnerMode: true}")},
			want: "error control-plane-flag-removed EtcdLearnerMode", repaired: true},
		"a gate of kube-proxy's": {
			given: given{to: "1.34.3", objects: configMap("kube-proxy", "config.conf", "featureGates: {ElasticIndexedJob: true}")},
			want:  "error control-plane-flag-removed ElasticIndexedJob", says: "kube-system/kube-proxy",
		},
		"extraArgs as a map": {given: given{to: "1.34.3", objects: kubeadmConfig("v1.33.4", "scheduler: {extraArgs: {v: '2'}}")},
			want: "warning kubeadm-config-unreadable extraArgs", repaired: true},
		"a number for a flag's value": {given: given{to: "1.34.3", objects: kubeadmConfig("v1.33.4", apiServerArgs("[{name: v, value: 2}]"))},
			want: "warning kubeadm-config-unreadable extraArgs", repaired: true},
		"extraArgs as a map after the first control plane": {
			given: given{to: "1.34.3", objects: kubeadmConfig("v1.34.3", apiServerArgs("{v: '2'}"))},
			want:  "error kubeadm-config-unreadable extraArgs",
		},
		"extraArgs as a command line": {given: given{to: "1.34.3", objects: kubeadmConfig("v1.33.4", apiServerArgs("[--v=2]"))},
			want: "error kubeadm-config-unreadable kubeadm-config", says: "apiServer.extraArgs"},
		"a field of the wrong type": {given: given{to: "1.34.3", objects: kubeadmConfig("v1.33.4", "apiServer: {certSANs: api.example}")},
			want: "error kubeadm-config-unreadable kubeadm-config", says: "certSANs"},
		"a kubelet field of the wrong type": {given: given{to: "1.34.3", objects: kubeletConfig("maxPods: many")},
			want: "error kubeadm-config-unreadable kubelet-config", says: "maxPods"},
		"a removed gate that cluster.yaml would bring back": {
			given: given{to: "1.34.3", objects: kubeadmConfig("v1.33.4", ""), cluster: removedGate},
			want:  "error control-plane-flag-removed ElasticIndexedJob", says: "remove it from cluster.yaml",
		},
		"that gate in the cluster too": {
			given: given{
				to:      "1.34.3",
				objects: kubeadmConfig("v1.33.4", apiServerArg("feature-gates", "ElasticIndexedJob=true")),
				cluster: removedGate,
			},
			want: "error control-plane-flag-removed ElasticIndexedJob", says: "remove it from cluster.yaml",
		},
		"a removed flag in a patch": {
			given: given{
				to: "1.34.3",
				cluster: "patches: [{target: {kind: Pod, name: kube-scheduler}, " +
					"patch: '[{op: add, path: /spec/containers/0/command/-, value: --logtostderr=true}]'}]",
			},
			want: "error control-plane-flag-removed --logtostderr", says: "remove it from cluster.yaml",
		},
		"a locked gate in cluster.yaml": {
			given: given{to: "1.34.3", objects: kubeletConfig(""), cluster: "kubelet: {featureGates: {APIServerTracing: false}}"},
			want:  "error kubelet-flag-removed APIServerTracing", says: "remove it from cluster.yaml",
		},
		"the in-tree provider with all that goes with it": {
			given: given{
				to:      "1.34.3",
				cluster: "#",
				files: extraArgs("--cloud-provider=vsphere --cloud-config=/etc/vsphere.conf " +
					"--feature-gates=DisableCloudProviders=false --azure-container-registry-config=/x"),
				objects: inTreePod + kubeletConfig("featureGates: {DisableKubeletCloudCredentialProviders: false}") +
					kubeadmConfig("v1.33.4", apiServerArgs("[{name: cloud-provider, value: vsphere}, {name: cloud-config, value: /etc/vsphere.conf}]")),
			},
			want: "error in-tree-provider --cloud-provider; error kubelet-flag-removed --azure-container-registry-config",
		},
		"the in-tree provider put into a manifest by hand": {
			given: given{to: "1.31.4", objects: strings.Replace(inTreePod, "v1.33.4", "v1.30.3", 1) + kubeadmConfig("v1.30.3", "")},
			want:  "error in-tree-provider --cloud-provider",
		},
		"the in-tree provider": {
			given: given{
				to:      "1.31.4",
				files:   extraArgs("--cloud-provider=vsphere"),
				objects: kubeadmConfig("v1.30.3", apiServerArg("cloud-provider", "vsphere")),
			},
			want: "error in-tree-provider --cloud-provider", says: "migrate",
		},
		"the in-tree provider while it works": {given: given{to: "1.28.0", files: extraArgs("--cloud-provider=vsphere")}},
		"no node IP while the kubelet still finds one": {
			given: given{to: "1.28.0", files: files{host.KubeletFlagsEnv: flagsFile("--cloud-provider=vsphere")}},
			want:  "warning node-ip-unset w-1", repaired: true,
		},
		"no node IP": {
			given: given{
				to:      "1.34.3",
				files:   files{host.KubeletFlagsEnv: flagsFile("--cloud-provider=external --node-ip=0.0.0.0")},
				cluster: "#",
			},
			want: "error node-ip-unset w-1", says: "--node-ip=192.0.2.21", repaired: true,
		},
		"another node IP than the plan's": {given: given{to: "1.34.3", files: extraArgs("--node-ip=192.0.2.99"), cluster: "#"},
			want: "error address-disagrees w-1", says: "ips: [192.0.2.99]"},
		"another VM's provider ID": {
			given: given{to: "1.34.3", files: extraArgs("--provider-id=vsphere://42010203-0405-0607-0809-0a0b0c0d0e01"), cluster: "#"},
			want:  "error provider-id-wrong w-1",
		},
		"cgroup v1 while it works": {given: given{to: "1.34.3", files: cgroupV1}},
		"cgroup v1":                {given: given{to: "1.35.0", files: cgroupV1}, want: "error cgroup-v1 w-1"},
		"cgroup v1 on purpose": {
			given: given{to: "1.35.0", files: cgroupV1, cluster: "kubelet: {failCgroupV1: false}"},
			want:  "warning cgroup-v1 w-1",
		},
		"an in-tree volume":       {given: given{to: "1.31.4", objects: volume}, want: "error in-tree-volumes pv-1"},
		"one that CSI serves":     {given: given{to: "1.31.4", objects: volume + driver}},
		"a registry that is gone": {given: given{to: "1.31.4", objects: oldCPI}, want: "error image-registry-gone cpi"},
	} {
		t.Run(name, func(t *testing.T) {
			plan := c.plan(t)
			expectFindings(t, plan.Findings, c.want, c.says)
			if c.repaired {
				c.want = ""
			}
			expectFindings(t, plan.Blocking(), c.want)
		})
	}
}

func TestAFlagsFileThatKubeadmMisreadsIsNamedAndRewritten(t *testing.T) {
	const flags = "--cloud-provider=external --node-ip=192.0.2.21"
	plan, _ := rendered(t, "v1.34.3", "")
	worker, _ := plan.Node("w-1")
	for says, content := range map[string]string{
		"holds a comment":    "# ours\n" + flagsFile(flags),
		"single quotes":      "KUBELET_KUBEADM_ARGS='" + flags + "'\n",
		"has --fail-swap-on": flagsFile("--fail-swap-on " + flags),
	} {
		t.Run(says, func(t *testing.T) {
			g := given{to: "1.34.3", files: files{host.KubeletFlagsEnv: content}}
			plan := g.plan(t)
			expectFindings(t, plan.Findings, "error kubeadm-flags-unreadable "+host.KubeletFlagsEnv, says)

			line, err := plan.Repairs.KubeletFlags(g.read(t).Kubelet.CommandLine, worker)
			must(t, err)
			g.files[host.KubeletFlagsEnv] = string(line.Edits()[0].Content)
			g.files[host.PoolDropIn] = kubeletHead
			expectFindings(t, g.plan(t).Findings, "")
			want := flags + " --provider-id=" + workerID + " --config-dir=" + host.DropInDir + "\"\n"
			if got := g.files[host.KubeletFlagsEnv]; !strings.HasSuffix(got, want) {
				t.Errorf("got %s", got)
			}
		})
	}
}

func TestRepairsCarryClusterYAMLIntoTheClusterAndKeepTheRest(t *testing.T) {
	g := given{
		to: "1.34.3", cluster: "kubelet: {maxPods: 150}\nclusterConfiguration: {scheduler: {extraArgs: [{name: v, value: '2'}]}}",
		objects: kubeletConfig("podPidsLimit: 99") + configMap("kubeadm-config", "ClusterConfiguration", `apiVersion: kubeadm.k8s.io/v1beta3
kubernetesVersion: v1.33.4
apiServer:
  extraArgs:
    cloud-provider: external
    feature-gates: ElasticIndexedJob=true,KubeletPSI=true
`)}
	edits := g.plan(t).Repairs.ConfigMaps
	if len(edits) != 2 {
		t.Fatalf("got %s", edits)
	}
	for i, wanted := range [][]string{{"maxPods: 150", "podPidsLimit: 99"}, {"v1beta4", "value: KubeletPSI=true\n", "- name: v\n"}} {
		for _, text := range wanted {
			if got := string(edits[i].New); !strings.Contains(got, text) || strings.Contains(got, "cloud-provider") {
				t.Errorf("want %q and no cloud-provider in\n%s", text, got)
			}
		}
	}
	g.objects = strings.Replace(g.objects, "v1.33.4", "v1.34.3", 1)
	if len(g.plan(t).Repairs.ConfigMaps) > 0 {
		t.Error("a later node edits the cluster's configuration")
	}
}

func TestNodesGoInOrderAndUnseenFilesAreNamed(t *testing.T) {
	plan := given{to: "1.34.3", files: files{}, objects: kubeadmConfig("v1.33.4", "") +
		nodeObject("a-3", "v1.34.3", "west") + nodeObject("w-1", "v1.33.4", "west") + nodeObject("w-2", "v1.33.4", "east") +
		nodeObject("cp-2", "v1.33.4", "west") + nodeObject("cp-1", "v1.33.4", "east")}.plan(t)
	want := []Step{
		{"cp-1", "control-plane", "v1.33.4", "upgrade apply", false},
		{"cp-2", "control-plane", "v1.33.4", "upgrade node", false},
		{"w-2", "worker", "v1.33.4", "upgrade node", false},
		{"a-3", "worker", "v1.34.3", "", false},
		{"w-1", "worker", "v1.33.4", "upgrade node", true},
	}
	if diff := cmp.Diff(want, plan.Nodes); diff != "" {
		t.Error(diff)
	}
	expectFindings(t, plan.Findings, "", "the files of cp-1, cp-2, w-2")
	if len(plan.Addons) != 1 || !strings.HasPrefix(plan.Addons[0].To, "v1.34.") {
		t.Errorf("the addons are %v", plan.Addons)
	}
}

func TestTheBuiltInFlannelIsAmongTheAddons(t *testing.T) {
	const running = `---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: flannel, namespace: flannel-system},
  spec: {template: {spec: {containers: [{name: flanneld, image: "flannel:v0.28.1", command: [flanneld, --kube-subnet-mgr]}]}}}}
`
	plan := given{to: "1.34.3", cluster: "network: {plugin: flannel}", objects: kubeadmConfig("v1.33.4", "") + running}.plan(t)
	if diff := cmp.Diff([]Addon{{"cloud provider", "", "v1.34.0"}, {"Flannel", "v0.28.1", "v0.28.9"}}, plan.Addons); diff != "" {
		t.Error(diff)
	}
}

func TestTheTargetIsAWholeKnownRelease(t *testing.T) {
	for _, text := range []string{"v1.34.3", "1.34.3", " V1.34.3\r\n"} {
		if target, err := ParseTarget(text); err != nil || target.String() != "1.34.3" {
			t.Errorf("%q gives %v, %v", text, target, err)
		}
	}
	for _, text := range []string{"", "1.34", "latest", "v1.34.3-rc.1", "v1.034.3", "v2.0.0", "v1.23.0", "v1.99.0", "1.34.3; reboot"} {
		if _, err := ParseTarget(text); !diag.IsInput(err) {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func FuzzKubeadmFlagsProblem(f *testing.F) {
	f.Add([]byte(flagsFile("--a=b --c d --e")), "--a=b")
	f.Add([]byte("\ufeff# x\n"), "")
	f.Fuzz(func(t *testing.T, content []byte, given string) {
		if kubeadmFlagsProblem(content, strings.Fields(given), 34) == "" && !strings.Contains(string(content), "KUBELET_KUBEADM_ARGS=") {
			t.Errorf("took %q", content)
		}
	})
}
