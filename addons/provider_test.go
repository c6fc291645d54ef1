package addons_test

import (
	"crypto/ed25519"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/kustomize"
)

func certificate(t testing.TB) string {
	t.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	ca, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: "CA"}, key)
	must(t, err)
	pem, err := certutil.EncodeCertificates(ca)
	must(t, err)
	return string(pem)
}

func TestProviderConfigCarriesTheRulesZonesAndTrust(t *testing.T) {
	b := build(t, `
network: {nodeSubnets: [192.0.2.0/24], externalSubnets: [203.0.113.0/24]}
zones: {regionCategory: k8s-region, zoneCategory: k8s-zone}`)

	equal(t, b.providerConfig(), `global:
  secretName: vsphere-cloud-secret
  secretNamespace: kubeadm-vsphere
vcenter:
  vc.example.com:
    server: vc.example.com
    port: 443
    datacenters:
      - /dc1
    thumbprint: `+thumbprint+`
    ipFamily:
      - ipv4
labels:
  region: k8s-region
  zone: k8s-zone
nodes:
  internalNetworkSubnetCidr: 192.0.2.0/24
  excludeInternalNetworkSubnetCidr: 192.0.2.100/32
  externalNetworkSubnetCidr: 203.0.113.0/24
  excludeExternalNetworkSubnetCidr: 192.0.2.100/32
`)
}

func TestProviderNeedsNeitherClusterDNSNorKubeProxy(t *testing.T) {
	pod := build(t, "").provider().Spec

	equal(t, pod.HostNetwork, true)
	equal(t, pod.DNSPolicy, corev1.DNSDefault)
	equal(t, env(pod.Containers[0]), map[string]string{"KUBERNETES_SERVICE_HOST": "192.0.2.100", "KUBERNETES_SERVICE_PORT": "6443"})
}

func TestReleasesFollowTheMinor(t *testing.T) {
	for version, want := range map[string]struct {
		provider, driver string
		wideRights       bool
		warnings         []string
	}{
		"1.29.4": {"v1.29.0", "v3.3.1", true, nil},
		"1.30.3": {"v1.30.2", "v3.4.0", true, nil},
		"1.31.4": {"v1.31.1", "v3.5.1", true, nil},
		"1.32.3": {"v1.32.3", "v3.6.3", false, nil},
		"1.33.4": {"v1.33.1", "v3.7.3", false, nil},
		"1.34.3": {"v1.34.0", "v3.7.3", false, nil},
		"1.35.0": {"v1.35.1", "v3.7.3", false, nil},
		"1.36.0": {"v1.36.0", "v3.7.3", false, []string{"addon-version-unknown CSI driver"}},
		"1.37.2": {"v1.37.0", "v3.7.3", false, []string{"addon-version-unknown CSI driver"}},
	} {
		t.Run(version, func(t *testing.T) {
			b := build(t, "csi: {}\nkubernetesVersion: "+version)

			equal(t, b.provider().Spec.Containers[0].Image, "registry.k8s.io/cloud-pv-vsphere/cloud-provider-vsphere:"+want.provider)
			equal(t, b.controller().Template.Spec.Containers[0].Image, "registry.k8s.io/csi-vsphere/driver:"+want.driver)
			equal(t, b.readsAll("secrets"), want.wideRights)
			equal(t, b.readsAll("services"), want.wideRights)
			equal(t, b.checks(), want.warnings)
		})
	}
}

func (b built) readsAll(resource string) bool {
	for _, object := range b.objects {
		if object.GetKind() == "ClusterRole" {
			for _, rule := range get[rbacv1.ClusterRole](b, object.ID().String()).Rules {
				if slices.Contains(rule.Resources, resource) || slices.Contains(rule.Resources, "*") {
					return true
				}
			}
		}
	}
	return false
}

func TestSecretRightsFollowAnOverriddenProvider(t *testing.T) {
	b := build(t, "images: {cloud-provider-vsphere: example.com/cpi:v1.31.1}")

	equal(t, b.readsAll("secrets"), true)
}

