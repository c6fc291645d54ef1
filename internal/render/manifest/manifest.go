// Package manifest reads, checks and writes YAML streams of Kubernetes objects.
package manifest

import (
	"bytes"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
)

// Object is a Kubernetes object with only the fields that its manifest sets.
type Object struct {
	unstructured.Unstructured

	// Where it was read: the document and, for an item of a List, its place in that.
	document input.Document
	prefix   string
}

// ID names an object, whatever its API version.
type ID struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// GroupKind is the object's type.
func (id ID) GroupKind() schema.GroupKind { return schema.GroupKind{Group: id.Group, Kind: id.Kind} }

func (id ID) String() string {
	if id.Namespace == "" {
		return id.Kind + " " + id.Name
	}
	return id.Kind + " " + id.Namespace + "/" + id.Name
}

// ID names the object.
func (o *Object) ID() ID {
	return ID{Group: o.GroupVersionKind().Group, Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName()}
}

// Into fills one of the API's structs from the object.
func (o *Object) Into(typed runtime.Object) error {
	return runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, typed)
}

// Parse reads the objects in YAML or JSON text, those in Lists included.
func Parse(name string, text []byte) ([]*Object, error) {
	documents, err := input.Documents(name, text)
	if err != nil {
		return nil, err
	}
	var objects []*Object
	var problems diag.Problems
	for _, document := range documents {
		data, err := document.JSON()
		if err != nil {
			return nil, err
		}
		object := &Object{document: document}
		if json.Unmarshal(data, &object.Object) != nil {
			object.Object = nil // reported below, in words that quote nothing
		}
		for _, object := range object.items() {
			if object.GetAPIVersion() == "" || object.GetKind() == "" || object.GetName() == "" {
				problems = append(problems, object.problem("", "is not a Kubernetes object", "give it an apiVersion, a kind and a metadata.name"))
			}
			objects = append(objects, object)
		}
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return objects, nil
}

// items returns what a List holds, and any other object as it is.
func (o *Object) items() []*Object {
	list, isList := o.Object["items"].([]any)
	if !isList || o.GetName() != "" {
		return []*Object{o}
	}
	var items []*Object
	for i, fields := range list {
		item := &Object{document: o.document, prefix: fmt.Sprintf("%sitems[%d].", o.prefix, i)}
		item.Object, _ = fields.(map[string]any)
		items = append(items, item.items()...)
	}
	return items
}

// Encode writes objects as a YAML stream, with sorted keys.
func Encode(objects ...*Object) ([]byte, error) {
	documents := make([][]byte, len(objects))
	for i, object := range objects {
		var err error
		if documents[i], err = toyaml.Marshal(object.Object); err != nil {
			return nil, fmt.Errorf("encode %s: %w", object.ID(), err)
		}
	}
	return bytes.Join(documents, []byte("---\n")), nil
}

// EncodeTyped is Encode for the API's structs, with their apiVersion and kind set.
func EncodeTyped[T any](typed ...T) ([]byte, error) {
	objects := make([]*Object, len(typed))
	for i := range typed {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&typed[i])
		if err != nil {
			return nil, err
		}
		objects[i] = &Object{Unstructured: unstructured.Unstructured{Object: fields}}
	}
	return Encode(objects...)
}

// Find returns the object with that ID, or nil.
func Find(objects []*Object, id ID) *Object {
	for _, object := range objects {
		if object.ID() == id {
			return object
		}
	}
	return nil
}
