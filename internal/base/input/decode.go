package input

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// The messages by which callers tell two kinds of problem from the rest.
const (
	UnknownKey = "is not a known key"
	Required   = "is required"
)

// Schemas gives the types of raw fields, by the value of their `settings` struct tag.
type Schemas map[string]reflect.Type

// Decode fills a T from the document, strictly, and reports every problem at once.
// What has a problem is left out, so the rest of the result can still be validated.
func Decode[T any](document Document, schemas Schemas) (*T, diag.Problems) {
	data, problems := document.convert(reflect.TypeFor[T](), schemas)
	value := new(T)
	if err := json.Unmarshal(data, value); err != nil {
		problems = append(problems, diag.Problem{File: document.File, Line: document.Root.Line, Message: err.Error()})
	}
	return value, problems
}

// JSONFor checks the document strictly against T and returns it as JSON with only the fields that it sets.
func JSONFor[T any](document Document) ([]byte, diag.Problems) {
	return document.convert(reflect.TypeFor[T](), nil)
}

// JSON returns the document as JSON, whatever its fields.
func (d Document) JSON() ([]byte, error) {
	data, problems := d.convert(nil, nil)
	return data, problems.Err()
}

func (d Document) convert(target reflect.Type, schemas Schemas) ([]byte, diag.Problems) {
	c := &converter{file: d.File, schemas: schemas, fields: map[reflect.Type]map[string]reflect.StructField{}}
	if !c.value(d.Root, target, "") {
		return []byte("null"), c.problems
	}
	return c.out.Bytes(), c.problems
}

// converter writes YAML as JSON, guided by the type that will hold it. A nil type takes anything.
type converter struct {
	file     string
	schemas  Schemas
	fields   map[reflect.Type]map[string]reflect.StructField
	out      bytes.Buffer
	problems diag.Problems
}

func (c *converter) reject(node *yaml.Node, field, message, fix string) bool {
	c.problems = append(c.problems, diag.Problem{File: c.file, Line: node.Line, Field: field, Message: message, Fix: fix})
	return false
}

// value writes one value and reports whether it could.
func (c *converter) value(node *yaml.Node, target reflect.Type, field string) bool {
	node = resolve(node)
	for target != nil && target.Kind() == reflect.Pointer {
		target = target.Elem()
	}
	switch {
	case isNull(node):
		c.out.WriteString("null")
		return true
	case target == nil || target.Kind() == reflect.Interface:
		return c.untyped(node, field)
	case decodesItself(target):
		return c.custom(node, target, field)
	case target.Kind() == reflect.Struct || target.Kind() == reflect.Map:
		if node.Kind != yaml.MappingNode {
			return c.reject(node, field, "must be a mapping", "write it as {key: value}, or as indented keys")
		}
		return c.mapping(node, target, field)
	case target.Kind() == reflect.Slice && target.Elem().Kind() != reflect.Uint8:
		if node.Kind != yaml.SequenceNode {
			return c.reject(node, field, "must be a list", listFix(target.Elem()))
		}
		return c.list(node, target.Elem(), field)
	case node.Kind != yaml.ScalarNode:
		return c.reject(node, field, "must be a single value", "remove the brackets or the keys below it, or put it in quotes")
	}
	return c.scalar(node, target, field)
}

// listFix shows the form of a list of such items.
func listFix(item reflect.Type) string {
	if item.Kind() != reflect.Struct || decodesItself(item) {
		return "write it in brackets, as [one, two]"
	}
	if fields := Fields(item); fields["name"].Type != nil && fields["value"].Type != nil {
		return `write each key and its value as an entry: [{name: KEY, value: "VALUE"}]`
	}
	return "start each entry with a dash, or write it as [{key: value}]"
}

func (c *converter) untyped(node *yaml.Node, field string) bool {
	switch node.Kind {
	case yaml.MappingNode:
		return c.mapping(node, nil, field)
	case yaml.SequenceNode:
		return c.list(node, nil, field)
	}
	c.out.Write(untypedScalar(node))
	return true
}

func decodesItself(target reflect.Type) bool {
	pointer := reflect.PointerTo(target)
	return pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// custom lets a type such as a duration or an address validate its own value.
func (c *converter) custom(node *yaml.Node, target reflect.Type, field string) bool {
	start := c.out.Len()
	if !c.untyped(node, field) {
		return false
	}
	err := json.Unmarshal(c.out.Bytes()[start:], reflect.New(target).Interface())
	form, known := forms[target.String()]
	switch {
	case known && (err != nil || node.Value == ""):
		return c.reject(node, field, fmt.Sprintf("%q is not %s", node.Value, form.name), "write it like "+form.example)
	case err != nil:
		return c.reject(node, field, "has a wrong value: "+err.Error(), "correct the value")
	}
	return true
}

var forms = map[string]struct{ name, example string }{
	"netip.Addr":   {"an IP address", "192.0.2.11 or 2001:db8::11"},
	"netip.Prefix": {"a subnet", "192.0.2.0/24 or 2001:db8::/64"},
	"v1.Duration":  {"a duration", "30s, 5m or 1h30m"},
}

func (c *converter) list(node *yaml.Node, item reflect.Type, field string) bool {
	whole := true
	c.out.WriteByte('[')
	for i, child := range node.Content {
		if i > 0 {
			c.out.WriteByte(',')
		}
		childField := fmt.Sprintf("%s[%d]", field, i)
		if item != nil && isNull(resolve(child)) {
			whole = c.reject(child, childField, "is empty", "fill it in or remove it")
		} else if !c.value(child, item, childField) {
			whole = false
		}
	}
	c.out.WriteByte(']')
	return whole
}

func (c *converter) mapping(node *yaml.Node, target reflect.Type, field string) bool {
	c.out.WriteByte('{')
	empty, lines := c.out.Len(), map[string]int{}
	for _, e := range entries(node) {
		key, childField := e.key.Value, e.key.Value
		if field != "" {
			childField = field + "." + key
		}
		if line, repeated := lines[key]; repeated {
			c.reject(e.key, childField, fmt.Sprintf("is already set on line %d", line), "keep one of the two")
			continue
		}
		lines[key] = e.key.Line
		child, ok := c.childType(e.key, target, childField)
		if !ok {
			continue
		}
		start := c.out.Len()
		if start > empty {
			c.out.WriteByte(',')
		}
		c.out.Write(quote(key))
		c.out.WriteByte(':')
		if !c.value(e.value, child, childField) {
			c.out.Truncate(start)
		}
	}
	c.out.WriteByte('}')
	return true
}

func (c *converter) childType(key *yaml.Node, parent reflect.Type, field string) (reflect.Type, bool) {
	switch {
	case key.Kind != yaml.ScalarNode:
		return nil, c.reject(key, field, "has a key that is not text", "quote values that start with a brace, and fill in any {{ placeholder }}")
	case parent == nil:
		return nil, true
	case parent.Kind() == reflect.Map:
		return parent.Elem(), true
	}
	if c.fields[parent] == nil {
		c.fields[parent] = Fields(parent)
	}
	known, ok := c.fields[parent][key.Value]
	if !ok {
		return nil, c.reject(key, field, UnknownKey, Suggest(key.Value, slices.Sorted(maps.Keys(c.fields[parent]))))
	}
	if schema, raw := c.schemas[known.Tag.Get("settings")]; raw {
		return schema, true
	}
	return known.Type, true
}
