package upgrade

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
)

// patched applies the patch files of a target as kubeadm does. One that does not apply keeps nothing, and is passed over.
func patched[T any](object *T, target string, files map[string]string) *T {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !strings.HasPrefix(name, target) {
			continue
		}
		var result T
		if data, err := applyPatch(object, name, files[name]); err == nil && json.Unmarshal(data, &result) == nil && strings.Contains(string(data), `"containers":[{`) {
			object = &result
		}
	}
	return object
}

func applyPatch[T any](object *T, name, text string) ([]byte, error) {
	data, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	patch, err := yaml.YAMLToJSON([]byte(text))
	switch {
	case err != nil:
		return nil, err
	case strings.Contains(name, "+merge."):
		return jsonpatch.MergePatch(data, patch)
	case !strings.Contains(name, "+json."):
		return strategicpatch.StrategicMergePatch(data, patch, object)
	}
	operations, err := jsonpatch.DecodePatch(patch)
	if err != nil {
		return nil, err
	}
	return operations.Apply(data)
}

// argLines is the part of cluster.yaml that gives a component a flag.
func argLines(component controlplane.Component, arg controlplane.Arg) string {
	arg.Value = shown(arg.Name, arg.Value)
	lines := "extraArgs:\n" + indent(yamlOf([]controlplane.Arg{arg}), 2)
	for _, key := range slices.Backward(append([]string{"clusterConfiguration"}, component.Field()...)) {
		lines = key + ":\n" + indent(lines, 2)
	}
	return lines
}

// corednsLines appends tolerations one by one, since a merge would replace the whole list.
func corednsLines(edits corev1.PodSpec, names []string) string {
	lines := "patches:\n"
	if len(edits.Tolerations) > 0 {
		lines += "  - target: {kind: Deployment, name: coredns}\n    patch: |\n"
	}
	for _, toleration := range edits.Tolerations {
		lines += indent("- op: add\n  path: /spec/template/spec/tolerations/-\n  value:\n"+indent(yamlOf(toleration), 4), 6)
	}
	if edits.Tolerations = nil; !slices.Equal(names, []string{"tolerations"}) {
		lines += mergePatchLines("apps/v1", "Deployment", "coredns", edits)
	}
	return lines
}

// mergePatchLines is one entry of cluster.yaml's patches.
func mergePatchLines(apiVersion, kind, name string, edits corev1.PodSpec) string {
	spec := "spec:\n" + indent(strings.NewReplacer(
		"containers: null\n", "", // a null would delete them
		"  resources: {}\n", "",
		"\n  resources:\n", "\n  resources:\n    $patch: replace\n", // a merge would bring back a limit that was removed
	).Replace(yamlOf(edits)), 2)
	if kind == "Deployment" {
		spec = "spec:\n  template:\n" + indent(spec, 4)
	}
	return "  - patch: |\n" + indent(fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: kube-system}\n%s", apiVersion, kind, name, spec), 6)
}

func yamlOf[T any](value T) string {
	text, _ := toyaml.Marshal(value) // API types always encode
	return string(text)
}
