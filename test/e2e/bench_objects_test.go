//go:build benchup

package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// scaleObjects stores what kubeadm, the kubelets and the controllers would, none of which runs beside the API server.
type scaleObjects struct{ kubernetes.Interface }

type scaleMember struct {
	name, uuid, address string
	controlPlane        bool
}

const scaleNode = `
metadata:
  name: %[1]s
  labels: {kubernetes.io/hostname: %[1]s, kubernetes.io/os: linux, kubernetes.io/arch: amd64}
  annotations: {alpha.kubernetes.io/provided-node-ip: %[3]s}
spec: {providerID: "vsphere://%[2]s"}
status:
  addresses: [{type: InternalIP, address: %[3]s}, {type: Hostname, address: %[1]s}]
  capacity: {cpu: "8", memory: 32Gi, pods: "110"}
  conditions:
    - {type: MemoryPressure, status: "False", reason: KubeletHasSufficientMemory}
    - {type: DiskPressure, status: "False", reason: KubeletHasNoDiskPressure}
    - {type: PIDPressure, status: "False", reason: KubeletHasSufficientPID}
    - {type: Ready, status: "True", reason: KubeletReady}
  nodeInfo: {kubeletVersion: v%[4]s, systemUUID: %[2]s, machineID: %[2]s, containerRuntimeVersion: "containerd://2.1.4"}
`

// scalePod is a pod of a Deployment. The API server adds the defaults, the token's volume and the managed fields.
const scalePod = `
metadata:
  namespace: default
  labels: {app: shop, pod-template-hash: 6d4cf56db6}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: shop-6d4cf56db6, uid: shop, controller: true}]
spec:
  containers:
    - name: main
      image: registry.example/shop:1.0
      ports: [{name: http, containerPort: 8080}]
      resources: {requests: {cpu: 100m, memory: 128Mi}, limits: {memory: 256Mi}}
      readinessProbe: {httpGet: {path: /ready, port: http}}
status:
  phase: Running
  qosClass: Burstable
  conditions:
    - {type: Initialized, status: "True"}
    - {type: Ready, status: "True"}
    - {type: ContainersReady, status: "True"}
    - {type: PodScheduled, status: "True"}
  containerStatuses: [{name: main, ready: true, image: "registry.example/shop:1.0", state: {running: {}}}]
`

func newScaleObjects(t *testing.T, config *rest.Config) scaleObjects {
	config = rest.CopyConfig(config)
	config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(config)
	fatalIf(t, err)
	return scaleObjects{client}
}

// storeKubeadms stores kubeadm's ConfigMaps, and the account that the pods need.
func (o scaleObjects) storeKubeadms(t *testing.T, config *rest.Config) {
	store := func(namespace, name, key, value string) {
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{key: value}}
		_, err := o.CoreV1().ConfigMaps(namespace).Create(t.Context(), object, metav1.CreateOptions{})
		fatalIf(t, err)
	}
	store(metav1.NamespacePublic, "cluster-info", "kubeconfig", fmt.Sprintf(
		"clusters: [{cluster: {server: %q, certificate-authority-data: %s}}]", config.Host, base64.StdEncoding.EncodeToString(config.CAData)))
	store(metav1.NamespaceSystem, "kubelet-config", "kubelet",
		"{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, cgroupDriver: systemd}")
	store(metav1.NamespaceSystem, "kubeadm-config", "ClusterConfiguration", lab.MergeYAML(t, scaleSettings, fmt.Sprintf(
		"{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, clusterName: bench, kubernetesVersion: v%s, controlPlaneEndpoint: %q}",
		testbin.Latest, strings.TrimPrefix(config.Host, "https://"))))

	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	_, err := o.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Create(t.Context(), account, metav1.CreateOptions{})
	fatalIf(t, err)
}

func (o scaleObjects) storeMembers(t *testing.T, members []scaleMember) {
	var template corev1.Pod
	fatalIf(t, yaml.UnmarshalStrict([]byte(scalePod), &template))
	for i := range 10 {
		variable := corev1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: "a value of a usual length"}
		template.Spec.Containers[0].Env = append(template.Spec.Containers[0].Env, variable)
	}
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(16)
	for _, member := range members {
		group.Go(func() error {
			if err := o.storeNode(ctx, member); err != nil {
				return err
			}
			return o.storePods(ctx, member, &template)
		})
	}
	fatalIf(t, group.Wait())
}

func (o scaleObjects) storeNode(ctx context.Context, member scaleMember) error {
	var node corev1.Node
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, scaleNode, member.name, member.uuid, member.address, testbin.Latest), &node); err != nil {
		return err
	}
	if member.controlPlane {
		node.Labels["node-role.kubernetes.io/control-plane"] = ""
	}
	if _, err := o.CoreV1().Nodes().Create(ctx, &node, metav1.CreateOptions{}); err != nil {
		return err
	}
	// An update takes off the taint not-ready, which every new Node gets.
	if _, err := o.CoreV1().Nodes().Update(ctx, &node, metav1.UpdateOptions{}); err != nil {
		return err
	}
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: member.name}, Spec: coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro())},
	}
	_, err := o.CoordinationV1().Leases(corev1.NamespaceNodeLease).Create(ctx, lease, metav1.CreateOptions{})
	return err
}

func (o scaleObjects) storePods(ctx context.Context, member scaleMember, template *corev1.Pod) error {
	var components []string
	if member.controlPlane {
		components = []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"}
	}
	for i := range scalePodsPerNode {
		pod := template.DeepCopy()
		pod.Name, pod.Spec.NodeName = fmt.Sprint("shop-", member.name, "-", i), member.name
		if i < len(components) {
			pod.ObjectMeta = metav1.ObjectMeta{
				Name: components[i] + "-" + member.name, Namespace: metav1.NamespaceSystem,
				Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "static"},
			}
			pod.Spec.Containers[0].Image = "registry.example/" + components[i] + ":v" + testbin.Latest
		}
		stored, err := o.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		stored.Status = pod.Status
		if _, err := o.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, stored, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	return nil
}
