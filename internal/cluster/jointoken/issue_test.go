//go:build realbin

package jointoken_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/jointoken"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

// publishClusterInfo does the part of kubeadm init that discovery needs.
func publishClusterInfo(t *testing.T, admin *kube.Client) {
	t.Helper()
	meta, ctx := metav1.ObjectMeta{Name: "cluster-info"}, t.Context()
	_, err := admin.CoreV1().ConfigMaps("kube-public").Create(ctx,
		&corev1.ConfigMap{ObjectMeta: meta, Data: clusterInfo(admin.Config.Host, admin.Config.CAData)}, metav1.CreateOptions{})
	must(t, err)
	_, err = admin.RbacV1().RoleBindings("kube-public").Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: "system:anonymous"}},
	}, metav1.CreateOptions{})
	if err == nil {
		_, err = admin.RbacV1().Roles("kube-public").Create(ctx, &rbacv1.Role{
			ObjectMeta: meta,
			Rules:      []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get"}}},
		}, metav1.CreateOptions{})
	}
	must(t, err)
}

func forControlPlane(t *testing.T, node *host.Host) (phases.TokenResult, error) {
	r := &phases.TokenRun{Options: phases.Options{DryRun: node.Gate.DryRun}, ControlPlane: true}
	defer r.Close()
	err := phases.Token().Run(run.WithStandIn(t.Context(), run.StandIn{Host: node}), r, nil)
	return r.Result, err
}

func TestIssuingTokens(t *testing.T) {
	kubeconfig := testbin.APIServer(t)
	admin, err := kube.Connect(kubeconfig, "")
	must(t, err)
	publishClusterInfo(t, admin)
	adminConf, err := os.ReadFile(kubeconfig)
	must(t, err)
	controlPlane := map[string]string{
		host.AdminKubeconfig: string(adminConf), host.InitConfig: "kind: InitConfiguration\n---\nkind: ClusterConfiguration\n",
	}
	tokens := func() int {
		list, err := admin.CoreV1().Secrets("kube-system").List(t.Context(), metav1.ListOptions{})
		must(t, err)
		return len(list.Items)
	}

	t.Run("the API server takes the token for a joining node's", func(t *testing.T) {
		info, err := jointoken.Create(t.Context(), admin, &change.Gate{}, time.Now().Add(time.Hour))
		must(t, err)
		var client *kube.Client
		must(t, wait.PollUntilContextTimeout(t.Context(), time.Second, time.Minute, true, func(ctx context.Context) (bool, error) {
			client, err = info.Connect(ctx, nil)
			return err == nil, nil
		}))
		reviews := client.AuthenticationV1().SelfSubjectReviews()
		self, err := reviews.Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		must(t, err)
		if groups := self.Status.UserInfo.Groups; !slices.Contains(groups, "system:bootstrappers:kubeadm:default-node-token") {
			t.Errorf("its groups are %v", groups)
		}
	})

	t.Run("an expired token is rejected", func(t *testing.T) {
		info, err := jointoken.Create(t.Context(), admin, &change.Gate{}, time.Now().Add(-time.Minute))
		must(t, err)
		if _, err := info.Connect(t.Context(), nil); refusedBy(err) != "token-rejected" {
			t.Errorf("the error is %v", err)
		}
	})

	t.Run("the certificate key reaches kubeadm in a file that does not last", func(t *testing.T) {
		node, machine := hosttest.New(t, controlPlane)
		var given []byte
		machine.Programs["kubeadm"] = func(args []string) (string, error) {
			given, err = node.ReadFile(args[len(args)-1])
			return "", err
		}
		result, err := forControlPlane(t, node)
		must(t, err)
		key := result.CertificateKey
		if len(key) != 64 || !strings.Contains(string(given), key) || strings.Contains(machine.Ran()[0], key) ||
			len(hosttest.Files(t, node, "/run")) > 0 {
			t.Errorf("ran %v with\n%s\nand left %v", machine.Ran(), given, hosttest.Files(t, node, "/run"))
		}
	})

	t.Run("a dry run, a failed upload and a worker make no token", func(t *testing.T) {
		before := tokens()
		node, machine := hosttest.New(t, controlPlane)
		machine.Programs["kubeadm"] = func([]string) (string, error) { return "", errors.New("exit status 1") }
		if _, err := forControlPlane(t, node); err == nil || len(hosttest.Files(t, node, "/run")) > 0 {
			t.Errorf("a failed upload gives %v and leaves %v", err, hosttest.Files(t, node, "/run"))
		}
		node.Gate.DryRun = true
		_, err := forControlPlane(t, node)
		must(t, err)
		worker, _ := hosttest.New(t, nil)
		if _, err := forControlPlane(t, worker); !diag.IsInput(err) {
			t.Errorf("on a worker: %v", err)
		}
		if after := tokens(); after != before {
			t.Errorf("there were %d tokens and are %d", before, after)
		}
	})
}
