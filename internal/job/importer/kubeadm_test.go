package importer

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

const oldKubeadmFile = `apiVersion: kubeadm.k8s.io/v1beta2
kind: InitConfiguration
bootstrapTokens: [{token: ` + password + `}]
certificateKey: ` + password + `
localAPIEndpoint: {advertiseAddress: 192.0.2.11, bindPort: 8443}
skipPhases: [addon/kube-proxy]
nodeRegistration:
  name: cp-1
  criSocket: unix:///var/run/crio/crio.sock
  taints: []
  kubeletExtraArgs: {cloud-provider: vsphere, node-ip: 192.0.2.11, max-pods: 50, root-dir: /data/kubelet, network-plugin: cni}
---
apiVersion: kubeadm.k8s.io/v1beta2
kind: JoinConfiguration
discovery: {bootstrapToken: {token: ` + password + `}, timeout: 9m}
nodeRegistration:
  taints: [{key: gpu, effect: NoSchedule}]
  kubeletExtraArgs: {node-labels: "tier=gpu"}
---
apiVersion: kubeadm.k8s.io/v1beta2
kind: ClusterConfiguration
kubernetesVersion: v1.20.4
kubernetesVersion: v1.33.4
imageRepository: k8s.gcr.io
certificatesDir: /etc/kubernetes/pki
dns: {type: CoreDNS}
networking: {podSubnet: 10.244.0.0/16, dnsDomain: corp.local, podSubnets: x}
controllerManager:
  extraArgs: &cloud {cloud-provider: vsphere, cloud-config: /etc/vsphere.conf}
  extraVolumes: [{name: cloud, hostPath: /etc/vsphere.conf, mountPath: /etc/vsphere.conf}]
apiServer:
  timeoutForControlPlane: 4m
  extraArgs: {<<: *cloud, audit-log-maxage: 30, oidc-client-secret: ` + password + `}
`

func TestAnOldKubeadmFileIsCarriedOverOrReported(t *testing.T) {
	o := imported(t, "kubeadm.yaml", oldKubeadmFile)
	o.has(`
name: kubernetes
kubernetesVersion: v1.33.4
controlPlane: {endpoint: "192.0.2.11:8443"}
network: {podSubnets: [10.244.0.0/16]}
imageRepository: null
clusterConfiguration: {networking: {dnsDomain: corp.local}, apiServer: {extraArgs: [{name: audit-log-maxage, value: "30"}]}}
pools:
- {name: control-plane, role: control-plane, vms: [], kubelet: {maxPods: 50}}
- {name: workers, role: worker, vms: [], labels: {tier: gpu}, taints: [{key: gpu, effect: NoSchedule}]}`)
	o.reports("in-tree-provider", "--cloud-provider")
	o.reports("image-registry-gone", "imageRepository")
	o.reports("key-not-in-effect", "skipPhases", "kubernetesVersion", "networking.podSubnets")
	o.reports("not-imported", "bootstrapTokens", "certificateKey", "discovery", "localAPIEndpoint.advertiseAddress", "nodeRegistration.name",
		"--node-ip", "--network-plugin", "apiServer.extraArgs: cloud-config", "apiServer.extraArgs: oidc-client-secret",
		"controllerManager.extraArgs: cloud-config", "controllerManager.extraVolumes: cloud")
}

// completed fills in what only the user can know, and loads the file.
func (o outcome) completed() *bootstrap.Cluster {
	o.Helper()
	text := strings.NewReplacer("vms: []", "vms: [x]", "folders: []", "folders: [/dc/vm/k8s]",
		"vcenters: []", "vcenters: [{server: vc, folders: [/dc/vm/k8s]}]").Replace(o.text)
	cluster, err := bootstrap.Parse("cluster.yaml", []byte(text))
	if err != nil {
		o.Fatalf("%v\n%s", err, text)
	}
	return cluster
}

func TestSettingsWithoutAKeyComeBackThroughPatches(t *testing.T) {
	set, err := templates.Build(imported(t, "kubeadm.yaml", oldKubeadmFile).completed())
	if err != nil {
		t.Fatal(err)
	}
	initFile, join := set.Pools["control-plane"].Files[templates.InitFile], set.Pools["workers"].Files[templates.JoinFile]
	for _, want := range []string{
		"bindPort: 8443", "criSocket: unix:///var/run/crio/crio.sock", "taints: []", "value: /data/kubelet", "name: provider-id",
	} {
		if !strings.Contains(initFile, want) {
			t.Errorf("init.yaml lacks %q:\n%s", want, initFile)
		}
	}
	if !strings.Contains(join, "discovery: 9m0s") || strings.Contains(join, "/data/kubelet") {
		t.Errorf("the workers' join.yaml should have its own timeout and not the control plane's flag:\n%s", join)
	}
}

const storedKubelet = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  anonymous: {enabled: false}
  webhook: {cacheTTL: 0s, enabled: true}
  x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}
