package rollout

import (
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

func TestARevisionsNameFollowsItsContentAlone(t *testing.T) {
	first := target(t, clusterFile("maxPods: 150, syncFrequency: 90s", "eventBurst: 7"), Options{}).revisions
	respelt := target(t, clusterFile("syncFrequency: 1m30s, maxPods: 150", "eventBurst: 7"), Options{}).revisions
	other := target(t, clusterFile("maxPods: 150, syncFrequency: 90s", "eventBurst: 8"), Options{}).revisions
	expect(t, "the same settings in other words", respelt["w"].Name(), first["w"].Name())
	expect(t, "a pool whose settings stay", other["cp"].Name(), first["cp"].Name())
	expect(t, "a changed pool keeps its name", other["w"].Name() == first["w"].Name(), false)
}

func TestARevisionCarriesAnEmptyMap(t *testing.T) {
	const empty = "evictionHard: {}"
	for _, c := range [][2]string{{empty, ""}, {"", empty}, {"evictionHard: {pid.available: 5%}", empty}} {
		stored := target(t, clusterFile(c[0], c[1]), Options{}).revisions["w"].configMap()
		revision, err := readRevision(stored)
		must(t, err)
		expect(t, "thresholds after "+c[0]+" and "+c[1], len(revision.settings().Below("evictionHard")), 0)
	}
}

// signed returns a revision's ConfigMap with one key replaced, under the name that fits.
func signed(key, value string) *corev1.ConfigMap {
	configMap := Revision{Pool: "w"}.configMap()
	configMap.Data[key] = value
	configMap.Name = nameOf(configMap.Data)
	return configMap
}

func TestARevisionIsCheckedBeforeItIsUsed(t *testing.T) {
	edited := signed("pool.yaml", "maxPods: 5")
	edited.Data["pool.yaml"] = "maxPods: 6"
	for says, configMap := range map[string]*corev1.ConfigMap{
		"does not match the hash":       edited,
		"use the release that wrote it": signed("version", "2"),
		"it has no version":             signed("version", ""),
		"cannot be read":                signed("cluster.yaml", "maxPods: many"),
		"sets laterField":               signed("pool.yaml", "laterField: 1"),
	} {
		_, err := readRevision(configMap)
		expectError(t, err, says)
	}
}

func TestTheAgentTakesNothingThatRunsCodeOrOpensTheKubelet(t *testing.T) {
	for _, setting := range []string{
		"staticPodPath: /tmp", "staticPodURL: http://pods.example", "volumePluginDir: /tmp", "containerRuntimeEndpoint: unix:///tmp/s",
		"authentication: {anonymous: {enabled: true}}", "authentication: null", "authorization: {mode: AlwaysAllow}", "readOnlyPort: 10255",
		"featureGates: {NodeLogQuery: true}", "allowedUnsafeSysctls: ['*']", "seccompDefault: false", "tlsCertFile: /tmp/c", "providerID: other",
		"clusterDNS: [192.0.2.1]", "logging: null",
	} {
		_, err := readRevision(signed("pool.yaml", setting))
		expectError(t, err, "which the agent does not take")
	}
	for _, field := range allowlist {
		expect(t, field+" is a field", slices.Contains(kubelet.FieldNames(), field), true)
	}
}

func FuzzReadRevision(f *testing.F) {
	f.Add("maxPods: 200\nevictionHard: {memory.available: 1Gi, nodefs.available: null}")
	f.Add("logging: {verbosity: 2}\nmemorySwap: null")
	f.Add(`evictionHard: {"\N": "\x7f"}`)
	f.Add("evictionHard: {\"a\\nstaticPodPath\": /tmp}")
	f.Fuzz(func(t *testing.T, text string) {
		revision, err := readRevision(signed("pool.yaml", text))
		if err != nil {
			return
		}
		// What the kubelet would read from the drop-in is still on the allowlist.
		written, unknown, err := kubelet.ParseFields(revision.Own.YAML())
		if _, rest := split(written); err != nil || len(rest)+len(unknown) > 0 || !maps.Equal(written, revision.Own) {
			t.Fatalf("%q is written as %q: %v", text, revision.Own.YAML(), err)
		}
	})
}
