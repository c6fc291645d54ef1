package addons_test

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

const (
	operator = `apiVersion: apps/v1
kind: Deployment
metadata: {name: operator, namespace: net}
spec:
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec:
      containers: [{name: operator, image: quay.io/net/operator:1.0}]
`
	taint = "node.cloudprovider.kubernetes.io/uninitialized"
)

func TestEveryKindOfWorkloadGainsTheToleration(t *testing.T) {
	const pod = "{spec: {containers: [{name: c, image: c:1}]}}"
	workloads := map[string]string{
		"Pod":                   "v1, spec: {containers: [{name: c, image: c:1}]}",
		"PodTemplate":           "v1, template: " + pod,
		"ReplicationController": "v1, spec: {template: " + pod + "}",
		"ReplicaSet":            "apps/v1, spec: {template: " + pod + "}",
		"Deployment":            "apps/v1, spec: {template: " + pod + "}",
		"DaemonSet":             "apps/v1, spec: {template: " + pod + "}",
		"StatefulSet":           "apps/v1, spec: {template: " + pod + "}",
		"Job":                   "batch/v1, spec: {template: " + pod + "}",
		"CronJob":               "batch/v1, spec: {jobTemplate: {spec: {template: " + pod + "}}}",
	}
	list := "apiVersion: v1\nkind: List\nitems:\n" +
		"- {kind: Job, metadata: {name: custom}, apiVersion: example.com/v1, spec: {template: " + pod + "}}\n"
	for kind, rest := range workloads {
		list += fmt.Sprintf("- {kind: %s, metadata: {name: w}, apiVersion: %s}\n", kind, rest)
	}
	b := build(t, "manifests: [all.yaml]", "all.yaml", list)

	count := func(name string) int {
		text, err := b.find(name).MarshalJSON()
		must(t, err)
		return strings.Count(string(text), `"tolerations":[{"effect":"NoSchedule","key":"`+taint+`","operator":"Exists"}]`)
	}
	for kind := range workloads {
		if count(kind+" w") != 1 {
			t.Errorf("%s lacks the toleration", kind)
		}
	}
	if count("Job custom") != 0 {
		t.Error("a custom resource was changed")
	}
}

func TestTolerationIsAddedUnlessAWorkingOneIsThere(t *testing.T) {
	for present, want := range map[string]int{
		"{key: CriticalAddonsOnly, operator: Exists}":               2,
		"{key: " + taint + ", operator: Exists}":                    1,
		"{key: " + taint + `, value: "true", effect: NoSchedule}`:   1,
		"{key: " + taint + ", effect: NoSchedule}":                  2,
		"{key: " + taint + ", operator: Exists, effect: NoExecute}": 2,
	} {
		b := build(t, "manifests: [cni.yaml]", "cni.yaml", operator+"      tolerations: ["+present+"]\n")
		if got := get[appsv1.Deployment](b, "Deployment net/operator").Spec.Template.Spec.Tolerations; len(got) != want {
			t.Errorf("with %s: got %v, want %d tolerations", present, got, want)
		}
	}
}

func TestKustomizeFolderMayUseABaseOutsideIt(t *testing.T) {
	b := build(t, "manifests: [overlays/prod]",
		"base/kustomization.yaml", "resources: [operator.yaml]", "base/operator.yaml", operator,
		"overlays/prod/kustomization.yaml", "resources: [../../base]\nnamePrefix: prod-")

	equal(t, get[appsv1.Deployment](b, "Deployment net/prod-operator").Spec.Template.Spec.Tolerations[0].Key, taint)
}

func TestValuesOfManifestsSurvive(t *testing.T) {
	b := build(t, "manifests: [map.yaml]", "map.yaml", `apiVersion: v1
kind: ConfigMap
metadata: {name: values}
data: {switch: "on", day: "2026-01-02", mode: "0644", big: "1e3", nothing: "null", y: "y", text: "a\n  b \n"}`)

	equal(t, get[corev1.ConfigMap](b, "ConfigMap values").Data,
		map[string]string{"switch": "on", "day": "2026-01-02", "mode": "0644", "big": "1e3", "nothing": "null", "y": "y", "text": "a\n  b \n"})
}

