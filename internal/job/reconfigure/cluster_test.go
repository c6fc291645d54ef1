package reconfigure

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func configMap(name, key, text string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: kube-system, "+
		"annotations: {kubeadm-vsphere.dev/format: '1'}}, data: {%s: %q}}\n", name, key, text)
}

func recordOf(record applied.ControlPlane) string {
	text, _ := json.Marshal(applied.Cluster{Config: record, Addons: record})
	return configMap(kube.AppliedName, "applied.json", string(text))
}

func mirror(flags string) string {
	return "---\n{apiVersion: v1, kind: Pod, metadata: {name: kube-apiserver-cp-1, namespace: kube-system}, " +
		"spec: {nodeName: cp-1, containers: [{name: kube-apiserver, image: 'registry.k8s.io/kube-apiserver:v1.34.3', " +
		"command: [kube-apiserver, --secure-port=6443, " + flags + "]}]}}\n"
}

func workload(kind, name, image string) string {
	return fmt.Sprintf("---\n{apiVersion: apps/v1, kind: %s, metadata: {name: %s, namespace: kube-system}, "+
		"spec: {template: {spec: {containers: [{name: %[2]s, image: %q}]}}}}\n", kind, name, image)
}

func flags(pairs ...string) string {
	return "apiServer: {extraArgs: [" + strings.Join(lists.Map(pairs, func(pair string) string {
		name, value, _ := strings.Cut(pair, "=")
		return fmt.Sprintf("{name: %s, value: %q}", name, value)
	}), ", ") + "]}"
}

func describeChanges(changes Changes) string {
	return strings.Join(lists.Map(changes, func(c Change) string { return c.Subject + ": " + strings.Join(c.Lines, ", ") }), "; ")
}

func describeFindings(findings bootstrap.Findings) string {
	return strings.Join(lists.Map(findings, func(f bootstrap.Finding) string { return f.Check + " " + f.Subject }), "; ")
}

