package controlplane

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
)

// Keep is the fix for an edit that would be lost: the lines of cluster.yaml that hold it, under those keys.
func Keep[T any](value T, keys ...string) string {
	return "to keep it, add to cluster.yaml:\n" + redact.Logins(strings.TrimRight(yamlOf(nest(value, keys...)), "\n"))
}

// KeepArg is Keep for a flag.
func KeepArg(component Component, arg Arg) string {
	arg.Value = Shown(arg.Name, arg.Value)
	return Keep(nest([]Arg{arg}, append(component.Field(), "extraArgs")...), "clusterConfiguration")
}

// KeepInCoreDNS appends tolerations one by one, since a merge would replace the whole list.
func KeepInCoreDNS(edits PodPatch, names []string) string {
	type operation struct {
		Op    string            `json:"op"`
		Path  string            `json:"path"`
		Value corev1.Toleration `json:"value"`
	}
	var patches []bootstrap.Patch
	var operations []operation
	for _, toleration := range edits.Tolerations {
		operations = append(operations, operation{"add", "/spec/template/spec/tolerations/-", toleration})
	}
	if len(operations) > 0 {
		target := &bootstrap.PatchTarget{Kind: "Deployment", Name: "coredns"}
		patches = append(patches, bootstrap.Patch{Target: target, Patch: yamlOf(nest(operations))})
	}
	if !slices.Equal(names, []string{"tolerations"}) {
		edits.Tolerations = nil
		patches = append(patches, mergePatch("apps/v1", "Deployment", "coredns", nest(edits, "template", "spec")))
	}
	return Keep(patches, "patches")
}

// KeepInStaticPod is Keep for what only a patch can hold.
func KeepInStaticPod(name string, edits PodPatch) string {
	return Keep([]bootstrap.Patch{mergePatch("v1", "Pod", name, nest(edits))}, "patches")
}

func mergePatch(apiVersion, kind, name string, spec json.RawMessage) bootstrap.Patch {
	object := struct {
		metav1.TypeMeta
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     json.RawMessage   `json:"spec"`
	}{metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}, metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceSystem}, spec}
	return bootstrap.Patch{Patch: yamlOf(nest(object))}
}

// nest returns the JSON of a value within objects that have those keys, the outermost first.
func nest[T any](value T, keys ...string) json.RawMessage {
	data, _ := json.Marshal(value) // API types always encode
	for _, key := range slices.Backward(keys) {
		data, _ = json.Marshal(map[string]json.RawMessage{key: data})
	}
	return data
}

func yamlOf(data json.RawMessage) string {
	tree, _ := toyaml.Tree(data) // it comes from nest
	text, _ := toyaml.Display(tree)
	return string(text)
}
