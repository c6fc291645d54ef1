//go:build realbin

package cli

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func writeAuthority(t *testing.T) (certificateFile, keyFile string) {
	certificateFile, keyFile = filepath.Join(t.TempDir(), "ca.crt"), filepath.Join(t.TempDir(), "ca.key")
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	authority, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: "kubernetes", NotBefore: time.Now().Add(-time.Hour)}, key)
	must(t, err)
	text, err := certutil.EncodeCertificates(authority)
	must(t, err)
	must(t, os.WriteFile(certificateFile, text, 0o600))
	text, err = keyutil.MarshalPrivateKeyToPEM(key)
	must(t, err)
	must(t, os.WriteFile(keyFile, text, 0o600))
	return certificateFile, keyFile
}

func TestKubeconfigIsSignedByTheRealControllerManager(t *testing.T) {
	certificateFile, keyFile := writeAuthority(t)
	adminConf := testbin.APIServer(t, "--client-ca-file="+certificateFile)
	admin, err := kube.Connect(adminConf, "")
	must(t, err)
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "kubeadm:cluster-admins"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"},
		Subjects: []rbacv1.Subject{{Kind: "Group", Name: "kubeadm:cluster-admins"}},
	}
	bindings := admin.RbacV1().ClusterRoleBindings()
	_, err = bindings.Create(t.Context(), binding, metav1.CreateOptions{})
	must(t, err)
	inFolder(t, nil)
	must(t, os.WriteFile("cluster.yaml", fmt.Appendf(nil, `{apiVersion: kubeadm-vsphere.dev/v1alpha1, kind: Cluster, name: prod,
  kubernetesVersion: v1.34.3, vcenters: [{server: vcenter.invalid, folders: [/dc1/vm/prod]}], controlPlane: {endpoint: %q},
  pools: [{name: control-plane, role: control-plane, vms: ["cp-*"]}]}`, strings.TrimPrefix(admin.Config.Host, "https://")), 0o600))
	t.Setenv("KUBECONFIG", adminConf)
	t.Setenv("SUDO_USER", "ops")

	run(t, "kubeconfig", "--timeout", "3s").expect(t, exitUnfinished, "nothing has signed it", "kube-controller-manager")

	testbin.Start(t, testbin.Path(t, testbin.Latest, "kube-controller-manager"), "--kubeconfig="+adminConf, "--controllers=csrsigning",
		"--leader-elect=false", "--secure-port=0", "--cluster-signing-duration=12h",
		"--cluster-signing-cert-file="+certificateFile, "--cluster-signing-key-file="+keyFile)
	run(t, "kubeconfig").expect(t, exitUnfinished, "does not make an administrator")

	must(t, bindings.Delete(t.Context(), binding.Name, metav1.DeleteOptions{}))
	binding.RoleRef.Name = "cluster-admin"
	_, err = bindings.Create(t.Context(), binding, metav1.CreateOptions{})
	must(t, err)
	shortened := run(t, "kubeconfig")
	shortened.expect(t, exitFine, "kubeconfig-lifetime", "asks for 24h0m0s, but the signer has made the certificate valid for 12h0m0s")
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(shortened.stdout))
	must(t, err)
	client, err := kube.ForConfig(config)
	must(t, err)
	reviews := client.AuthenticationV1().SelfSubjectReviews()
	review, err := reviews.Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	must(t, err)
	if user := review.Status.UserInfo; !strings.HasPrefix(user.Username, "kubeadm-vsphere:ops@") ||
		!slices.Equal(user.Groups, []string{"kubeadm:cluster-admins", "system:authenticated"}) {
		t.Errorf("the API server sees %+v", user)
	}

	printed := run(t, "kubeconfig", "--ttl", "10m", "-o", "json")
	var result phases.KubeconfigResult
	must(t, json.Unmarshal([]byte(printed.stdout), &result))
	left := time.Until(result.Expires)
	if findings := printed.expectObject(t, exitFine).Findings; len(*findings) > 0 || left < 9*time.Minute || left > 10*time.Minute {
		t.Errorf("it expires in %s, with the findings %+v", left, *findings)
	}
	requests, err := client.CertificatesV1().CertificateSigningRequests().List(t.Context(), metav1.ListOptions{})
	if err != nil || len(requests.Items) > 0 {
		t.Errorf("the requests that are left: %v, %v", requests, err)
	}
}
