// Package toyaml is the only package that writes YAML.
//
// Bundles are compared byte for byte and a kubelet revision is named by its hash, so the
// output of each function is fixed.
package toyaml

import (
	"bytes"
	"encoding/json"

	yamlv2 "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"
)

// Marshal encodes a value by its JSON tags with sorted keys, as kubectl does. sigs.k8s.io/yaml parses its JSON
// as YAML on the way, which fails on some control characters and on long keys, and turns U+0085 into a space.
func Marshal[T any](value T) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return FromJSON(data)
}

// FromJSON is Marshal for a value that is JSON already. It fails only if that is invalid.
func FromJSON(data []byte) ([]byte, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	return yamlv2.Marshal(value) // v3 does not fold long lines as kubectl does
}

// Tagged encodes a value by its yaml tags, in the order of its fields.
func Tagged[T any](value T) ([]byte, error) {
	return encode(value, (*yaml.Encoder).DefaultSeqIndent)
}

// Edited writes a parsed document back with its order and comments. Lists are not indented, as in kubeadm's files.
func Edited(root *yaml.Node) ([]byte, error) {
	return encode(root, (*yaml.Encoder).CompactSeqIndent)
}

func encode[T any](value T, setListIndent func(*yaml.Encoder)) ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	setListIndent(encoder)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return text.Bytes(), err
}
