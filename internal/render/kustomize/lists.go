package kustomize

import (
	"fmt"
	"slices"

	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// mergeNamedLists extends the patch's lists of arguments by the document's entries
// of other names. kustomize can only replace such a list or, given a schema, keep
// one entry for each name; but a flag may be repeated, and its order may count.
func mergeNamedLists(patch, document *yaml.RNode) error {
	if patch.YNode().Kind != yaml.MappingNode {
		return nil
	}
	return patch.VisitFields(func(field *yaml.MapNode) error {
		key, present := field.Key.YNode().Value, yaml.NewMapRNode(nil)
		if found := document.Field(key); found != nil {
			present = found.Value
		}
		switch given := field.Value.YNode(); {
		case !mergesByName(key):
			return mergeNamedLists(field.Value, present)
		case given.Kind == yaml.SequenceNode:
			given.Content = mergeByName(present.YNode(), given.Content)
		case given.Kind == yaml.MappingNode && present.YNode().Kind == yaml.SequenceNode && key != "extraVolumes":
			return fmt.Errorf(`%s is a map, and must be a list such as [{name: KEY, value: "VALUE"}]`, key)
		}
		return nil
	})
}

func mergesByName(key string) bool {
	return key == "extraArgs" || key == "kubeletExtraArgs" || key == "extraEnvs" || key == "extraVolumes"
}

func mergeByName(present *yaml.Node, given []*yaml.Node) []*yaml.Node {
	var merged []*yaml.Node
	if present.Kind == yaml.SequenceNode {
		for _, entry := range present.Content {
			sameName := func(other *yaml.Node) bool { return text(other, "name") == text(entry, "name") }
			if !slices.ContainsFunc(given, sameName) {
				merged = append(merged, yaml.CopyYNode(entry))
			}
		}
	}
	return append(merged, lists.Filter(given, func(entry *yaml.Node) bool { return text(entry, "$patch") != "delete" })...)
}

func text(mapping *yaml.Node, key string) string {
	if field := yaml.NewRNode(mapping).Field(key); field != nil {
		return field.Value.YNode().Value
	}
	return ""
}
