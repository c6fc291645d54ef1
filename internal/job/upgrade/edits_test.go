package upgrade

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

func coreDNS(pod string) string {
	return "{apiVersion: apps/v1, kind: Deployment, metadata: {name: coredns, namespace: kube-system}, " +
		"spec: {template: {spec: {" + pod + "}}}}\n"
}

func TestEachLostEditComesWithTheLinesThatKeepIt(t *testing.T) {
	const dnsContainer = "containers: [{name: coredns, image: dns}]"
	cluster := kubeadmConfig("v1.33.4", "") + kubeletConfig("")
	for subject, cases := range map[string][]given{
		"maxPods":      {{files: files{host.KubeletConfig: kubeletHead + "maxPods: 250\n"}}},
		"evictionHard": {{files: files{host.KubeletConfig: kubeletHead + "evictionHard: {memory.available: 1Gi, nodefs.available: 5%}\n"}}},
		"--audit-log-maxage": {
			{objects: apiServerPod("v1.33.4", "--audit-log-maxage=30")},
			{files: files{host.APIServerManifest: apiServerPod("v1.33.4", "--audit-log-maxage, '30'")}},
		},
		"kube-apiserver": {
			{objects: strings.Replace(apiServerPod("v1.33.4", ""), "command:", "resources: {limits: {memory: 8Gi}}, command:", 1)},
		},
		"coredns": {
			{objects: coreDNS(dnsContainer + ", tolerations: [{key: dedicated, operator: Exists}]")},
			{objects: coreDNS("containers: [{name: coredns, resources: {limits: {memory: 1Gi}, requests: {cpu: 100m, memory: 70Mi}}}]")},
			{objects: coreDNS("containers: [{name: coredns, resources: {requests: {cpu: 100m, memory: 70Mi}}}]")},
			{objects: coreDNS(dnsContainer + ", nodeSelector: {kubernetes.io/os: linux, role: infra}")},
		},
	} {
		for _, g := range cases {
			t.Run(subject, func(t *testing.T) {
				g.to, g.objects = "1.34.3", g.objects+cluster
				findings := g.plan(t).Blocking()
				expectFindings(t, findings, "warning edit-will-be-lost "+subject)
				if t.Failed() {
					return
				}
				_, g.cluster, _ = strings.Cut(findings[0].Fix, "add to cluster.yaml:\n")
				expectFindings(t, g.plan(t).Findings, "")
				if t.Failed() {
					t.Logf("with the lines\n%s", g.cluster)
				}
			})
		}
	}
}

func TestTheLinesThatKeepAnEditReadAsClusterYAML(t *testing.T) {
	for want, g := range map[string]given{
		`pools:
  - name: workers
    kubelet:
      maxPods: 250`: {cluster: "#", files: files{host.KubeletConfig: kubeletHead + "maxPods: 250\n"}},
		`clusterConfiguration:
  apiServer:
    extraArgs:
      - name: audit-log-maxage
        value: "30"`: {objects: apiServerPod("v1.33.4", "--audit-log-maxage=30")},
		`patches:
  - patch: |
      kind: Deployment
      apiVersion: apps/v1
      metadata:
        name: coredns
        namespace: kube-system
      spec:
        template:
          spec:
            containers:
              - name: coredns
                resources:
                  $patch: replace
                  requests:
                    cpu: "1"`: {objects: coreDNS("containers: [{name: coredns, resources: {requests: {cpu: 1}}}]")},
	} {
		g.to, g.objects = "1.34.3", g.objects+kubeadmConfig("v1.33.4", "")+kubeletConfig("")
		if findings := g.plan(t).Blocking(); len(findings) != 1 || findings[0].Fix != "to keep it, add to cluster.yaml:\n"+want {
			t.Errorf("want the lines\n%s\ngot %v", want, findings)
		}
	}
}

func TestWhatOutlastsAnUpgradeIsNoLostEdit(t *testing.T) {
	withDropIns := flagsFile("--cloud-provider=external --node-ip=192.0.2.21 --config-dir=" + host.DropInDir)
	for name, g := range map[string]given{
		"a setting of the cluster's": {files: files{host.KubeletConfig: kubeletHead + "maxPods: 250\n"}, objects: kubeletConfig("maxPods: 250")},
		"a drop-in": {
			files:   files{host.KubeletFlagsEnv: withDropIns, host.LocalDropIn: kubeletHead + "maxPods: 250\n"},
			objects: kubeletConfig(""),
		},
		"a flag": {files: extraArgs("--max-pods=250"), objects: kubeletConfig("")},
		"kubeadm's zeros": {
			files:   files{host.KubeletConfig: kubeletHead + "syncFrequency: 0s\nclusterDNS: [10.96.0.10]\n"},
			objects: kubeletConfig(""),
		},
		"a configured flag": {
			objects: apiServerPod("v1.33.4", "--audit-log-maxage=30") + kubeadmConfig("v1.33.4", apiServerArg("audit-log-maxage", "30")),
		},
	} {
		t.Run(name, func(t *testing.T) {
			g.to = "1.34.3"
			expectFindings(t, g.plan(t).Findings, "")
		})
	}
}

func TestCoreDNSLosesItsTolerationOnlyWithPlainKubeadm(t *testing.T) {
	const toleration = "{key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}"
	g := given{to: "1.34.3", objects: coreDNS("containers: [{name: coredns}], tolerations: [" + toleration + "]")}
	expectFindings(t, g.plan(t).Findings, "warning edit-will-be-lost coredns", "upgrade apply")
	g.cluster = "#"
	expectFindings(t, g.plan(t).Findings, "")
}

func TestALostEditShowsNoSecret(t *testing.T) {
	pod := strings.Replace(apiServerPod("v1.33.4", "--oidc-client-secret=hunter2"),
		"command:", "env: [{name: HTTPS_PROXY, value: 'http://me:hunter2@proxy'}], command:", 1)
	findings := given{to: "1.34.3", objects: pod + kubeadmConfig("v1.33.4", "")}.plan(t).Findings
	expectFindings(t, findings, "warning edit-will-be-lost --oidc-client-secret; warning edit-will-be-lost kube-apiserver")
	if strings.Contains(fmt.Sprint(findings), "hunter2") {
		t.Errorf("got %v", findings)
	}
}

func TestAProviderIDIsNeverSharedBetweenNodes(t *testing.T) {
	const setting = "providerID: " + workerID + "\n"
	own := given{to: "1.34.3", files: files{host.KubeletConfig: kubeletHead + setting}, objects: kubeletConfig("")}.plan(t)
	expectFindings(t, own.Findings, "warning edit-will-be-lost providerID", "--provider-id="+workerID)
	expectFindings(t, own.Blocking(), "")

	shared := given{to: "1.34.3", objects: kubeletConfig(setting)}.plan(t)
	expectFindings(t, shared.Findings, "warning provider-id-wrong providerID", "every node")
}
