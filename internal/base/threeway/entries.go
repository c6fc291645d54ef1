package threeway

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// entry is a key of a mapping, or the elements of a list that have one identity. A flag may repeat, so there can be several.
type entry struct {
	key   string
	value *yaml.Node
}

// identities names the field that tells the elements of a list apart, by the list's own key. Empty means the whole element.
// Any other list, except a command line, is one value.
var identities = map[string]string{
	"containers": "name", "initContainers": "name", "env": "name", "volumes": "name", "volumeMounts": "mountPath",
	"extraArgs": "name", "extraEnvs": "name", "extraVolumes": "name", "certSANs": "", "tolerations": "",
}

// IsCommandLine reports whether a list of that key holds a program's words.
func IsCommandLine(key string) bool { return key == "command" || key == "args" }

func isContainers(key string) bool { return key == "containers" || key == "initContainers" }

// hasEntries reports whether the value at a path is compared part by part. An element of a list is not, unless it is a container.
func hasEntries(path []string, node *yaml.Node) bool {
	key, parent := last(path, 1), last(path, 2)
	if _, isElement := identities[parent]; isElement || IsCommandLine(parent) {
		return isContainers(parent) && node.Kind == yaml.MappingNode
	}
	_, keyed := identities[key]
	return node.Kind == yaml.MappingNode || node.Kind == yaml.SequenceNode && (keyed || IsCommandLine(key))
}

func last(path []string, back int) string {
	if len(path) < back {
		return ""
	}
	return path[len(path)-back]
}

// entriesOf splits a value that hasEntries. The value of a list's entry is a list, except for a container.
func entriesOf(path []string, node *yaml.Node) (entries []entry) {
	if node == nil {
		return nil
	}
	if node.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(node.Content, 2) {
			entries = append(entries, entry{pair[0].Value, pair[1]})
		}
		return entries
	}
	list := last(path, 1)
	for i, element := range node.Content {
		key := identityOf(list, node.Content[:i], element)
		switch at := slices.IndexFunc(entries, func(e entry) bool { return e.key == key }); {
		case isContainers(list):
			entries = append(entries, entry{key, element})
		case at < 0:
			entries = append(entries, entry{key, &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{element}}})
		default:
			entries[at].value.Content = append(entries[at].value.Content, element)
		}
	}
	return entries
}

func identityOf(list string, earlier []*yaml.Node, element *yaml.Node) string {
	if field := identities[list]; field != "" {
		return Text(find(entriesOf(nil, mappingOrNil(element)), field))
	}
	if !IsCommandLine(list) {
		return Text(element)
	}
	isFlag := func(word string) bool { return strings.HasPrefix(word, "-") }
	if isFlag(element.Value) {
		name, _, _ := strings.Cut(element.Value, "=")
		return name
	}
	// The value of --name value goes with its name.
	if n := len(earlier); n > 0 && isFlag(earlier[n-1].Value) && !strings.Contains(earlier[n-1].Value, "=") {
		return earlier[n-1].Value
	}
	return element.Value
}

func mappingOrNil(node *yaml.Node) *yaml.Node {
	if node.Kind != yaml.MappingNode {
		return nil
	}
	return node
}

// withEntries is the reverse of entriesOf. It keeps the style and comments of the node that it copies.
func withEntries(path []string, like *yaml.Node, entries []entry) *yaml.Node {
	node := *like
	node.Content = nil
	for _, e := range entries {
		switch {
		case node.Kind == yaml.MappingNode:
			node.Content = append(node.Content, keyNode(like, e.key), e.value)
		case isContainers(last(path, 1)):
			node.Content = append(node.Content, e.value)
		default:
			node.Content = append(node.Content, e.value.Content...)
		}
	}
	return &node
}

func keyNode(mapping *yaml.Node, key string) *yaml.Node {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == key {
			return pair[0]
		}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: key}
}

func find(entries []entry, key string) *yaml.Node {
	if i := slices.IndexFunc(entries, func(e entry) bool { return e.key == key }); i >= 0 {
		return entries[i].value
	}
	return nil
}

// keysOf lists each key once, in the order in which they first come.
func keysOf(sides ...[]entry) (keys []string) {
	for _, e := range slices.Concat(sides...) {
		if !slices.Contains(keys, e.key) {
			keys = append(keys, e.key)
		}
	}
	return keys
}

// Text spells a value in one line, and in one way whatever its style and the order of its keys. It is empty for nil.
func Text(node *yaml.Node) string {
	if node == nil {
		return ""
	}
	var parts []string
	switch node.Kind {
	case yaml.MappingNode:
		fields := map[string]string{}
		for _, e := range entriesOf(nil, node) {
			fields[e.key] = Text(e.value)
		}
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			parts = append(parts, key+": "+fields[key])
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case yaml.SequenceNode:
		for _, element := range node.Content {
			parts = append(parts, Text(element))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	}
	return node.Value
}

func same(a, b *yaml.Node) bool { return (a == nil) == (b == nil) && Text(a) == Text(b) }
