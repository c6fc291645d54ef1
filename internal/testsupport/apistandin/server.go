// Package apistandin is a stand-in for an API server, for tests that run without real binaries. It keeps objects in memory
// and serves them as JSON over TLS on loopback, with resource versions, field ownership, selectors, patches and dry runs.
//
// It does not authenticate, authorize, validate, default or admit: every access review is allowed, and no field is immutable.
// It has no watch, paging, logs, exec, finalizers, disruption budgets or controllers, so what is deleted or evicted is gone
// at once, and nothing goes with it. It stores a CustomResourceDefinition but does not serve its kind.
// A test that depends on any of that needs testbin.APIServer.
package apistandin

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Server is a running stand-in.
type Server struct {
	URL string
	// Kubeconfig is the path of a file that holds Config.
	Kubeconfig string
	Config     *rest.Config

	mutex     sync.Mutex
	store     store
	version   string
	writes    []string
	intercept func(*http.Request) error
}

// Start serves the objects, status included, until the test ends. Each text is YAML with one or more documents.
// The built-in namespaces exist, as do those of the objects. The version is v1.34.3.
func Start(t testing.TB, objects ...string) *Server {
	t.Helper()
	s := &Server{version: "v1.34.3", store: store{objects: map[key]*unstructured.Unstructured{}}}
	for _, name := range []string{"default", "kube-system", "kube-public", "kube-node-lease"} {
		s.store.addNamespace(name)
	}
	s.Put(t, objects...)

	listener := httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	listener.EnableHTTP2 = true
	listener.StartTLS()
	t.Cleanup(listener.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: listener.Certificate().Raw})
	const name = "stand-in"
	s.URL, s.Kubeconfig = listener.URL, filepath.Join(t.TempDir(), "admin.conf")
	s.Config = &rest.Config{Host: s.URL, BearerToken: name, TLSClientConfig: rest.TLSClientConfig{CAData: authority}}
	err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: s.URL, CertificateAuthorityData: authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: name}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, s.Kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Put creates or replaces objects, as Start does. It does not count among Writes.
func (s *Server) Put(t testing.TB, objects ...string) {
	t.Helper()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(strings.Join(objects, "\n---\n")))
	for {
		var document json.RawMessage
		err := documents.Decode(&document)
		if errors.Is(err, io.EOF) {
			return
		}
		if err == nil && len(document) > 0 && string(document) != "null" {
			err = s.store.seed(document)
		}
		if err != nil {
			t.Fatalf("stand-in API server: %v in %s", err, document)
		}
	}
}

// Writes lists the writes that have succeeded, less dry runs and reviews, such as "PATCH /api/v1/nodes/w-1".
func (s *Server) Writes() []string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Clone(s.writes)
}

// SetVersion sets what /version reports, such as "v1.35.0".
func (s *Server) SetVersion(gitVersion string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.version = gitVersion
}

// Intercept shows each later request to a function first, which may itself use the server.
// Its error, such as apierrors.NewForbidden, becomes the answer.
func (s *Server) Intercept(intercept func(*http.Request) error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.intercept = intercept
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json") // every client accepts it, also one that prefers protobuf
	answer, err := s.answer(r)
	if err != nil {
		failure, ok := errors.AsType[*apierrors.StatusError](err)
		if !ok {
			failure = apierrors.NewBadRequest(err.Error())
		}
		status := failure.Status()
		status.TypeMeta = success.TypeMeta
		w.WriteHeader(int(status.Code))
		answer = status
	}
	_ = json.NewEncoder(w).Encode(answer) // the client may have gone
}

var success = metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusSuccess}

func (s *Server) answer(r *http.Request) (any, error) {
	s.mutex.Lock()
	intercept := s.intercept
	s.mutex.Unlock()
	if intercept != nil {
		if err := intercept(r); err != nil {
			return nil, err
		}
	}

	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch r.URL.Path {
	case "/readyz", "/livez", "/healthz":
		return "ok", nil
	case "/version":
		return version.Info{GitVersion: s.version}, nil
	}
	if document := discovery(r.URL.Path); document != nil {
		return document, nil
	}
	call, err := parse(r)
	if err != nil {
		return nil, err
	}
	answer, err := s.store.handle(call)
	if err == nil && r.Method != http.MethodGet && !call.dryRun && call.kind != accessReviews {
		s.writes = append(s.writes, r.Method+" "+r.URL.Path)
	}
	return answer, err
}
