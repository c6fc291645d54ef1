package cli

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// apiServerOf is a stand-in for the API server of a cluster with those kubeadm settings and no Nodes. Any write fails the test.
func apiServerOf(t *testing.T, settings string) (kubeconfig string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.Method != http.MethodGet:
			t.Errorf("the other cluster got %s %s", r.Method, r.URL.Path)
		case r.URL.Path == "/api/v1/nodes":
			_, _ = io.WriteString(w, `{"apiVersion": "v1", "kind": "NodeList"}`)
		case strings.HasSuffix(r.URL.Path, "/kubeadm-config"):
			_ = json.NewEncoder(w).Encode(corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "kubeadm-config"},
				Data:       map[string]string{"ClusterConfiguration": settings},
			})
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	text := "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: '" + server.URL + "'}}]}"
	if err := os.WriteFile(kubeconfig, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return kubeconfig
}

func TestChangingCommandsRefuseAnotherCluster(t *testing.T) {
	atSite(t, twoRacks(), "dynamicKubeletConfig: true\n")
	for settings, says := range map[string]string{
		"clusterName: staging":              "serves the cluster staging",
		"controlPlaneEndpoint: 192.0.2.200": "whose endpoint is 192.0.2.200",
		"clusterName: kubernetes":           "shows no sign of being the cluster at 192.0.2.100:6443",
	} {
		kubeconfig := apiServerOf(t, settings)
		for _, command := range []string{"kubelet rollout", "recover w-1", "recover --undo w-1", "recover --watch", "remove w-1", "token", "apply"} {
			t.Run(command+" with "+settings, func(t *testing.T) {
				run(t, append(strings.Fields(command), "--yes", "--kubeconfig", kubeconfig)...).expect(t, 1, "wrong-cluster", says)
			})
		}
	}
}
