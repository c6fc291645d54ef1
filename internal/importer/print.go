package importer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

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
	needs := map[string]string{}
	for _, finding := range r.Findings {
		if finding.Check == checks.ValueNeeded.ID {
			needs[finding.Subject] = term.Line("NEEDED: " + finding.Message + "; " + finding.Fix)
		}
	}
	annotate(root, "", needs)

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
		// Older readers take the words for booleans.
		if node.Tag = "!!str"; term.Clean(token) != token || slices.Contains([]string{"y", "n", "yes", "no", "on", "off"}, strings.ToLower(token)) {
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

func annotate(node *yaml.Node, field string, needs map[string]string) {
	for i, child := range node.Content {
		if node.Kind == yaml.SequenceNode {
			annotate(child, fmt.Sprintf("%s[%d]", field, i), needs)
		} else if i%2 == 0 {
			inner := strings.TrimPrefix(field+"."+child.Value, ".")
			child.HeadComment = needs[inner]
			annotate(node.Content[i+1], inner, needs)
		}
	}
}