func TestWrongManifestsAreNamed(t *testing.T) {
	for content, want := range map[string]string{
		operator + "      hostNetwrk: true\n": "cni.yaml:10: Deployment net/operator: " +
			"spec.template.spec.hostNetwrk: is not a known field",
		operator + "---\n" + operator:                                       "Deployment net/operator is already defined in cni.yaml",
		strings.Replace(operator, "apps/v1", "apps/v1beta2", 1):             "apps/v1beta2 left Kubernetes in 1.16",
		strings.Replace(operator, "Deployment", "Deploymnet", 1):            "apps/v1 has no kind Deploymnet",
		strings.Replace(operator, "namespace: net", "namespace: Net", 1):    "metadata.namespace: is not a valid name",
		strings.Replace(operator, "name: operator", "name: my operator", 1): "metadata.name: is not a valid name",
		"# nothing\n":      "cni.yaml holds no object",
		"404: Not Found\n": "cni.yaml:1: is not a Kubernetes object",
		"<html></html>\n":  "cni.yaml:1: is not a Kubernetes object",
	} {
		_, err := addons.Build(planOf(t, load(t, "manifests: [cni.yaml]", "cni.yaml", content)))
		wantWrongInput(t, err, want)
	}
}

func TestSecretInManifestsIsAnError(t *testing.T) {
	const empty = "{apiVersion: v1, kind: Secret, metadata: {name: tls}}"
	const filled = "{apiVersion: v1, kind: Secret, metadata: {name: tls}, stringData: {key: k}}"
	patched := func(patch string) string { return "[{target: {kind: Secret}, patch: '" + patch + "'}]" }
	for name, c := range map[string]struct{ secret, patches string }{
		"as it is":          {filled, "[]"},
		"filled by a patch": {empty, patched("[{op: add, path: /stringData, value: {key: k}}]")},
		"merely patched":    {filled, patched("[{op: add, path: /immutable, value: true}]")},
		// The kustomization holds the manifest as it was before the patches.
		"emptied by a patch": {filled, patched("[{op: remove, path: /stringData}]")},
		"deleted by a patch": {filled, patched("{$patch: delete}")},
	} {
		t.Run(name, func(t *testing.T) {
			b := build(t, "manifests: [s.yaml]\npatches: "+c.patches, "s.yaml", c.secret)
			equal(t, b.checks(), []string{"secret-in-manifests Secret tls"})
			equal(t, b.Findings.Count(bootstrap.SeverityError), 1)
		})
	}
}

func TestPatchesReportWhetherTheyMatched(t *testing.T) {
	b := build(t, `
controlPlane: {endpoint: 192.0.2.100, kubeVIP: true}
patches:
  - {target: {kind: ClusterConfiguration}, patch: '[{op: add, path: /clusterName, value: x}]'}
  - {target: {kind: DaemonSet}, patch: '[{op: add, path: /spec/template/spec/containers/0/args/-, value: --v=4}]'}
  - {target: {name: kube-vip}, patch: '[{op: add, path: /spec/containers/0/args/-, value: --log=-4}]'}`)

	equal(t, b.Matched, []bool{false, true, true})
	equal(t, b.provider().Spec.Containers[0].Args[3], "--v=4")
}

func TestPatchesMayNotUndoTheProvider(t *testing.T) {
	const pod = "/spec/template/spec"
	for patch, want := range map[string]string{
		"[{op: remove, path: " + pod + "/hostNetwork}]":                                "off the host's network",
		"[{op: add, path: " + pod + "/dnsPolicy, value: ClusterFirstWithHostNet}]":     "dnsPolicy",
		"{spec: {template: {spec: {tolerations: [{key: other, operator: Exists}]}}}}":  "toleration of " + taint,
		"[{op: add, path: " + pod + "/containers/0/args/-, value: --cloud-config=/x}]": "--cloud-config",
		"[{op: remove, path: " + pod + "/volumes}]":                                    "volume config",
		"[{op: add, path: " + pod + "/hostNetwrk, value: true}]":                       "spec.template.spec.hostNetwrk: is not a known field",
		"{$patch: delete}": "removes or renames DaemonSet kube-system/vsphere-cloud-controller-manager",
	} {
		_, err := addons.Build(planOf(t, load(t, fmt.Sprintf("patches: [{target: {kind: DaemonSet}, patch: %q}]", patch))))
		wantWrongInput(t, err, want)
	}
}

func TestPatchesMayOnlyAddHarmlessKeysToTheProviderConfig(t *testing.T) {
	original := build(t, "").providerConfig()
	patched := func(old, replacement string) error {
		patch, err := yaml.Marshal(map[string]any{"data": map[string]string{"vsphere.conf": strings.Replace(original, old, replacement, 1)}})
		must(t, err)
		_, err = addons.Build(planOf(t, load(t, fmt.Sprintf("patches: [{target: {kind: ConfigMap}, patch: %q}]", patch))))
		return err
	}

	must(t, patched("global:\n", "global:\n  soapRoundtripCount: 5\n"))
	wantWrongInput(t, patched("global:\n", "global:\n  password: x\n"), "in vsphere.conf")
	wantWrongInput(t, patched("internalNetworkSubnetCidr", "internal-network-subnet-cidr"), "in vsphere.conf")
}
