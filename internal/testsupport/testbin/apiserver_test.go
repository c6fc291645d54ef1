//go:build realbin

package testbin

import (
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
)

func TestAPIServerAuthorizesByRBAC(t *testing.T) {
	config, err := clientcmd.BuildConfigFromFlags("", APIServer(t))
	must(t, err)
	const secrets = "/api/v1/namespaces/kube-system/secrets"

	if err := get(t.Context(), config, secrets); err != nil {
		t.Errorf("as the administrator: %v", err)
	}
	config.Impersonate.UserName = "nobody"
	if err := get(t.Context(), config, secrets); err == nil || !strings.Contains(err.Error(), "403") {
		t.Errorf("as a user with no role: got %v, want 403", err)
	}
}
