//go:build realbin

package examples

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/encryption"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// setUpControlPlane puts the example's rendered files and volumes below root, with a key as init makes one. It returns the
// API server's flags with their paths below root too, and the stand-in and its CA in place of the example's issuer.
func setUpControlPlane(t *testing.T, root string, sso *issuer) (flags []string) {
	cluster, err := bootstrap.Load("../../examples/oidc-audit/cluster.yaml")
	must(t, err)
	set, err := templates.Build(cluster)
	must(t, err)
	write := func(name string, content []byte) {
		must(t, os.MkdirAll(filepath.Dir(root+name), 0o700))
		must(t, os.WriteFile(root+name, content, 0o600))
	}
	for name, text := range set.Pools["control-plane"].Files {
		write(host.NodeDir+"/"+name, []byte(text))
	}
	write(wellknown.EncryptionConfig, encryption.Keys{encryption.Generate("")}.Marshal())
	write("/sso.pem", sso.authority())

	var config kubeadm.ClusterConfiguration
	must(t, yaml.Unmarshal([]byte(set.ClusterConfiguration), &config))
	for _, volume := range config.APIServer.ExtraVolumes {
		must(t, os.MkdirAll(root+volume.MountPath, 0o700))
	}
	for _, arg := range config.APIServer.ExtraArgs {
		switch {
		case arg.Name == "oidc-issuer-url":
			arg.Value = sso.URL
		case strings.HasPrefix(arg.Value, "/"):
			arg.Value = root + arg.Value
		}
		flags = append(flags, "--"+arg.Name+"="+arg.Value)
	}
	return append(flags, "--oidc-ca-file="+root+"/sso.pem")
}

func eventually(t *testing.T, check func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, wait.Until(ctx, 250*time.Millisecond, check))
}

func TestAnAPIServerRunsTheOIDCAndAuditExample(t *testing.T) {
	root, sso := t.TempDir(), startIssuer(t)
	kubeconfig := testbin.APIServer(t, setUpControlPlane(t, root, sso)...)
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	must(t, err)
	admin := kubernetes.NewForConfigOrDie(config)

	const plain = "what-no-disk-may-hold"
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "sealed"}, StringData: map[string]string{"key": plain}}
	_, err = admin.CoreV1().Secrets("default").Create(t.Context(), secret, metav1.CreateOptions{})
	must(t, err)

	t.Run("a token of the issuer logs in, unless it is for another client", func(t *testing.T) {
		whoIs := func(ctx context.Context, token string) (*authenticationv1.SelfSubjectReview, error) {
			user := rest.AnonymousClientConfig(config)
			user.BearerToken = token
			reviews := kubernetes.NewForConfigOrDie(user).AuthenticationV1().SelfSubjectReviews()
			return reviews.Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		}
		var review *authenticationv1.SelfSubjectReview
		// The API server reads the issuer in the background.
		eventually(t, func(ctx context.Context) (err error) {
			review, err = whoIs(ctx, sso.token(t, "kubernetes"))
			return err
		})
		user := review.Status.UserInfo
		if got := fmt.Sprint(user.Username, " ", user.Groups); got != "sso:ada@example.com [sso:ops system:authenticated]" {
			t.Errorf("the user is %s", got)
		}
		if _, err := whoIs(t.Context(), sso.token(t, "wiki")); !apierrors.IsUnauthorized(err) {
			t.Errorf("with another client's token: %v", err)
		}
	})

	t.Run("the audit log names the Secret, and has neither its content nor the probes", func(t *testing.T) {
		var log []byte
		eventually(t, func(context.Context) (err error) {
			log, err = os.ReadFile(root + "/var/log/kubernetes/audit/audit.log")
			if err == nil && !bytes.Contains(log, []byte(`"objectRef":{"resource":"secrets","namespace":"default","name":"sealed"`)) {
				err = errors.New("the audit log has no line for the Secret")
			}
			return err
		})
		for _, unwanted := range []string{plain, base64.StdEncoding.EncodeToString([]byte(plain)), `"requestURI":"/readyz`} {
			if bytes.Contains(log, []byte(unwanted)) {
				t.Errorf("the audit log holds %s", unwanted)
			}
		}
	})

	t.Run("the Secret is ciphertext on etcd's disk, and a later ConfigMap is not", func(t *testing.T) {
		const open = "what-any-disk-may-hold"
		configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "open"}, Data: map[string]string{"key": open}}
		_, err := admin.CoreV1().ConfigMaps("default").Create(t.Context(), configMap, metav1.CreateOptions{})
		must(t, err)
		var database []byte
		eventually(t, func(context.Context) (err error) {
			database, err = os.ReadFile(filepath.Join(filepath.Dir(kubeconfig), "etcd-data/member/snap/db"))
			if err == nil && !bytes.Contains(database, []byte(open)) {
				err = errors.New("etcd has not stored the ConfigMap")
			}
			return err
		})
		if bytes.Contains(database, []byte(plain)) || !bytes.Contains(database, []byte("k8s:enc:")) {
			t.Error("etcd holds the Secret in plain text, or nothing that is encrypted")
		}
		read, err := admin.CoreV1().Secrets("default").Get(t.Context(), "sealed", metav1.GetOptions{})
		if err != nil || string(read.Data["key"]) != plain {
			t.Errorf("the Secret does not read back: %v", err)
		}
	})
}
