package importer

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// fields holds a document's values as JSON, by dotted path. A list is one value.
type fields map[string]json.RawMessage

// flatten leaves out nulls and empty mappings, which say nothing.
func flatten(data []byte) fields {
	var object map[string]json.RawMessage
	_ = json.Unmarshal(data, &object) // what is no object has no fields
	flat := fields{}
	for key, value := range object {
		if bytes.HasPrefix(value, []byte("{")) {
			for inner, value := range flatten(value) {
				flat[key+"."+inner] = value
			}
		} else if string(value) != "null" {
			flat[key] = value
		}
	}
	return flat
}

// nested is the inverse of flatten.
func (f fields) nested() bootstrap.Settings {
	if len(f) == 0 {
		return nil
	}
	object, groups := map[string]json.RawMessage{}, map[string]fields{}
	for name, value := range f {
		head, rest, inside := strings.Cut(name, ".")
		switch {
		case !inside:
			object[name] = value
		case groups[head] == nil:
			groups[head] = fields{rest: value}
		default:
			groups[head][rest] = value
		}
	}
	for head, group := range groups {
		object[head] = json.RawMessage(group.nested())
	}
	return bootstrap.Settings(encode(object))
}

func (f fields) names() []string { return slices.Sorted(maps.Keys(f)) }

// drop removes the fields that have these values.
func (f fields) drop(usual map[string]string) {
	maps.DeleteFunc(f, func(name string, value json.RawMessage) bool { return usual[name] == string(value) })
}

// take removes a field and returns its value. The document was checked against its type.
func take[T any](f fields, name string) (value T) {
	_ = json.Unmarshal(f[name], &value)
	delete(f, name)
	return value
}

// putList sets a field unless the list is empty.
func putList[T any](f fields, name string, list []T) {
	if len(list) > 0 {
		f[name] = encode(list)
	}
}

func encode[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value) // only plain data is passed
	return data
}

// mergeFields merges a part of cluster.yaml field by field. The earlier source wins.
func (m *Import) mergeFields(part string, target, values fields, d document) {
	for _, name := range values.names() {
		kept := string(target[name])
		mergeValue(m, part+"."+name, &kept, string(values[name]), d.place(name))
		target[name] = json.RawMessage(kept)
	}
}
