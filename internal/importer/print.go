package importer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
)

// YAML returns cluster.yaml, with a comment above each value that is still needed.
func (r Result) YAML() ([]byte, error) {
	data, err := json.Marshal(r.Cluster)
	if err != nil {
		return nil, err
	}
	root, err := toNode(json.NewDecoder(bytes.NewReader(data)))
	if err != nil {
		return nil, err
	}
	keys := map[string]*yaml.Node{"": root.Content[0]}
	listKeys(root, "", keys)
	for _, finding := range r.Findings {
		if finding.Check == checks.ValueNeeded.ID {
			mark(keys, finding)
		}
	}

	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(root); err != nil {
		return nil, err
	}
	// Text that needs cleaning is in double quotes, where YAML reads the escapes back.
	return []byte(term.Clean(text.String())), nil
}

// toNode reads one JSON value and keeps the order of its keys.
func toNode(decoder *json.Decoder) (*yaml.Node, error) {
	decoder.UseNumber()
	token, err := decoder.Token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token)}
	switch token := token.(type) {
	case nil:
		node.Value = "null"
	case string:
		// An editor may drop what it does not show, and older readers take the words for booleans.
		unseen := strings.ContainsFunc(token, func(r rune) bool { return !unicode.IsPrint(r) && r != '\n' })
		if node.Tag = "!!str"; unseen || slices.Contains([]string{"y", "n", "yes", "no", "on", "off"}, strings.ToLower(token)) {
			node.Style = yaml.DoubleQuotedStyle
		}
	case json.Delim:
		if node = (&yaml.Node{Kind: yaml.MappingNode}); token == '[' {
			node.Kind = yaml.SequenceNode
		}
		for decoder.More() {
			child, err := toNode(decoder)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = decoder.Token()
	}
	return node, err
}

func listKeys(node *yaml.Node, field string, keys map[string]*yaml.Node) {
	for i, child := range node.Content {
		if node.Kind == yaml.SequenceNode {
			listKeys(child, fmt.Sprintf("%s[%d]", field, i), keys)
		} else if i%2 == 0 {
			inner := strings.TrimPrefix(field+"."+child.Value, ".")
			keys[inner] = child
			listKeys(node.Content[i+1], inner, keys)
		}
	}
}

// mark puts a comment above the key that is needed. One that the file lacks is named above its nearest ancestor.
func mark(keys map[string]*yaml.Node, need bootstrap.Finding) {
	field, message := need.Subject, need.Message
	for keys[field] == nil {
		field, message = field[:max(0, strings.LastIndexAny(field, ".["))], need.Subject+" "+need.Message
	}
	key := keys[field]
	key.HeadComment = strings.TrimPrefix(key.HeadComment+"\n"+term.Line("NEEDED: "+message+"; "+need.Fix), "\n")
}
