package apistandin

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"
)

var errModified = errors.New("the object has been modified")

type key struct {
	kind            kind
	namespace, name string
}

// store holds the objects. One that is stored is never changed, only replaced.
type store struct {
	objects map[key]*unstructured.Unstructured
	version int
}

func (s *store) handle(r *request) (any, error) {
	live := s.objects[r.key]
	switch {
	case r.kind == accessReviews:
		review, err := decode(r.kind, r.body)
		if err != nil {
			return nil, err
		}
		return review, unstructured.SetNestedField(review.Object, true, "status", "allowed")
	case r.name == "" && r.method == http.MethodPost:
		return s.create(r)
	case r.name == "":
		return s.collection(r), nil
	case live == nil && !r.isApply():
		return nil, apierrors.NewNotFound(r.kind.resource(), r.name)
	case r.method == http.MethodDelete, r.subresource == "eviction":
		return success, s.delete(r, live)
	case r.subresource != "" && r.subresource != "status", r.method == http.MethodPost:
		return nil, apierrors.NewMethodNotSupported(r.kind.resource(), r.method+" "+r.subresource)
	case r.method == http.MethodGet:
		return live, nil
	}
	return s.write(r, live)
}

// collection lists or deletes the objects that the selectors match.
func (s *store) collection(r *request) *unstructured.UnstructuredList {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(r.kind.GroupVersion().WithKind(r.kind.Kind + "List"))
	list.SetResourceVersion(strconv.Itoa(s.version))
	byName := func(a, b key) int { return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name)) }
	for _, k := range slices.SortedFunc(maps.Keys(s.objects), byName) {
		if k.kind != r.kind || r.namespace != "" && k.namespace != r.namespace || !r.selects(s.objects[k]) {
			continue
		}
		list.Items = append(list.Items, *s.objects[k])
		if r.method == http.MethodDelete && !r.dryRun {
			delete(s.objects, k)
		}
	}
	return list
}

func (r *request) selects(object *unstructured.Unstructured) bool {
	values := fields.Set{}
	for _, required := range r.fields.Requirements() {
		values[required.Field], _, _ = unstructured.NestedString(object.Object, strings.Split(required.Field, ".")...)
	}
	return r.fields.Matches(values) && r.labels.Matches(labels.Set(object.GetLabels()))
}

func (s *store) create(r *request) (*unstructured.Unstructured, error) {
	object, err := decode(r.kind, r.body)
	if err != nil {
		return nil, err
	}
	r.name = cmp.Or(object.GetName(), object.GetGenerateName()+rand.String(5))
	if s.objects[r.key] != nil {
		return nil, apierrors.NewAlreadyExists(r.kind.resource(), r.name)
	}
	return s.write(r, nil)
}

// write stores what a request makes of an object, which is nil if it is new. A write that changes nothing gives no new version.
func (s *store) write(r *request, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if r.kind.namespaced && s.objects[key{kind: namespaces, name: r.namespace}] == nil {
		return nil, apierrors.NewNotFound(namespaces.resource(), r.namespace)
	}
	object, err := r.outcome(live)
	if err != nil {
		return nil, err
	}
	if live != nil {
		if version := object.GetResourceVersion(); version != "" && version != live.GetResourceVersion() {
			return nil, apierrors.NewConflict(r.kind.resource(), r.name, errModified)
		}
		object.SetUID(live.GetUID())
		object.SetCreationTimestamp(live.GetCreationTimestamp())
		object.SetResourceVersion(live.GetResourceVersion())
		if reflect.DeepEqual(object, live) {
			return live, nil
		}
	}
	if !r.dryRun {
		s.put(r.key, object)
	}
	return object, nil
}

func (s *store) put(k key, object *unstructured.Unstructured) {
	s.version++
	object.SetResourceVersion(strconv.Itoa(s.version))
	object.SetUID(cmp.Or(object.GetUID(), uuid.NewUUID()))
	object.SetCreationTimestamp(cmp.Or(object.GetCreationTimestamp(), metav1.Now()))
	s.objects[k] = object
}

func (s *store) delete(r *request, live *unstructured.Unstructured) error {
	var body struct {
		metav1.DeleteOptions
		Eviction *metav1.DeleteOptions `json:"deleteOptions"`
	}
	if err := json.Unmarshal(r.body, &body); err != nil && len(r.body) > 0 {
		return err
	}
	options := cmp.Or(body.Eviction, &body.DeleteOptions)
	wanted := cmp.Or(options.Preconditions, &metav1.Preconditions{})
	if wanted.UID != nil && *wanted.UID != live.GetUID() ||
		wanted.ResourceVersion != nil && *wanted.ResourceVersion != live.GetResourceVersion() {
		return apierrors.NewConflict(r.kind.resource(), r.name, errModified)
	}
	r.dryRun = r.dryRun || len(options.DryRun) > 0
	if !r.dryRun {
		delete(s.objects, r.key)
	}
	return nil
}

func (s *store) seed(document []byte) error {
	var header metav1.PartialObjectMetadata
	if err := json.Unmarshal(document, &header); err != nil {
		return err
	}
	i := slices.IndexFunc(kinds, func(k kind) bool { return k.GroupVersionKind == header.GroupVersionKind() })
	if i < 0 {
		return errors.New("a kind that is not served")
	}
	object, err := decode(kinds[i], document)
	if err != nil {
		return err
	}
	if kinds[i].namespaced {
		object.SetNamespace(cmp.Or(header.Namespace, metav1.NamespaceDefault))
		s.addNamespace(object.GetNamespace())
	}
	s.put(key{kinds[i], object.GetNamespace(), header.Name}, object)
	return nil
}

func (s *store) addNamespace(name string) {
	if k := (key{kind: namespaces, name: name}); s.objects[k] == nil {
		s.put(k, k.empty())
	}
}

func (k key) empty() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(k.kind.GroupVersionKind)
	object.SetNamespace(k.namespace)
	object.SetName(k.name)
	return object
}
