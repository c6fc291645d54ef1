package toyaml

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
)

// Tree turns JSON into a YAML tree, and keeps the order of its keys.
func Tree(data []byte) (*yaml.Node, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return nextNode(decoder)
}

// Display writes a [Tree] as text that cannot act on a terminal and that reads back unchanged.
func Display(root *yaml.Node) ([]byte, error) {
	text, err := Tagged(root)
	// Text that needs cleaning is in double quotes, where YAML reads the escapes back.
	return []byte(term.Clean(string(text))), err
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
		node.Tag = "!!str"
		// An editor may drop characters that it does not show, and YAML 1.1 reads words such as "no" as booleans.
		invisible := strings.ContainsFunc(token, func(r rune) bool { return !unicode.IsPrint(r) && r != '\n' })
		if invisible || slices.Contains([]string{"y", "n", "yes", "no", "on", "off"}, strings.ToLower(token)) {
			node.Style = yaml.DoubleQuotedStyle
		}
	case json.Delim:
		node = &yaml.Node{Kind: yaml.MappingNode}
		if token == '[' {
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