cgroupDriver: systemd
clusterDNS: [10.96.0.10]
clusterDomain: cluster.local
containerRuntimeEndpoint: ""
crashLoopBackOff: {}
healthzPort: 10248
logging: {flushFrequency: 0, options: {json: {infoBufferSize: "0"}}, verbosity: 0}
resolvConf: /run/systemd/resolve/resolv.conf
rotateCertificates: true
staticPodPath: /etc/kubernetes/manifests
syncFrequency: 0s
failSwapOn: false
maxPods: 200
max-open-files: 9
evictionHard: {memory.available: 100Mi}
`

func TestOfKubeadmsKubeletFileOnlyTheEditsAreTaken(t *testing.T) {
	o := imported(t, "config.yaml", storedKubelet)
	o.has(`kubelet: {failSwapOn: false, maxPods: 200, evictionHard: {memory.available: 100Mi}}`)
	o.reports("key-not-in-effect", "max-open-files")
}

func TestKubeletSourcesRankAsInTheKubelet(t *testing.T) {
	const head = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
	o := imported(t,
		"kubelet", "export KUBELET_X=--max-pods=1\n"+
			"KUBELET_EXTRA_ARGS=\"--max-pods 7 --max_pods=8 --node-labels=a=b --container-runtime=remote\"\n",
		"20-extra.conf", "[Service]\nEnvironment=\"KUBELET_ARGS=--config=/var/lib/kubelet/config.yaml --system-reserved=cpu=1\"\n",
		"90-b.conf", head+"podPidsLimit: 9\n", "10-a.conf", head+"podPidsLimit: 1\n",
		"config.yaml", head+"maxPods: 200\npodPidsLimit: 5\ncgroupDriver: systemd\n"+
			"clusterDNS: [169.254.20.10]\nstaticPodURL: https://me:"+password+"@example.com\n")
	o.has(`kubelet: {maxPods: 8, podPidsLimit: 9, cgroupDriver: systemd, clusterDNS: [169.254.20.10], systemReserved: {cpu: "1"}}`)
	o.reports("key-not-in-effect", "export KUBELET_X", "--max-pods", "maxPods", "podPidsLimit", "podPidsLimit")
	o.reports("not-imported", "--node-labels", "--container-runtime", "staticPodURL")
}

func TestOfAConfigzDumpOnlyWhatDiffersIsTaken(t *testing.T) {
	imported(t, "configz.json", `{"kubeletconfig": {"maxPods": 42, "syncFrequency": "1m0s", "failCgroupV1": false,
		"podLogsDir": "/var/log/pods", "tlsCertFile": "/var/lib/kubelet/pki/kubelet.crt",
		"mergeDefaultEvictionSettings": false, "enableSystemLogQuery": false, "cgroupDriver": "systemd",
		"evictionHard": {"imagefs.available": "15%", "imagefs.inodesFree": "5%", "memory.available": "100Mi",
			"nodefs.available": "10%", "nodefs.inodesFree": "5%"},
		"featureGates": {"NodeSwap": false}}}`).has(`kubelet: {maxPods: 42, featureGates: {NodeSwap: false}}`)
}

func TestKubeProxyKeepsOnlyZerosThatCount(t *testing.T) {
	imported(t, "kubeadm.yaml", `
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
bindAddress: 0.0.0.0
clusterCIDR: 10.244.0.0/16
configSyncPeriod: 0s
conntrack: {maxPerCore: 0, min: null}
ipvs: {strictARP: true, scheduler: ""}
mode: ipvs
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
networking: {podSubnet: 10.244.0.0/16}
`).has(`kubeProxy: {mode: ipvs, ipvs: {strictARP: true}, conntrack: {maxPerCore: 0}}`)
}

func TestTheGatesOfTheInTreeProviderAreLeftOut(t *testing.T) {
	const gates = "DisableCloudProviders=false,DisableKubeletCloudCredentialProviders=false"
	o := imported(t, "kubelet", "KUBELET_EXTRA_ARGS=--feature-gates=NodeSwap=true,"+gates, "kubeadm.yaml", `
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
apiServer: {extraArgs: {feature-gates: "`+gates+`,NodeSwap=true"}}
controllerManager: {extraArgs: {feature-gates: "`+gates+`"}}
`)
	o.has(`{kubelet: {featureGates: {NodeSwap: true}},
  clusterConfiguration: {apiServer: {extraArgs: [{name: feature-gates, value: NodeSwap=true}]}}}`)
}

func TestArgumentsInTheOtherVersionsShapeAreReportedAndKept(t *testing.T) {
	for format, args := range map[string]string{"v1beta3": "[{name: profiling, value: 'false'}]", "v1beta4": "{profiling: 'false'}"} {
		o := imported(t, "kubeadm.yaml", "apiVersion: kubeadm.k8s.io/"+format+"\nkind: ClusterConfiguration\nscheduler: {extraArgs: "+args+"}")
		o.has("clusterConfiguration: {scheduler: {extraArgs: [{name: profiling, value: 'false'}]}}")
		o.reports("key-not-in-effect", "scheduler.extraArgs")
	}
}

func TestTheFrozenRegistryIsLeftOutForEtcdAndCoreDNSToo(t *testing.T) {
	o := imported(t, "kubeadm.yaml", "apiVersion: kubeadm.k8s.io/v1beta3\nkind: ClusterConfiguration\n"+
		"dns: {imageRepository: k8s.gcr.io/coredns}\netcd: {local: {imageRepository: k8s.gcr.io}}")
	o.has("clusterConfiguration: null")
	o.reports("image-registry-gone", "dns.imageRepository", "etcd.local.imageRepository")
}

func TestAFlagWithTooManyDashesIsReported(t *testing.T) {
	o := imported(t, "kubelet", "KUBELET_EXTRA_ARGS=---max-pods=9", "join.yaml",
		`{apiVersion: kubeadm.k8s.io/v1beta3, kind: JoinConfiguration, nodeRegistration: {kubeletExtraArgs: {--pod-max-pids: "9"}}}`)
	o.has(`kubelet: null`)
	o.reports("key-not-in-effect", "---max-pods", "----pod-max-pids")
}
