package lab

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const workstationKubeconfig = "/root/.kube/config"

// Connect gives the workstation, and Client, the administrator's kubeconfig of a control plane.
func (l *Lab) Connect(t T, controlPlane *Node) {
	t.Helper()
	l.Workstation.WriteFile(t, workstationKubeconfig, controlPlane.ReadFile(t, "/etc/kubernetes/admin.conf"))
}

// RESTConfig is the workstation's kubeconfig, for a client in the test process.
func (l *Lab) RESTConfig(t T) *rest.Config {
	t.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(l.Workstation.ReadFile(t, workstationKubeconfig)))
	must(t, err)
	config.Dial, config.QPS, config.WarningHandler = l.Dial, -1, rest.NoWarnings{}
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	return config
}

// Client returns an administrator's client.
func (l *Lab) Client(t T) kubernetes.Interface {
	t.Helper()
	client, err := kubernetes.NewForConfig(l.RESTConfig(t))
	must(t, err)
	return client
}

// Kubectl runs kubectl on the workstation. It must succeed.
func (l *Lab) Kubectl(t T, args ...string) string {
	t.Helper()
	return l.Workstation.Run(t, append([]string{"kubectl"}, args...)...)
}

// WaitForNode returns a Node once check accepts it.
func (l *Lab) WaitForNode(t T, name, wanted string, check func(*corev1.Node) error) (node *corev1.Node) {
	t.Helper()
	nodes := l.Client(t).CoreV1().Nodes()
	Eventually(t, "Node "+name+" "+wanted, func() (err error) {
		ctx, cancel := requestContext()
		defer cancel()
		if node, err = nodes.Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		return check(node)
	})
	return node
}

// WaitUntilReady returns a Node once it is Ready and the cloud provider, if any, has initialised it.
func (l *Lab) WaitUntilReady(t T, name string) *corev1.Node {
	t.Helper()
	return l.WaitForNode(t, name, "is Ready and initialised", func(node *corev1.Node) error {
		for _, taint := range node.Spec.Taints {
			if slices.Contains([]string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, UninitializedTaint}, taint.Key) {
				return fmt.Errorf("it has the taint %s", taint.Key)
			}
		}
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
				return nil
			}
		}
		return fmt.Errorf("its conditions are %v", node.Status.Conditions)
	})
}

// UninitializedTaint is on a Node until the cloud provider has found its VM.
const UninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

// RunPod starts a sleeping Busybox pod in the default namespace on a node, waits until it runs, and deletes it when
// the test ends. Edits may change the pod first.
func (l *Lab) RunPod(t T, name, node string, edits ...func(*corev1.Pod)) *corev1.Pod {
	t.Helper()
	pods := l.Client(t).CoreV1().Pods(metav1.NamespaceDefault)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "main", Image: Busybox}}},
	}
	for _, edit := range edits {
		edit(pod)
	}
	// In a new cluster, the namespace's service account takes a moment to appear.
	Eventually(t, "pod "+name+" is accepted", func() error {
		_, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
		return err
	})
	t.Cleanup(func() {
		ctx, cancel := requestContext()
		defer cancel()
		_ = pods.Delete(ctx, name, *metav1.NewDeleteOptions(0))
	})
	Eventually(t, "pod "+name+" runs", func() (err error) {
		if pod, err = pods.Get(t.Context(), name, metav1.GetOptions{}); err == nil && pod.Status.Phase != corev1.PodRunning {
			err = fmt.Errorf("it is %s: %s %v", pod.Status.Phase, pod.Status.Message, pod.Status.ContainerStatuses)
		}
		return err
	})
	return pod
}

// ProviderLog is everything that the cloud provider's containers have logged on the running nodes.
// It is read from their disks, since the API server cannot reach a Node that has no address.
func (l *Lab) ProviderLog(t T) (log string) {
	t.Helper()
	for _, node := range l.Nodes() {
		if node.running() {
			log += node.Try(t, "sh", "-c", "cat /var/log/pods/*_vsphere-cloud-controller-manager*/*/*.log").Stdout
		}
	}
	return log
}

func requestContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), 30*time.Second)
}
