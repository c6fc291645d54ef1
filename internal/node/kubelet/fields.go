package kubelet

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
)

// The type of a kubelet's configuration file.
const (
	APIVersion = "kubelet.config.k8s.io/v1beta1"
	Kind       = "KubeletConfiguration"
)

// Fields that are treated apart.
const (
	gatesField    = "featureGates"
	headersField  = "staticPodURLHeader"
	evictionField = "evictionHard"
)

// Fields is a KubeletConfiguration by field path, such as authorization.mode.
// Each entry of a map is a field of its own, such as evictionHard.memory.available, since drop-ins merge maps.
type Fields map[string]Value

// Names lists the paths in order.
func (f Fields) Names() []string { return slices.Sorted(maps.Keys(f)) }

// NamesWith lists the paths that are in either, in order.
func (f Fields) NamesWith(other Fields) []string {
	return slices.Compact(slices.Sorted(slices.Values(append(f.Names(), other.Names()...))))
}

// Below returns the field of that name and all within it.
func (f Fields) Below(name string) Fields {
	below := maps.Clone(f)
	maps.DeleteFunc(below, func(other string, _ Value) bool { return !Within(other, name) })
	return below
}

// Within reports whether a path is that of a field, or of something in it.
func Within(name, field string) bool { return name == field || strings.HasPrefix(name, field+".") }

// fieldType is what the kubelet's own type says about a field.
type fieldType struct {
	kind reflect.Type
	// pointer tells a zero that counts from one that stands for the default.
	pointer bool
}

func (f fieldType) isGroup() bool {
	return f.kind.Kind() == reflect.Struct && !reflect.PointerTo(f.kind).Implements(reflect.TypeFor[json.Unmarshaler]())
}

// schema holds every field and group of fields, by path.
var schema = sync.OnceValue(func() map[string]fieldType {
	all := map[string]fieldType{}
	var add func(prefix string, parent reflect.Type)
	add = func(prefix string, parent reflect.Type) {
		for name, field := range input.Fields(parent) {
			f := fieldType{kind: field.Type}
			if f.kind.Kind() == reflect.Pointer {
				f = fieldType{kind: f.kind.Elem(), pointer: true}
			}
			all[prefix+name] = f
			if f.isGroup() {
				add(prefix+name+".", f.kind)
			}
		}
	}
	add("", reflect.TypeFor[kubeletv1beta1.KubeletConfiguration]())
	delete(all, "apiVersion")
	delete(all, "kind")
	return all
})

// FieldNames lists the path of every field and group of fields.
func FieldNames() []string { return slices.Sorted(maps.Keys(schema())) }

// MapOf returns the map's path for one of its entries, and any other path as it is.
func MapOf(name string) string {
	if top, _, _ := strings.Cut(name, "."); isMap(top) {
		return top
	}
	return name
}

func isMap(name string) bool {
	field, known := schema()[name]
	return known && field.kind.Kind() == reflect.Map
}

// ParseFields reads YAML or JSON as leniently as the kubelet does: of a repeated
// key the last counts, and keys that are no field are passed over and listed, also with an error.
func ParseFields(data []byte) (fields Fields, unknown []string, err error) {
	data, err = yaml.YAMLToJSON(data)
	if err != nil {
		return nil, nil, errors.New("it is not valid YAML")
	}
	fields = Fields{}
	err = fields.add("", data, &unknown)
	return fields, unknown, err
}

func (f Fields) add(parent string, data []byte, unknown *[]string) (first error) {
	var object map[string]Value
	if json.Unmarshal(data, &object) != nil {
		return fmt.Errorf("%s is not a mapping", strings.TrimSuffix("its content "+parent, " "))
	}
	if len(object) == 0 && isMap(parent) {
		f[parent] = "{}"
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		name, value := strings.TrimPrefix(parent+"."+key, "."), object[key]
		field, known := schema()[name]
		if isMap(parent) {
			field, known = fieldType{kind: schema()[parent].kind.Elem()}, true
		}
		var err error
		switch {
		case key == "<<": // written out again, it would be YAML's merge key
			err = fmt.Errorf("%s is no valid key", name)
		case name == "apiVersion" || name == "kind":
		case !known || strings.Contains(key, ".") && !isMap(parent):
			*unknown = append(*unknown, name)
		case value != Null && (field.isGroup() || isMap(name)):
			err = f.add(name, []byte(value), unknown)
		default:
			if f[name], err = canonical(value, field.kind); err != nil {
				err = fmt.Errorf("%s has a value of the wrong type", name)
			}
		}
		first = cmp.Or(first, err)
	}
	return first
}

// JSON returns the fields as a KubeletConfiguration.
func (f Fields) JSON() []byte {
	typed := Fields{"apiVersion": valueOf(APIVersion), "kind": valueOf(Kind)}
	maps.Copy(typed, f)
	return []byte(typed.object(""))
}

// YAML returns the fields as a configuration file or drop-in.
func (f Fields) YAML() []byte {
	header := "apiVersion: " + APIVersion + "\nkind: " + Kind + "\n"
	if len(f) == 0 {
		return []byte(header)
	}
	body, _ := toyaml.FromJSON([]byte(f.object(""))) // every Value is JSON
	return append([]byte(header), body...)
}

// Patch applies the fields to a configuration file as a merge patch, in which null removes. It keeps keys that are no field.
func (f Fields) Patch(file []byte) ([]byte, error) {
	merged, err := yaml.YAMLToJSON(file)
	if err == nil {
		merged, err = jsonpatch.MergePatch(merged, f.JSON())
	}
	if err != nil {
		return nil, err
	}
	return toyaml.FromJSON(merged)
}

// object nests the fields within a parent.
func (f Fields) object(parent string) Value {
	prefix := strings.TrimPrefix(parent+".", ".")
	object := map[string]Value{}
	for _, name := range f.Names() {
		rest, inside := strings.CutPrefix(name, prefix)
		if key, _, nested := strings.Cut(rest, "."); inside && nested && !isMap(parent) {
			object[key] = f.object(prefix + key)
		} else if inside {
			object[rest] = f[name]
		}
	}
	return valueOf(object)
}

// Shown returns the value of a field, or of a flag that has none, as it may be printed.
func Shown(name string, value Value) Value {
	flag, isFlag := strings.CutPrefix(name, "--")
	secretFlag := isFlag && redact.IsSecret(flag, value.Text())
	if !value.isZero() && (secretFlag || redact.IsSecretField(name, value.Text())) {
		return valueOf(redact.Mask)
	}
	return value
}
