package cli

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

func TestAKubeconfigThatFailsPrintsNothingAndLeavesNothing(t *testing.T) {
	s := newScene(t, "prod")
	client, err := kube.ForConfig(s.clusters["prod"].Config)
	must(t, err)
	expect := func(args string, exit int, texts ...string) {
		t.Helper()
		result := s.run(t, "", "kubeconfig --context stand-in "+args)
		result.expect(t, exit, texts...)
		requests, err := client.CertificatesV1().CertificateSigningRequests().List(t.Context(), metav1.ListOptions{})
		must(t, err)
		if result.stdout != "" || len(requests.Items) > 0 {
			t.Errorf("%s prints %q, and leaves %d requests", args, result.stdout, len(requests.Items))
		}
	}
	expect("--ttl 9m59s", exitWrongInput, "--ttl: 9m59s", "10m")
	expect("--ttl 0", exitWrongInput, "--ttl: 0s")
	expect("--kubeconfig "+s.clusters["staging"].Kubeconfig, exitFindings, wrongCluster)
	must(t, client.RbacV1().ClusterRoleBindings().Delete(t.Context(), "kubeadm:cluster-admins", metav1.DeleteOptions{}))
	expect("", exitUnfinished, "kubectl create clusterrolebinding kubeadm:cluster-admins")
}
