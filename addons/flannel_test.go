package addons_test

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
)

func (b built) flannel() corev1.PodTemplateSpec {
	return get[appsv1.DaemonSet](b, "DaemonSet flannel-system/flannel").Spec.Template
}

func TestFlannelFollowsTheSubnetsAndTheNodeIP(t *testing.T) {
	const vxlan = `"Backend":{"Type":"vxlan","Port":4799}}`
	const both = `{"EnableIPv4":true,"EnableIPv6":true,"Network":"10.244.0.0/16","IPv6Network":"fd00:10:244::/56",` + vxlan
	for _, c := range []struct{ keys, config, flags string }{
		{"podSubnets: [10.200.0.0/16]", `{"EnableIPv4":true,"EnableIPv6":false,"Network":"10.200.0.0/16",` + vxlan, "--iface=$(NODE_IP)"},
		{
			"flannel: {backend: host-gw}",
			`{"EnableIPv4":true,"EnableIPv6":false,"Network":"10.244.0.0/16","Backend":{"Type":"host-gw"}}`, "--iface=$(NODE_IP)",
		},
		{
			`serviceSubnets: ["fd00:96::/112"]`,
			`{"EnableIPv4":false,"EnableIPv6":true,"IPv6Network":"fd00:10:244::/56",` + vxlan, "--iface-regex=^$(NODE_IP)$",
		},
		{`serviceSubnets: [10.96.0.0/12, "fd00:96::/112"]`, both, "--iface=$(NODE_IP)"},
		{`serviceSubnets: ["fd00:96::/112", 10.96.0.0/12]`, both, "--iface=$(NODE_IP) --public-ipv6=$(NODE_IP)"},
	} {
		b := build(t, "{controlPlane: {endpoint: api.example.com}, network: {plugin: flannel, "+c.keys+"}}")
		config := get[corev1.ConfigMap](b, "ConfigMap flannel-system/flannel").Data["net-conf.json"]
		equal(t, strings.Join(strings.Fields(config), ""), c.config)
		flags := slices.DeleteFunc(b.flannel().Spec.Containers[0].Command, func(word string) bool { return !strings.Contains(word, "NODE_IP") })
		equal(t, strings.Join(flags, " "), c.flags)
	}
}

func TestFlannelWaitsForNothingThatWaitsForIt(t *testing.T) {
	pod := build(t, "{network: {plugin: flannel}, controlPlane: {endpoint: 'api.example.com:8443'}}").flannel().Spec
	variables := env(pod.Containers[0])
	equal(t, variables["KUBERNETES_SERVICE_HOST"]+":"+variables["KUBERNETES_SERVICE_PORT"], "api.example.com:8443")
	equal(t, pod.HostNetwork, true)
	equal(t, pod.DNSPolicy, corev1.DNSDefault)
	equal(t, pod.Tolerations, []corev1.Toleration{{Operator: corev1.TolerationOpExists}})
}

func TestANewBackendRestartsFlannel(t *testing.T) {
	digest := func(backend string) string {
		return build(t, "network: {plugin: flannel, flannel: {backend: "+backend+"}}").flannel().Annotations["kubeadm-vsphere.dev/config-sha256"]
	}
	if vxlan := digest("vxlan"); vxlan == digest("host-gw") {
		t.Errorf("both backends have the digest %q", vxlan)
	}
}

func TestFlannelTakesImagesAndPatches(t *testing.T) {
	cluster := load(t, `
network: {plugin: flannel}
imageRepository: mirror.example
images: {flannel: own.example/flannel:v0.29.0}
patches:
  - target: {kind: DaemonSet, name: flannel}
    patch: "spec: {template: {spec: {containers: [{name: flanneld, args: [--v=2]}]}}}"`)
	pod := buildPlan(t, planOf(t, cluster)).flannel().Spec
	equal(t, []string{pod.InitContainers[0].Image, pod.InitContainers[1].Image, pod.Containers[0].Image},
		[]string{"mirror.example/flannel-io/flannel-cni-plugin:v1.9.1-flannel3", "own.example/flannel:v0.29.0", "own.example/flannel:v0.29.0"})
	equal(t, pod.Containers[0].Args, []string{"--v=2"})
	equal(t, slices.Contains(pod.Containers[0].Command, "--kube-subnet-mgr"), true)
	equal(t, addons.FlannelVersion(cluster), "v0.29.0")
}

func TestWithoutThePluginThereIsNoFlannel(t *testing.T) {
	b := build(t, "network: {podSubnets: [10.244.0.0/16]}")
	equal(t, strings.Contains(string(b.YAML)+string(b.Files["kustomization.yaml"]), "flannel"), false)
}
