package apistandin

import (
	"encoding/json"
	"net/http"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/managedfields/managedfieldstest"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
)

func (r *request) isApply() bool { return r.contentType == string(types.ApplyPatchType) }

// outcome returns what a create, update or patch makes of an object, which is nil if it is new.
func (r *request) outcome(live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	before := r.empty()
	if live != nil {
		before = live.DeepCopy()
	}
	merged, err := r.merge(before)
	if err != nil {
		return nil, err
	}
	object, err := decode(r.kind, merged)
	if err != nil {
		return nil, err
	}
	object.SetNamespace(r.namespace)
	object.SetName(r.name)

	// The status changes only through its subresource, and nothing else does.
	if r.subresource == "status" {
		version := object.GetResourceVersion()
		object = withStatus(before, object)
		object.SetResourceVersion(version)
	} else if live != nil {
		object = withStatus(object, live)
	}
	if r.isApply() {
		return object, nil
	}
	_, err = r.kind.fieldManager().Update(before, object, r.manager) // it sets the object's managedFields
	return object, err
}

func withStatus(object, from *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	delete(object.Object, "status")
	if status, ok := from.Object["status"]; ok {
		object.Object["status"] = status
	}
	return object
}

// merge returns the JSON of the object that the request asks for.
func (r *request) merge(live *unstructured.Unstructured) ([]byte, error) {
	if r.method != http.MethodPatch {
		return r.body, nil
	}
	before, err := live.MarshalJSON()
	if err != nil {
		return nil, err
	}
	switch types.PatchType(r.contentType) {
	case types.MergePatchType:
		return jsonpatch.MergePatch(before, r.body)
	case types.StrategicMergePatchType:
		typed, err := scheme.Scheme.New(r.kind.GroupVersionKind)
		if err != nil {
			return nil, err
		}
		return strategicpatch.StrategicMergePatch(before, r.body, typed)
	case types.JSONPatchType:
		patch, err := jsonpatch.DecodePatch(r.body)
		if err != nil {
			return nil, err
		}
		return patch.Apply(before)
	}
	wanted := &unstructured.Unstructured{}
	if err := wanted.UnmarshalJSON(r.body); err != nil {
		return nil, err
	}
	applied, err := r.kind.fieldManager().Apply(live.DeepCopy(), wanted, r.manager, r.force)
	if err != nil {
		return nil, err
	}
	return json.Marshal(applied)
}

func (k kind) fieldManager() *managedfields.FieldManager {
	converter := managedfields.NewDeducedTypeConverter()
	if scheme.Scheme.Recognizes(k.GroupVersionKind) {
		converter = applyconfigurations.NewTypeConverter(scheme.Scheme)
	}
	return managedfieldstest.NewFakeFieldManager(converter, k.GroupVersionKind)
}

// decode takes an object through its Go type, if it has one, so that equal objects are spelt alike.
func decode(k kind, data []byte) (*unstructured.Unstructured, error) {
	typed, err := scheme.Scheme.New(k.GroupVersionKind)
	if err != nil {
		typed = &unstructured.Unstructured{}
	}
	if err := json.Unmarshal(data, typed); err != nil {
		return nil, err
	}
	typed.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	return &unstructured.Unstructured{Object: content}, err
}
