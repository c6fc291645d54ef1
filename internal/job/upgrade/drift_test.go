package upgrade

import (
	"fmt"
	"strings"
	"testing"
)

func proxyConfig(more string) string {
	return configMap("kube-proxy", "config.conf",
		"kind: KubeProxyConfiguration\nbindAddress: 0.0.0.0\nclusterCIDR: 10.244.0.0/16\nconntrack: {maxPerCore: null}\n"+more)
}

func TestWhatAnUpgradeDoesNotCarryOverIsReported(t *testing.T) {
	const schedulerFlag = "scheduler: {extraArgs: [{name: v, value: '2'}]}"
	old := func(more string) string { return kubeadmConfig("v1.33.4", more) }
	for name, c := range map[string]struct{ cluster, objects, want, says string }{
		"what is carried over": {
			cluster: "kubelet: {maxPods: 150}\nclusterConfiguration: {" + schedulerFlag + "}",
			objects: old("") + kubeletConfig("maxPods: 99"),
		},
		"the same in other words": {
			cluster: "clusterConfiguration: {certificateValidityPeriod: 100h, apiServer: {certSANs: [b.example, a.example]}}\n" +
				"kubeProxy: {mode: nftables}",
			objects: old("certificateValidityPeriod: 100h0m0s\nimageRepository: registry.k8s.io\napiServer: {certSANs: [a.example, b.example]}") +
				proxyConfig("mode: nftables"),
		},
		"empty values, which kubeadm never stores": {
			cluster: "kubelet: {evictionHard: {}, enforceNodeAllocatable: []}",
			objects: kubeadmConfig("v1.34.3", "") + kubeletConfig(""),
		},
		"a mirror and a name": {
			cluster: "imageRepository: mirror.example/k8s\nclusterConfiguration: {apiServer: {certSANs: [api.example]}}",
			objects: old(""),
		},
		"our own flag, deleted": {
			cluster: "#",
			objects: old(schedulerFlag) + strings.Replace(
				configMap("kubeadm-vsphere-applied", "applied.json", `{"config": {"clusterConfiguration": "`+schedulerFlag+`"}}`),
				"namespace:", "annotations: {kubeadm-vsphere.dev/format: '1'}, namespace:", 1),
		},
		"a subnet": {
			cluster: "network: {podSubnets: [10.1.0.0/16]}",
			objects: old("networking: {podSubnet: 10.2.0.0/16}"),
			want:    "networking.podSubnet",
		},
		"a foreign flag": {cluster: "#", objects: old(schedulerFlag), want: "scheduler.extraArgs.v", says: "is unset by cluster.yaml and 2 in"},
		"a deleted field": {
			cluster: "#",
			objects: kubeletConfig("failSwapOn: false"),
			want:    "failSwapOn", says: "edit configmap kubelet-config",
		},
		"a proxy's mode": {cluster: "kubeProxy: {mode: nftables}", objects: proxyConfig(""), want: "mode", says: "whether `up` changes it"},
		"kubeadm's mode": {cluster: "#", objects: proxyConfig("mode: iptables")},
		"the usual mode": {cluster: "kubeProxy: {mode: iptables}", objects: proxyConfig("")},
		"a deleted mode": {cluster: "#", objects: proxyConfig("mode: ipvs"), want: "mode"},
		"a zero":         {cluster: "kubeProxy: {conntrack: {maxPerCore: 0}}", objects: proxyConfig(""), want: "conntrack.maxPerCore"},
		"a flag after the first control plane": {
			cluster: "clusterConfiguration: {" + schedulerFlag + "}",
			objects: kubeadmConfig("v1.34.3", ""),
			want:    "scheduler.extraArgs.v",
		},
		"a field after the first control plane": {
			cluster: "kubelet: {maxPods: 150}",
			objects: kubeadmConfig("v1.34.3", "") + kubeletConfig(""),
			want:    "maxPods",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.want != "" {
				c.want = "warning drift " + c.want
			}
			expectFindings(t, given{to: "1.34.3", cluster: c.cluster, objects: c.objects}.plan(t).Blocking(), c.want, c.says)
		})
	}
}

func TestAVariableThatTheOldFormatCannotHoldIsReportedWithoutItsSecret(t *testing.T) {
	findings := given{
		to: "1.31.4", objects: strings.Replace(kubeadmConfig("v1.30.3", apiServerArgs("{oidc-client-secret: hunter2}")), "v1beta4", "v1beta3", 1),
		cluster: "clusterConfiguration: {scheduler: {extraEnvs: [{name: API_TOKEN, value: hunter2}]}}",
	}.plan(t).Findings
	expectFindings(t, findings, "warning control-plane-flag-unknown --oidc-client-secret; "+
		"warning drift apiServer.extraArgs.oidc-client-secret; warning drift scheduler.extraEnvs.API_TOKEN")
	if strings.Contains(fmt.Sprint(findings), "hunter2") {
		t.Errorf("got %v", findings)
	}
}
