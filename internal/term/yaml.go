package term

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// YAMLNode turns JSON into a node for YAML, and keeps the order of its keys.
func YAMLNode(data []byte) (*yaml.Node, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return nextNode(decoder)
}

// YAML writes a node from YAMLNode as text that cannot act on a terminal and that reads back unchanged.
func YAML(root *yaml.Node) ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(root); err != nil {
		return nil, err
	}
	// Text that needs cleaning is in double quotes, where YAML reads the escapes back.
	return []byte(Clean(text.String())), nil
}

func nextNode(decoder *json.Decoder) (*yaml.Node, error) {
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
			child, err := nextNode(decoder)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = decoder.Token()
	}
	return node, err
}