func TestAProviderThatKnowsOnlySHA1GetsThatDigestOfThePinnedCertificate(t *testing.T) {
	pin := strings.Repeat("AB:", 31) + "CD"
	planWith := func(keys string, seen bootstrap.Certificate) *bootstrap.Plan {
		plan := planOf(t, load(t, keys+"\nvcenters: [{server: vc, folders: [/dc1/vm/prod], thumbprint: '"+pin+"'}]"))
		plan.Topology.VCenters[0].Certificate = seen
		return plan
	}
	const old = "kubernetesVersion: 1.29.4\n"
	for keys, want := range map[string]string{
		old: thumbprint,
		old + "images: {cloud-provider-vsphere: example.com/cpi:v1.29.2}": pin,
		old + "images: {cloud-provider-vsphere: example.com/cpi:mine}":    thumbprint,
		"kubernetesVersion: 1.30.3":                                       pin,
	} {
		config := buildPlan(t, planWith(keys, bootstrap.Certificate{SHA256: pin, SHA1: thumbprint})).providerConfig()
		if !strings.Contains(config, "thumbprint: "+want+"\n") {
			t.Errorf("with %s, vsphere.conf is:\n%s", keys, config)
		}
	}
	for _, seen := range []bootstrap.Certificate{{}, {SHA256: pin}, {SHA256: "EF" + pin[2:], SHA1: thumbprint}} {
		_, err := addons.Build(planWith(old, seen))
		wantWrongInput(t, err, "v1.29.0 compares only SHA-1")
	}
	_, err := addons.Images(planWith(old, bootstrap.Certificate{}).Cluster)
	must(t, err)
}

func TestDualStackKeepsTheOrderOfTheServiceSubnets(t *testing.T) {
	b := build(t, `network: {serviceSubnets: ["fd00:96::/112", 10.96.0.0/12]}`)

	equal(t, env(b.provider().Spec.Containers[0])["ENABLE_ALPHA_DUAL_STACK"], "true")
	if !strings.Contains(b.providerConfig(), "ipFamily:\n      - ipv6\n      - ipv4\n") {
		t.Errorf("vsphere.conf:\n%s", b.providerConfig())
	}
}

func TestEachVCenterKeepsItsOwnTrustInEveryAddon(t *testing.T) {
	ca := certificate(t)
	b := build(t, `
vcenters:
  - {server: east.example.com, folders: [/east/vm/prod], insecure: true, address: 192.0.2.5}
  - {server: west.example.com, folders: [/west/vm/prod], caFile: ca.pem, address: 192.0.2.5}
zones: {regionCategory: region, zoneCategory: zone}
csi: {}`, "ca.pem", ca)

	for _, want := range []string{"- /east\n    insecureFlag: true\n", "- /west\n    caFile: /etc/vsphere-ca/vcenter-1.pem\n    ipFamily"} {
		if !strings.Contains(b.providerConfig(), want) {
			t.Errorf("vsphere.conf lacks %q:\n%s", want, b.providerConfig())
		}
	}
	var mounted []string
	for namespace, pod := range map[string]corev1.PodSpec{
		"kube-system":       b.provider().Spec,
		"vmware-system-csi": b.controller().Template.Spec,
	} {
		equal(t, get[corev1.ConfigMap](b, "ConfigMap "+namespace+"/vsphere-ca").Data, map[string]string{"vcenter-1.pem": ca})
		equal(t, pod.HostAliases, []corev1.HostAlias{{IP: "192.0.2.5", Hostnames: []string{"east.example.com", "west.example.com"}}})
		for _, container := range pod.Containers {
			if slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == "/etc/vsphere-ca" }) {
				mounted = append(mounted, container.Name)
			}
		}
	}
	slices.Sort(mounted)
	equal(t, mounted, []string{"vsphere-cloud-controller-manager", "vsphere-csi-controller", "vsphere-syncer"})
}

func TestPodsRestartOnlyWhenTheirConfigurationChanges(t *testing.T) {
	const withCA = "csi: {}\nvcenters: [{server: vc.example.com, folders: [/dc1/vm/prod], caFile: ca.pem}]\n"
	const subnet = "network: {nodeSubnets: [192.0.2.0/24]}"
	ca := certificate(t)
	before := build(t, withCA+subnet, "ca.pem", ca)
	restarts := func(after built) [2]bool {
		const key = "kubeadm-vsphere.dev/config-sha256"
		return [2]bool{
			before.provider().Annotations[key] != after.provider().Annotations[key],
			before.controller().Template.Annotations[key] != after.controller().Template.Annotations[key],
		}
	}

	equal(t, restarts(buildPlan(t, planOf(t, load(t, withCA+subnet, "ca.pem", ca), "cp-1", "w-1", "w-2"))), [2]bool{false, false})
	equal(t, restarts(build(t, withCA+"network: {nodeSubnets: [192.0.2.0/25]}", "ca.pem", ca)), [2]bool{true, false})
	equal(t, restarts(build(t, withCA+subnet, "ca.pem", certificate(t))), [2]bool{true, true})
}

