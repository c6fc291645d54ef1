package apply

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

func TestAForbiddenReadEndsTheWaitForADeletion(t *testing.T) {
	// The stand-in API server lets a ConfigMap be deleted, and not read.
	const configMap = "/api/v1/namespaces/default/configmaps/own"
	answers := map[string]string{
		"GET /api":            `{"versions": ["v1"]}`,
		"GET /apis":           `{}`,
		"GET /api/v1":         `{"groupVersion": "v1", "resources": [{"name": "configmaps", "kind": "ConfigMap", "namespaced": true}]}`,
		"DELETE " + configMap: `{}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		answer, allowed := answers[r.Method+" "+r.URL.Path]
		if !allowed {
			w.WriteHeader(http.StatusForbidden)
		}
		_, _ = fmt.Fprint(w, answer)
	}))
	defer server.Close()
	client, err := kube.ForConfig(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	err = newObjects(client, false).deleteAndWait(ctx, manifest.ID{Kind: "ConfigMap", Namespace: "default", Name: "own"}, "1")
	if !apierrors.IsForbidden(err) || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want Forbidden at once", err)
	}
}
