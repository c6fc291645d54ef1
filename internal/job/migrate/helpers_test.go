package migrate

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
)

const (
	controlPlaneID = "vsphere://42010203-0405-0607-0809-0a0b0c0d0e01"
	workerID       = "vsphere://42010203-0405-0607-0809-0a0b0c0d0e02"

	plainConfig = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: v1.34.1\n"
)

// minimalPlan has cp-1 at 192.0.2.11 and w-1 at 192.0.2.21, for Kubernetes 1.34.
func minimalPlan(t *testing.T) *bootstrap.Plan {
	t.Helper()
	cluster, err := bootstrap.Load("../../../examples/minimal/cluster.yaml")
	must(t, err)
	topology, err := bootstrap.LoadTopology("../../../examples/minimal/topology.yaml", cluster)
	must(t, err)
	plan, _ := bootstrap.NewPlan(cluster, topology)
	return plan
}

func readyNode(name, ip string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}, Annotations: map[string]string{}},
		Status: corev1.NodeStatus{
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: ip}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

// cluster is a stand-in API server with kubeadm's two ConfigMaps.
func cluster(kubeadmConfig, kubeletFields string, objects ...runtime.Object) (*kube.Client, *fake.Clientset) {
	configMap := func(name, key, text string) runtime.Object {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: name}, Data: map[string]string{key: text}}
	}
	server := fake.NewSimpleClientset(append(objects,
		configMap("kubeadm-config", "ClusterConfiguration", kubeadmConfig),
		configMap("kubelet-config", "kubelet", kubelettest.Head+kubeletFields))...)
	return &kube.Client{Interface: server, Config: &rest.Config{Host: "stand-in"}}, server
}

func read(t *testing.T, client *kube.Client) *kube.Snapshot {
	t.Helper()
	nodes, nodesErr := client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	volumes, volumesErr := client.CoreV1().PersistentVolumes().List(t.Context(), metav1.ListOptions{})
	configMaps, configMapsErr := client.CoreV1().ConfigMaps("").List(t.Context(), metav1.ListOptions{})
	deployments, deploymentsErr := client.AppsV1().Deployments("").List(t.Context(), metav1.ListOptions{})
	must(t, errors.Join(nodesErr, volumesErr, configMapsErr, deploymentsErr))
	return &kube.Snapshot{Nodes: nodes.Items, Volumes: volumes.Items, ConfigMaps: configMaps.Items, Deployments: deployments.Items}
}

func expectFindings(t *testing.T, findings bootstrap.Findings, want string) {
	t.Helper()
	var got []string
	for _, f := range findings {
		got = append(got, fmt.Sprint(f.Severity, " ", f.Check, " ", f.Subject))
	}
	if strings.Join(got, "; ") != want {
		t.Errorf("the findings are %+v, want %q", findings, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
