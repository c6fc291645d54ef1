package apistandin

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

// request is a call for objects.
type request struct {
	key
	method, subresource, contentType, manager string
	dryRun, force                             bool
	labels                                    labels.Selector
	fields                                    fields.Selector
	// body is JSON, whatever the client sent.
	body []byte
}

func parse(r *http.Request) (*request, error) {
	query := r.URL.Query()
	call := &request{
		method: r.Method, contentType: r.Header.Get("Content-Type"), manager: cmp.Or(query.Get("fieldManager"), "unknown"),
		dryRun: query.Has("dryRun"), force: query.Get("force") == "true",
	}
	if !call.route(r.URL.Path) {
		return nil, apierrors.NewGenericServerResponse(http.StatusNotFound, r.Method, schema.GroupResource{}, "", "", 0, false)
	}
	if query.Has("watch") {
		return nil, apierrors.NewMethodNotSupported(call.kind.resource(), "watch")
	}
	var errLabels, errFields, errBody error
	call.labels, errLabels = labels.Parse(query.Get("labelSelector"))
	call.fields, errFields = fields.ParseSelector(query.Get("fieldSelector"))
	call.body, errBody = readJSON(r.Body, call.contentType)
	return call, errors.Join(errLabels, errFields, errBody)
}

// route reads a path of the form ROOT[/namespaces/NAMESPACE]/RESOURCE[/NAME[/SUBRESOURCE]].
func (r *request) route(path string) bool {
	for _, k := range kinds {
		rest, inGroup := strings.CutPrefix(path, k.root()+"/")
		parts, namespace := strings.Split(rest, "/"), ""
		if len(parts) > 2 && parts[0] == "namespaces" {
			namespace, parts = parts[1], parts[2:]
		}
		if inGroup && parts[0] == k.resource().Resource {
			parts = append(parts, "", "")
			r.key, r.subresource = key{k, namespace, parts[1]}, parts[2]
			return true
		}
	}
	return false
}

func readJSON(body io.Reader, contentType string) ([]byte, error) {
	data, err := io.ReadAll(body)
	if err != nil || len(data) == 0 || json.Valid(data) {
		return data, err
	}
	if contentType != runtime.ContentTypeProtobuf {
		return yaml.YAMLToJSON(data)
	}
	object, _, err := scheme.Codecs.UniversalDeserializer().Decode(data, nil, nil)
	if err != nil {
		return nil, err
	}
	return json.Marshal(object)
}
