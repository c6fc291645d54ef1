// Package toyaml writes YAML as sigs.k8s.io/yaml does, for any text.
//
// That package parses its JSON as YAML on the way, which fails on some control characters and
// on long keys, and turns U+0085 into a space.
package toyaml

import (
	"bytes"
	"encoding/json"

	"go.yaml.in/yaml/v2"
)

// Marshal encodes a value by its JSON tags.
func Marshal[T any](value T) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return FromJSON(data)
}

// FromJSON converts a JSON value. It fails only if that is invalid.
func FromJSON(data []byte) ([]byte, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, err
	}
	return yaml.Marshal(value)
}
