package controlplane

import (
	"slices"

	kjson "sigs.k8s.io/json"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
)

// parse reads a mapping as a tree, so that an edit keeps order, comments and fields that this release does not know.
func parse(name string, text []byte) (*kyaml.RNode, error) {
	document, err := input.OneDocument(name, text)
	if err != nil {
		return nil, err
	}
	tree := kyaml.NewRNode(document.Root)
	if document.Root.Kind != kyaml.MappingNode || tree.DeAnchor() != nil {
		return nil, diag.Problems{{File: name, Message: "is no Kubernetes object", Fix: "check that this is the file you meant"}}
	}
	return tree, nil
}

func encode(tree *kyaml.RNode) ([]byte, error) { return toyaml.Edited(tree.Document()) }

func decode[T any](tree *kyaml.RNode) (value T, err error) {
	text, err := encode(tree)
	if err == nil {
		err = yaml.Unmarshal(text, &value)
	}
	return value, err
}

// decodeAsKubeadm, unlike decode, takes no number for a string and no key in another case.
func decodeAsKubeadm[T any](tree *kyaml.RNode, value *T) error {
	data, err := encode(tree)
	if err == nil {
		data, err = yaml.YAMLToJSON(data)
	}
	if err != nil {
		return err
	}
	return kjson.UnmarshalCaseSensitivePreserveInts(data, value)
}

func treeOf[T any](value T) (*kyaml.RNode, error) {
	data, err := toyaml.Marshal(value)
	if err != nil {
		return nil, err
	}
	return kyaml.Parse(string(data))
}

// lookup returns the value at a path, or nil if there is none.
func lookup(tree *kyaml.RNode, path ...string) *kyaml.RNode {
	found, err := tree.Pipe(kyaml.Lookup(path...))
	if err != nil || found.IsNilOrEmpty() {
		return nil
	}
	return found
}

func text(tree *kyaml.RNode, path ...string) string { return kyaml.GetValue(lookup(tree, path...)) }

// set puts a value at a path, making the mappings on the way.
func set(tree *kyaml.RNode, value *kyaml.RNode, path ...string) error {
	for _, key := range path[:len(path)-1] {
		if lookup(tree, key) == nil {
			remove(tree, key)
			if err := tree.PipeE(kyaml.SetField(key, kyaml.NewMapRNode(nil))); err != nil {
				return err
			}
		}
		tree = tree.Field(key).Value
	}
	return tree.PipeE(kyaml.FieldSetter{Name: path[len(path)-1], Value: value, OverrideStyle: true})
}

func remove(mapping *kyaml.RNode, key string) {
	if mapping != nil {
		_, _ = mapping.Pipe(kyaml.Clear(key)) // it fails only on a non-mapping, which has no key to remove
	}
}

func dropElements(list *kyaml.RNode, key, value string) {
	if list != nil && list.YNode().Kind == kyaml.SequenceNode {
		list.YNode().Content = slices.DeleteFunc(list.YNode().Content, func(element *kyaml.Node) bool {
			return text(kyaml.NewRNode(element), key) == value
		})
	}
}