func TestTheClustersObjectsAreHeldAgainstClusterYAML(t *testing.T) {
	const ownKeys = "encryption-provider-config=/etc/keys.yaml"
	for name, c := range map[string]struct {
		// stored is kubeadm-config, and before what cluster.yaml last said, if there is a record.
		stored, before, wanted, proxy, more string
		changes, findings, says             string
	}{
		"nothing":      {stored: flags("v=2"), before: flags("v=2"), wanted: flags("v=2"), more: mirror("--v=2")},
		"a new flag":   {wanted: flags("v=2"), more: mirror(""), changes: "kube-apiserver: add --v=2"},
		"a new value":  {stored: flags("v=2"), before: flags("v=2"), wanted: flags("v=4"), changes: "kube-apiserver: change --v from 2 to 4"},
		"our old flag": {stored: flags("v=2"), before: flags("v=2"), more: mirror("--v=2"), changes: "kube-apiserver: remove --v=2"},
		"a flag of a cluster without a record": {
			stored: flags("v=2"), findings: "drift --v",
			says: "clusterConfiguration:\n  apiServer:\n    extraArgs:\n      - name: v\n        value: \"2\"",
		},
		"an edit that is overwritten": {
			stored: flags("v=9"), before: flags("v=2"), wanted: flags("v=2"),
			changes: "kube-apiserver: change --v from 9 to 2", findings: "drift --v", says: "overwrites",
		},
		"a flag that only the ConfigMap has": {
			stored: flags("v=2"), wanted: flags("v=2"), more: mirror(""), changes: "kube-apiserver: add --v=2",
		},
		"a flag that only the pod has": {more: mirror("--v=2"), findings: "drift --v", says: "kube-apiserver.yaml on cp-1"},
		"secrets": {
			stored: flags("a-secret=hunter2", "b-token=hunter2"), wanted: flags("a-secret=hunter3"),
			changes: "kube-apiserver: change --a-secret", findings: "drift --b-token; drift --a-secret",
		},
		"a name": {wanted: "apiServer: {certSANs: [API.example]}", changes: "certSANs: add api.example"},
		"a volume and a variable": {
			wanted:  "{scheduler: {extraVolumes: [{name: a, hostPath: /a, mountPath: /a}]}, etcd: {local: {extraEnvs: [{name: B, value: c}]}}}",
			changes: "kube-scheduler: add the volume a; etcd: add the variable B=c",
		},
		"a mirror": {
			wanted: "imageRepository: m.example/k8s",
			more: workload("DaemonSet", "kube-proxy", "registry.k8s.io/kube-proxy:v1.34.3") + configMap("kube-proxy", "config.conf", "{}") +
				workload("Deployment", "coredns", "registry.k8s.io/coredns/coredns:v1.12.1"),
			changes: "kubeadm-config: change imageRepository from registry.k8s.io to m.example/k8s; " +
				"kube-proxy: change image from registry.k8s.io/kube-proxy:v1.34.3 to m.example/k8s/kube-proxy:v1.34.3; " +
				"coredns: change image from registry.k8s.io/coredns/coredns:v1.12.1 to m.example/k8s/coredns:v1.12.1",
		},
		"somebody else's image": {more: workload("Deployment", "coredns", "own.example/dns:1")},
		"kube-proxy's mode": {
			proxy: "mode: nftables", more: configMap("kube-proxy", "config.conf", "{mode: '', oomScoreAdj: 5}"),
			changes: "kube-proxy: change mode from iptables to nftables", findings: "drift oomScoreAdj", says: "kubeProxy:\n  oomScoreAdj: 5",
		},
		"kube-proxy's usual mode": {
			proxy: "mode: iptables", more: configMap("kube-proxy", "config.conf", "mode: ipvs"),
			changes: "kube-proxy: change mode from ipvs to iptables", findings: "drift mode",
		},
		"CoreDNS's own mirror": {
			stored: "imageRepository: m.example\ndns: {imageRepository: own.example}", wanted: "imageRepository: m.example",
			more: workload("Deployment", "coredns", "own.example/coredns:1"), findings: "drift dns.imageRepository",
		},
		"kube-vip's passwords": {
			wanted:  "scheduler: {extraEnvs: [{name: bgp_peerpass, value: hunter2}, {name: bgp_peers, value: '192.0.2.1:65000:hunter2'}]}",
			changes: "kube-scheduler: add the variable bgp_peerpass=[redacted], add the variable bgp_peers=[redacted]",
		},
		"a change that has stopped half way": {
			more: "---\n{apiVersion: v1, kind: Node, metadata: {name: cp-1}}\n" + mirror("--v=2") +
				configMap(kube.AppliedName, "applied.json", `{"behind": ["cp-1", "cp-9"]}`),
			changes: "kube-apiserver: take on cp-1 the change that another control plane has taken",
		},
		"a subnet":           {wanted: "networking: {podSubnet: 10.1.0.0/16}", findings: "change-unsupported networking.podSubnet"},
		"etcd's folder":      {before: "{}", wanted: "etcd: {local: {dataDir: /data}}", findings: "change-unsupported etcd.local.dataDir"},
		"an imported folder": {stored: "etcd: {local: {dataDir: /data}}", findings: "drift etcd.local.dataDir"},
		"an imported name":   {wanted: "clusterName: prod"},
		"the user's own keys": {
			stored: flags(ownKeys), before: flags(ownKeys),
			changes: "kube-apiserver: remove --" + ownKeys, findings: "change-unsupported --encryption-provider-config",
		},
		"encryptSecrets, turned on": {
			wanted:  flags("encryption-provider-config=/etc/kubernetes/pki/encryption-config.yaml"),
			changes: "kube-apiserver: encrypt Secrets, with --encryption-provider-config",
		},
	} {
		t.Run(name, func(t *testing.T) {
			dump := configMap("kubeadm-config", "ClusterConfiguration", c.stored+"\nkind: ClusterConfiguration") + c.more
			if c.before != "" {
				dump += recordOf(applied.ControlPlane{ClusterConfiguration: c.before})
			}
			objects, err := kube.ParseDump("objects", []byte(dump))
			must(t, err)
			plan, err := CompareRunning(t.Context(), objects, applied.ControlPlane{ClusterConfiguration: c.wanted, KubeProxyConfiguration: c.proxy})
			must(t, err)
			if got := describeChanges(plan.withEncryption()); got != c.changes {
				t.Errorf("the changes are %q, want %q", got, c.changes)
			}
			all := fmt.Sprint(plan.Findings, plan.Warnings())
			if describeFindings(plan.Findings) != c.findings || !strings.Contains(all, c.says) || strings.Contains(all, "hunter") {
				t.Errorf("the findings are %s, want %q that say %q", all, c.findings, c.says)
			}
			if plan.Warnings().Err() != nil {
				t.Errorf("what is pending refuses: %v", plan.Warnings())
			}
		})
	}
}

func TestKubeProxyIsJudgedByWhenItsPodsBegan(t *testing.T) {
	const objects = `
{apiVersion: v1, kind: Node, metadata: {name: w-1}, status: {conditions: [{type: Ready, status: "True"}]}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {name: kube-proxy, namespace: kube-system, managedFields: [{time: "2026-06-01T00:00:00Z", fieldsV1: {"f:data": {"f:config.conf": {}}}}]}
data: {config.conf: "mode: ipvs"}
---
apiVersion: v1
kind: Pod
metadata:
  {name: p, namespace: kube-system, creationTimestamp: "2026-01-01T00:00:00Z",
   ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: kube-proxy, controller: true}]}
spec: {nodeName: w-1, containers: [{name: kube-proxy}]}
status: {containerStatuses: [{name: kube-proxy, state: {running: {startedAt: "%sT00:00:00Z"}}}]}
`
	for started, want := range map[string]string{
		"2026-01-01": "kube-proxy: restart its pods, which began before its ConfigMap was last changed", "2026-07-01": "",
	} {
		dump, err := kube.ParseDump("objects", []byte(fmt.Sprintf(objects, started)+configMap("kubeadm-config", "ClusterConfiguration", "{}")))
		must(t, err)
		plan, err := CompareCluster(dump, applied.ControlPlane{KubeProxyConfiguration: "mode: ipvs"}, applied.ControlPlane{})
		must(t, err)
		if got := describeChanges(plan.Changes); got != want {
			t.Errorf("started on %s: got %q, want %q", started, got, want)
		}
	}
}
