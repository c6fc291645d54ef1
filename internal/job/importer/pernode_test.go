package importer

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

const proxyHead = "apiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\n"

func TestOneNodesKubeletValuesAreLeftOut(t *testing.T) {
	o := imported(t, "config.yaml", kubeletHead+`address: 192.0.2.21
maxPods: 140
tlsCertFile: /var/lib/kubelet/worker-1.pem
tlsPrivateKeyFile: /var/lib/kubelet/key.pem`,
		"kubelet", "KUBELET_EXTRA_ARGS=--healthz-bind-address=2001:db8::21 --pod-cidr=10.244.1.0/24",
		"join.yaml", `{apiVersion: kubeadm.k8s.io/v1beta3, kind: JoinConfiguration, nodeRegistration: {kubeletExtraArgs:
  {address: 192.0.2.21, node-labels: "team=a,kubernetes.io/hostname=w-1,topology.kubernetes.io/zone=z1"}}}`)
	o.has(`
kubelet: {maxPods: 140}
pools: [{name: control-plane, role: control-plane, vms: []}, {name: workers, role: worker, vms: [], labels: {team: a}}]`)
	o.reports("not-imported", "address", "address", "healthzBindAddress", "podCIDR", "tlsCertFile", "tlsPrivateKeyFile",
		"--node-labels: kubernetes.io/hostname", "--node-labels: topology.kubernetes.io/zone")
}

func TestOneNodesControlPlaneAndProxyValuesAreLeftOut(t *testing.T) {
	o := imported(t, "kubeadm.yaml", clusterHead+`
apiServer: {extraArgs: [{name: bind-address, value: 192.0.2.11}]}
scheduler: {extraArgs: [{name: bind-address, value: 192.0.2.11}]}
etcd:
  local:
    extraArgs:
    - {name: name, value: cp-1}
    - {name: initial-cluster, value: "cp-1=https://192.0.2.11:2380"}
    - {name: listen-client-urls, value: "https://127.0.0.1:2379,https://[2001:db8::11]:2379"}
    - {name: advertise-client-urls, value: "https://cp-1.example.com:2379"}
    extraEnvs: [{name: ETCD_LISTEN_PEER_URLS, value: "https://192.0.2.11:2380"}]
---
`+proxyHead+`bindAddress: 192.0.2.11
metricsBindAddress: 192.0.2.11:10249
nodePortAddresses: [192.0.2.11/32, 127.0.0.0/8]`)
	o.has(`{clusterConfiguration: null, kubeProxy: null}`)
	o.reports("not-imported", "apiServer.extraArgs: bind-address", "scheduler.extraArgs: bind-address",
		"etcd.local.extraArgs: name", "etcd.local.extraArgs: initial-cluster", "etcd.local.extraArgs: listen-client-urls",
		"etcd.local.extraArgs: advertise-client-urls", "etcd.local.extraEnvs: ETCD_LISTEN_PEER_URLS",
		"bindAddress", "metricsBindAddress", "nodePortAddresses")
}

func TestValuesThatFitEveryNodeAreKept(t *testing.T) {
	const kubelet = `address: "::", healthzBindAddress: 0.0.0.0, tlsCertFile: /pki/kubelet.crt, tlsPrivateKeyFile: /pki/kubelet-key.pem`
	const proxy = `metricsBindAddress: "0.0.0.0:10249", healthzBindAddress: "[::1]:10256", nodePortAddresses: [192.0.2.1/32, 192.0.2.2/32]`
	const cluster = `scheduler: {extraArgs: [{name: bind-address, value: 0.0.0.0}]}, etcd: {local: {extraArgs: [
  {name: listen-metrics-urls, value: "http://localhost:2381,http://$(HOST_IP):2381"}]}}`
	document := func(head, body string) string { return "{" + strings.ReplaceAll(head, "\n", ", ") + body + "}" }
	o := imported(t, "a", document(kubeletHead, kubelet), "b", document(proxyHead, proxy), "c", document(clusterHead, cluster))
	o.has("{kubelet: {" + kubelet + "}, kubeProxy: {" + proxy + "}, clusterConfiguration: {" + cluster + "}}")
	o.reports("not-imported")
}

func TestAnEmptyListThatReplacesADefaultIsKept(t *testing.T) {
	for _, file := range []string{
		kubeletHead + "cgroupsPerQOS: false\nenforceNodeAllocatable: []\nallowedUnsafeSysctls: []",
		kubeletHead + "cgroupsPerQOS: false\nenforceNodeAllocatable: []\nsyncFrequency: 0s",
		"KUBELET_EXTRA_ARGS=--cgroups-per-qos=false --enforce-node-allocatable=",
		`{"kubeletconfig": {"cgroupsPerQOS": false}}`,
	} {
		imported(t, "file", file).has(`kubelet: {cgroupsPerQOS: false, enforceNodeAllocatable: []}`)
	}
}

func TestAVCentersOwnFalseUnderAGlobalInsecureIsReported(t *testing.T) {
	for subject, file := range map[string]string{
		`[VirtualCenter "vc"] insecure-flag`: "[Global]\ninsecure-flag = true\n[VirtualCenter \"vc\"]\ninsecure-flag = false",
		"vcenter.a.insecureFlag":             "global:\n  insecureFlag: true\nvcenter: {a: {server: vc, insecureFlag: false}}",
	} {
		o := imported(t, "vsphere.conf", file)
		o.has(`vcenters: [{server: vc, folders: [], insecure: true}]`)
		o.says("key-not-in-effect", subject, "line 2 turns verification off for every vCenter", "to verify")
	}
}

func TestANeededCommentOfSeveralLinesStaysAComment(t *testing.T) {
	text, err := Result{
		Cluster:  &bootstrap.Cluster{Name: "a"},
		Findings: bootstrap.Findings{checks.ValueNeeded.Finding("name", "is wrong:\nkind: Other", "mend it")},
	}.YAML()
	if want := "# NEEDED: is wrong:\n#   kind: Other; mend it\nname: a\n"; err != nil || !strings.Contains(string(text), want) {
		t.Errorf("got %v and\n%s", err, text)
	}
}