func TestControllersTolerateTheTaintsOfControlPlanePools(t *testing.T) {
	b := build(t, `
csi: {}
pools:
  - {name: cp, role: control-plane, vms: ["cp-*"], taints: [{key: etcd, value: "yes", effect: NoExecute}]}
  - {name: workers, vms: ["w-*"], taints: [{key: gpu, effect: NoSchedule}]}`)

	for _, pod := range []corev1.PodSpec{b.provider().Spec, b.controller().Template.Spec} {
		equal(t, pod.Tolerations[len(pod.Tolerations)-1], corev1.Toleration{Key: "etcd", Operator: "Exists", Effect: "NoExecute"})
	}
}

func TestProxySparesTheClustersOwnTraffic(t *testing.T) {
	b := build(t, `
csi: {}
httpProxy: {url: "http://proxy.example:3128", noProxy: [.corp.example]}
network: {podSubnets: [10.244.0.0/16]}
clusterConfiguration: {networking: {dnsDomain: k8s.internal}}`)

	controller := b.controller().Template.Spec.Containers
	for _, container := range []corev1.Container{b.provider().Spec.Containers[0], controller[0], controller[1]} {
		equal(t, env(container)["HTTPS_PROXY"], "http://proxy.example:3128")
		equal(t, env(container)["NO_PROXY"],
			"localhost,127.0.0.1,::1,.svc,.k8s.internal,192.0.2.100,10.96.0.0/12,10.244.0.0/16,192.0.2.11,.corp.example")
	}
}

func TestThumbprintsThatTheAddonsIgnoreAreWarnedOf(t *testing.T) {
	for keys, want := range map[string][]string{
		`httpProxy: {url: "http://proxy.example:3128"}`:                                                  {"thumbprint-unused vc.example.com"},
		`httpProxy: {url: "http://proxy.example:3128", noProxy: [.example.com]}`:                         nil,
		`vcenters: [{server: "2001:db8::5", folders: [/dc1/vm/prod], thumbprint: "` + thumbprint + `"}]`: {"thumbprint-unused 2001:db8::5"},
	} {
		equal(t, build(t, keys).checks(), want)
	}
}

func TestOptionalRightsComeOnlyWhenAskedFor(t *testing.T) {
	for keys, object := range map[string]string{
		"dynamicKubeletConfig: true": "ClusterRole kubeadm-vsphere:kubelet-agent",
		"recoverWatch: true":         "ClusterRole kubeadm-vsphere:recover-watch",
		"csi: {}":                    "Namespace vmware-system-csi",
	} {
		if build(t, keys).find(object) == nil || build(t, "").find(object) != nil {
			t.Errorf("%s must be there with %s, and only then", object, keys)
		}
	}
}

const everything = `
csi: {clusterID: prod, clusterIDInConfigMap: true, storageClasses: [{name: standard, datastore: fast}]}
controlPlane: {endpoint: 192.0.2.100, kubeVIP: true}
dynamicKubeletConfig: true
recoverWatch: true
imageRepository: mirror.example/k8s
manifests: [cni.yaml]
patches: [{patch: "{kind: Deployment, metadata: {name: operator}, spec: {replicas: 2}}"}]`

func TestFilesBuildToTheSameYAMLEveryTime(t *testing.T) {
	first, second := build(t, everything, "cni.yaml", operator), build(t, everything, "cni.yaml", operator)
	rebuilt, err := kustomize.Build(first.Files, ".")
	must(t, err)

	equal(t, second.Result, first.Result)
	equal(t, string(rebuilt), string(first.YAML))
	for _, object := range first.objects {
		must(t, object.Check(34).Err())
	}
}

func BenchmarkBuild(b *testing.B) {
	for name, keys := range map[string]string{"smallest": "", "csi": "csi: {}"} {
		plan := planOf(b, load(b, keys))
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := addons.Build(plan)
				must(b, err)
			}
		})
	}
}
