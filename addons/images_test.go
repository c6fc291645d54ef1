package addons_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
)

var digest = "@sha256:" + strings.Repeat("a", 64)

func TestMirrorReplacesOnlyTheRegistry(t *testing.T) {
	for image, want := range map[string]string{
		"registry.k8s.io/csi-vsphere/driver:v3": "mirror:5000/k8s/csi-vsphere/driver:v3",
		"calico/node:v3":                        "mirror:5000/k8s/calico/node:v3",
		"busybox":                               "mirror:5000/k8s/library/busybox",
		"docker.io/busybox:1":                   "mirror:5000/k8s/library/busybox:1",
		"localhost/tool" + digest:               "mirror:5000/k8s/tool" + digest,
		"mirror:5000/k8s/there:1":               "mirror:5000/k8s/there:1",
	} {
		pod := `{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: "` + image + `"}]}}`
		b := build(t, "{imageRepository: 'mirror:5000/k8s', manifests: [pod.yaml]}", "pod.yaml", pod)
		if !slices.Contains(b.Images, addons.Image{Source: image, Target: want}) || !strings.Contains(string(b.YAML), "image: "+want+"\n") {
			t.Errorf("%s does not become %s: %v", image, want, b.Images)
		}
	}
}

func TestImagesListsWhatTheObjectsName(t *testing.T) {
	const keys = `
imageRepository: mirror.example/k8s
controlPlane: {endpoint: 192.0.2.100, kubeVIP: true}
kubernetesVersion: 1.37.2
images: {cloud-provider-vsphere: "quay.io/net/operator:v1.37.0"}
manifests: [cni.yaml]
patches: [{target: {name: operator},
  patch: '[{op: add, path: /spec/template/spec/containers/-, value: {name: side, image: "busybox:1"}}]'}]`
	cni := operator + "      initContainers: [{name: init, image: \"quay.io/net/init:1" + digest + "\"}]\n"
	images, err := addons.Images(load(t, keys, "cni.yaml", cni))
	must(t, err)
	b := build(t, keys, "cni.yaml", cni)

	equal(t, images, []addons.Image{
		{Source: "busybox:1", Target: "mirror.example/k8s/library/busybox:1"},
		{Source: "ghcr.io/kube-vip/kube-vip:v1.2.3", Target: "mirror.example/k8s/kube-vip/kube-vip:v1.2.3"},
		{Source: "quay.io/net/init:1" + digest, Target: "mirror.example/k8s/net/init:1" + digest},
		{Source: "quay.io/net/operator:1.0", Target: "mirror.example/k8s/net/operator:1.0"},
		{Source: "quay.io/net/operator:v1.37.0", Target: "quay.io/net/operator:v1.37.0"},
	})
	for _, image := range images {
		if !strings.Contains(string(b.YAML)+string(b.KubeVIP), "image: "+image.Target+"\n") {
			t.Errorf("no container has %s", image.Target)
		}
	}
	equal(t, b.checks(), nil)
}

func TestOverrideMustNameOneImage(t *testing.T) {
	cni := strings.Replace(operator, "net/operator:1.0", "other/driver:1.0", 1)
	for keys, want := range map[string]string{
		"images: {cloud-provider-vspere: example.com/cpi:v1}": "cloud-provider-vsphere",
		"images: {syncer: example.com/syncer:v1}":             "images.syncer: names no image",
		"images: {driver: example.com/driver:v1}\ncsi: {}\nmanifests: [cni.yaml]": "names 2 images: " +
			"quay.io/other/driver, registry.k8s.io/csi-vsphere/driver",
	} {
		_, err := addons.Images(load(t, keys, "cni.yaml", cni))
		wantWrongInput(t, err, want)
	}
}

func kubeVIPOn(t *testing.T, text []byte, duringInit bool) (corev1.PodSpec, []byte) {
	t.Helper()
	text, err := addons.KubeVIPOnNode(text, "ens224", duringInit)
	must(t, err)
	var pod corev1.Pod
	must(t, yaml.UnmarshalStrict(text, &pod))
	return pod.Spec, text
}

func TestKubeVIPUsesSuperAdminDuringInitOnly(t *testing.T) {
	rendered := build(t, `controlPlane: {endpoint: "192.0.2.100:8443", kubeVIP: true}`).KubeVIP
	during, text := kubeVIPOn(t, rendered, true)
	after, switchedBack := kubeVIPOn(t, text, false)
	_, onJoin := kubeVIPOn(t, rendered, false)

	equal(t, during.Volumes[0].HostPath.Path, "/etc/kubernetes/super-admin.conf")
	equal(t, after.Volumes[0].HostPath.Path, "/etc/kubernetes/admin.conf")
	equal(t, string(switchedBack), string(onJoin))
	settings := env(after.Containers[0])
	equal(t, []string{settings["address"], settings["port"], settings["vip_subnet"], settings["vip_interface"]},
		[]string{"192.0.2.100", "8443", "32", "ens224"})
}

func TestKubeVIPServesNoMetrics(t *testing.T) {
	pod, _ := kubeVIPOn(t, build(t, "controlPlane: {endpoint: 192.0.2.100, kubeVIP: true}").KubeVIP, false)

	equal(t, pod.Containers[0].Args, []string{"manager", "--prometheusHTTPServer="})
}

func TestKubeVIPOnIPv6(t *testing.T) {
	pod, _ := kubeVIPOn(t, build(t, `
controlPlane: {endpoint: "2001:db8::100", kubeVIP: true}
network: {serviceSubnets: ["fd00:96::/112"]}`).KubeVIP, false)

	settings := env(pod.Containers[0])
	equal(t, []string{settings["address"], settings["vip_subnet"], pod.HostAliases[0].IP}, []string{"2001:db8::100", "128", "::1"})
}

func TestPatchesMayNotUndoKubeVIP(t *testing.T) {
	for _, patch := range []string{"{$patch: delete}", "[{op: remove, path: /spec/hostNetwork}]", "[{op: remove, path: /spec/volumes}]"} {
		const kubeVIP = "controlPlane: {endpoint: 192.0.2.100, kubeVIP: true}\n"
		_, err := addons.Images(load(t, kubeVIP+"patches: [{target: {name: kube-vip}, patch: '"+patch+"'}]"))
		wantWrongInput(t, err, "a patch breaks kube-vip")
	}
}
