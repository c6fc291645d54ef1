package importer

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
)

// document is a copy of a YAML document that may be edited: it has no alias, merge or repeated key.
type document struct{ input.Document }

func (m *Import) editableCopy(original input.Document) document {
	return document{input.Document{File: original.File, Root: m.expand(original.File, original.Root, "")}}
}

func (m *Import) expand(file string, node *yaml.Node, path string) *yaml.Node {
	for node.Alias != nil {
		node = node.Alias
	}
	copied := *node
	copied.Content, copied.Anchor = nil, ""
	if node.Kind == yaml.SequenceNode {
		for _, item := range node.Content {
			copied.Content = append(copied.Content, m.expand(file, item, path))
		}
	}
	places := map[string]int{}
	for key, value := range input.Entries(node) {
		field := strings.TrimPrefix(path+"."+key.Value, ".")
		value = m.expand(file, value, field)
		if i, repeated := places[key.Value]; repeated {
			m.notInEffect(field, place{file, copied.Content[i].Line},
				fmt.Sprintf("line %d sets it again", key.Line), "check that the later value is the one you want")
			copied.Content[i], copied.Content[i+1] = key, value
			continue
		}
		places[key.Value], copied.Content = len(copied.Content), append(copied.Content, key, value)
	}
	return &copied
}

func countKeys(node *yaml.Node) (count int) {
	if node.Alias != nil {
		return countKeys(node.Alias)
	}
	if node.Kind == yaml.MappingNode {
		count = len(node.Content) / 2
	}
	for _, child := range node.Content {
		count += countKeys(child)
	}
	return count
}

func (d document) place(field string) place { return place{d.File, d.Line(field)} }

// locate returns the mapping that holds a field, and the place of its key there.
func (d document) locate(field string) (mapping *yaml.Node, index int) {
	node := d.Root
	for key := range strings.SplitSeq(field, ".") {
		mapping, index = node, -1
		for i := 0; mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
			if mapping.Content[i].Value == key {
				index, node = i, mapping.Content[i+1]
			}
		}
		if index < 0 {
			return nil, 0
		}
	}
	return mapping, index
}

// node returns a field's value, or nil.
func (d document) node(field string) *yaml.Node {
	if mapping, i := d.locate(field); mapping != nil {
		return mapping.Content[i+1]
	}
	return nil
}

// cut removes a field. It returns its value, which is nil if there was none, and where it stood.
func (d document) cut(field string) (*yaml.Node, place) {
	mapping, i := d.locate(field)
	if mapping == nil {
		return nil, place{}
	}
	key, value := mapping.Content[i], mapping.Content[i+1]
	mapping.Content = slices.Delete(mapping.Content, i, i+2)
	if value.ShortTag() == "!!null" {
		return nil, place{}
	}
	return value, place{d.File, key.Line}
}

// listArguments turns flags written as a mapping, as before v1beta4, into a list of names and values.
// It reports a shape that does not fit the document's version.
func (m *Import) listArguments(d document, field string) {
	node, format := d.node(field), strings.TrimPrefix(d.Get("apiVersion"), "kubeadm.k8s.io/")
	if wantsList := format >= "v1beta4"; node != nil && len(node.Content) > 0 && wantsList != (node.Kind == yaml.SequenceNode) {
		shape := "a map"
		if wantsList {
			shape = "a list of name and value"
		}
		m.notInEffect(field, d.place(field), "kubeadm cannot read it, since "+format+" takes "+shape,
			"check these flags: they are imported all the same, in the right shape")
	}
	if node == nil || node.Kind != yaml.MappingNode {
		return
	}
	text := func(value string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value} }
	list := yaml.Node{Kind: yaml.SequenceNode, Line: node.Line}
	for name, value := range input.Entries(node) {
		list.Content = append(list.Content,
			&yaml.Node{Kind: yaml.MappingNode, Line: name.Line, Content: []*yaml.Node{text("name"), name, text("value"), value}})
	}
	*node = list
}

// decode returns the fields of a document that T knows, and reports the others.
func decode[T any](m *Import, d document, reader string) fields {
	data, problems := input.JSONFor[T](d.Document)
	for _, problem := range problems {
		if from := (place{d.File, problem.Line}); problem.Message == input.UnknownKey {
			m.notInEffect(problem.Field, from, reader+" does not know that key there", problem.Fix)
		} else if item := strings.LastIndexByte(problem.Field, '['); strings.HasSuffix(problem.Field, "]") && item > 0 {
			m.notImported(problem.Field[:item], from, "its item on that line is empty or does not fit, which costs the whole list", problem.Fix)
		} else {
			// The problem's own message may quote the value.
			m.notImported(problem.Field, from, "its value does not fit the field", problem.Fix)
		}
	}
	decoded := flatten(data)
	delete(decoded, "apiVersion")
	delete(decoded, "kind")
	for _, name := range decoded.names() {
		// Flags and variables are checked one by one.
		if redact.IsSecretField(name, string(decoded[name])) && !strings.HasSuffix(name, "Args") && !strings.HasSuffix(name, "Envs") {
			m.secretLeftOut(name, d.place(name))
			delete(decoded, name)
		}
	}
	return decoded
}
