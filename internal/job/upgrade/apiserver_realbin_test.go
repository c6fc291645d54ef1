//go:build realbin

package upgrade_test

import (
	"context"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func startAPIServer(t *testing.T) *rest.Config {
	client, err := kube.Connect(testbin.APIServer(t), "")
	must(t, err)
	return client.Config
}

func TestAWorkerThatMayNotDrainItselfAsksForADrain(t *testing.T) {
	c := newCluster(t, "v1.34.3", "")
	w := c.oldNode(t, "w-1")
	c.addLonePod(t)
	must(t, c.admin.Cordon(t.Context(), &change.Gate{}, "w-1")) // a cordon alone is no drain

	asKubelet := rest.CopyConfig(c.config)
	asKubelet.Impersonate = rest.ImpersonationConfig{UserName: "system:node:w-1", Groups: []string{"system:nodes"}}
	c.letNodesReadKubeadmsConfigMaps(t, asKubelet)
	r := w.newRun()
	r.RESTConfig = asKubelet
	expectError(t, w.run(phases.UpgradeNode(), r), "drain-needed")
	expectFindings(t, r.Findings, "error drain-needed w-1", "kubectl drain w-1")
}

// letNodesReadKubeadmsConfigMaps grants what kubeadm does, and waits until a node's account has it.
func (c *cluster) letNodesReadKubeadmsConfigMaps(t *testing.T, node *rest.Config) {
	name := metav1.ObjectMeta{Name: "kubeadm"}
	_, err := c.admin.RbacV1().Roles("kube-system").Create(t.Context(), &rbacv1.Role{ObjectMeta: name, Rules: []rbacv1.PolicyRule{{
		Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"configmaps"},
		ResourceNames: []string{"kubeadm-config", "kubelet-config"},
	}}}, metav1.CreateOptions{})
	must(t, err)
	_, err = c.admin.RbacV1().RoleBindings("kube-system").Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: name,
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: name.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "system:nodes"}},
	}, metav1.CreateOptions{})
	must(t, err)
	client, err := kube.ForConfig(node)
	must(t, err)
	must(t, wait.For(t.Context(), func(ctx context.Context) error {
		_, err := client.CoreV1().ConfigMaps("kube-system").Get(ctx, "kubelet-config", metav1.GetOptions{})
		return err
	}))
}
