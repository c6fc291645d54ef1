//go:build realbin

package testbin

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

func TestAPIServerAuthorizesByRBAC(t *testing.T) {
	config, err := clientcmd.BuildConfigFromFlags("", APIServer(t))
	must(t, err)
	listSecrets := func() error {
		_, err := kubernetes.NewForConfigOrDie(config).CoreV1().Secrets("kube-system").List(t.Context(), metav1.ListOptions{})
		return err
	}

	if err := listSecrets(); err != nil {
		t.Errorf("as the administrator: %v", err)
	}
	config.Impersonate.UserName = "nobody"
	if err := listSecrets(); !apierrors.IsForbidden(err) {
		t.Errorf("as a user with no role: got %v, want 403", err)
	}
}
