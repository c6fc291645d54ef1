package bootstrap

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
)

// validateSettings checks the settings of kubeadm, the kubelet and kube-proxy. The decoder has checked their field names.
func (v *validator) validateSettings() {
	v.rejectReserved("clusterConfiguration", v.ClusterConfiguration, map[string]string{
		"clusterName":              "set name",
		"kubernetesVersion":        "set the top-level kubernetesVersion",
		"controlPlaneEndpoint":     "set controlPlane.endpoint",
		"networking.podSubnet":     "set network.podSubnets",
		"networking.serviceSubnet": "set network.serviceSubnets",
	})
	v.rejectReserved("kubeProxy", v.KubeProxy, map[string]string{"hostnameOverride": "remove it; each node has its own name"})
	perNode := map[string]string{"providerID": "remove it; each node gets its own VM's", "registerWithTaints": "set the pool's taints"}
	v.rejectReserved("kubelet", v.Kubelet, perNode)
	for i, pool := range v.Pools {
		v.rejectReserved(fmt.Sprintf("pools[%d].kubelet", i), pool.Kubelet, perNode)
	}

	minor := v.Minor()
	if minor < release.Oldest || minor > release.Newest {
		minor = release.Newest // the version is reported; the values can still be checked
	}
	v.rejectAll("clusterConfiguration", release.CheckKubeadm(minor, "ClusterConfiguration", v.ClusterConfiguration))
	v.rejectAll("kubeProxy", release.CheckKubeProxy(minor, v.KubeProxy))
	// The cluster's settings must stand alone, since a plain `kubeadm join` gets no others.
	clusterWide := release.CheckKubelet(minor, v.Kubelet)
	v.rejectAll("kubelet", clusterWide)
	for i, pool := range v.Pools {
		if minor < fullDropInsSince {
			v.rejectIgnoredDropInFields(fmt.Sprintf("pools[%d].kubelet", i), pool.Kubelet)
		}
		merged := release.CheckKubelet(minor, v.Kubelet.mergedWith(pool.Kubelet))
		v.rejectAll(fmt.Sprintf("pools[%d].kubelet", i), slices.DeleteFunc(merged, func(problem diag.Problem) bool {
			return slices.Contains(clusterWide, problem) && !pool.Kubelet.has(problem.Field)
		}))
	}
}

// fullDropInsSince is the first minor release whose kubelet honours every field of a drop-in.
const fullDropInsSince = 32

func (v *validator) rejectIgnoredDropInFields(field string, settings Settings) {
	const ignored = "would have no effect: before 1.32 the kubelet ignores %s in a drop-in, which is what a pool's settings become"
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(settings, &fields) // what is no object has no fields
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		switch field := field + "." + key; {
		case key == "resolvConf":
			v.reject(field, fmt.Sprintf(ignored, key),
				"set it in the cluster's kubelet, or patch the flag resolv-conf into the pool's JoinConfiguration")
		case string(fields[key]) == "null":
			v.reject(field, fmt.Sprintf(ignored, "an empty value"), "write the value that the pool should have")
		default:
			v.rejectIgnoredDropInFields(field, Settings(fields[key]))
		}
	}
}

func (v *validator) rejectAll(field string, problems []diag.Problem) {
	for _, problem := range problems {
		v.reject(field+"."+problem.Field, problem.Message, problem.Fix)
	}
}

// rejectReserved rejects the fields that another part of cluster.yaml decides. reserved holds the fix for each.
func (v *validator) rejectReserved(field string, settings Settings, reserved map[string]string) {
	for _, key := range []string{"apiVersion", "kind"} {
		if settings.has(key) {
			v.reject(field+"."+key, "is not a setting", "remove it; the rendered document gets its own")
		}
	}
	for _, path := range slices.Sorted(maps.Keys(reserved)) {
		if settings.has(path) {
			v.reject(field+"."+path, "cannot be set here", reserved[path])
		}
	}
}

// has reports whether a field path is set. A key may itself hold dots.
func (s Settings) has(path string) bool {
	var fields map[string]Settings
	_ = json.Unmarshal(s, &fields) // what is no object has no fields
	if _, found := fields[path]; found {
		return true
	}
	head, rest, nested := strings.Cut(path, ".")
	return nested && fields[head].has(rest)
}

// mergedWith merges top over s, as the kubelet merges a drop-in.
func (s Settings) mergedWith(top Settings) Settings {
	if len(s) == 0 || len(top) == 0 {
		return slices.Concat(s, top)
	}
	merged, _ := jsonpatch.MergePatch(s, top) // both are objects
	return merged
}
