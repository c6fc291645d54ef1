package node

import (
	"context"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const (
	providerLease = "cloud-controller-manager"
	// lookUpTime is how long a look-up may take. Meanwhile a healthy provider also logs that it does not know the VM.
	lookUpTime = 30 * time.Second
)

// ProviderWait accompanies one wait for the cloud provider to initialise a Node.
type ProviderWait struct {
	Client   *kube.Client
	Gate     *change.Gate
	Progress *term.Progress
	Cluster  *bootstrap.Cluster
	Node     bootstrap.Node

	nextLook  time.Time
	restarted bool
}

// RestartIfStuck is called with the Node on each round of the wait. It restarts, once, a provider that
// has stopped looking for the VM. A client that may not do that, such as a worker's, changes nothing.
func (w *ProviderWait) RestartIfStuck(ctx context.Context, object *corev1.Node) {
	if w.restarted || !kube.HasTaint(object, kube.TaintUninitialized) || !kube.Ready(object) || time.Now().Before(w.nextLook) {
		return
	}
	first := w.nextLook.IsZero()
	w.nextLook = time.Now().Add(lookUpTime)
	if first {
		return
	}
	daemonSet, err := w.daemonSet(ctx)
	if err != nil {
		return
	}
	pods, leads, _ := w.activePods(ctx, daemonSet) // Why reports what cannot be read
	for _, pod := range pods {
		// A new pod would try a wrong password for every Node, and get the account locked.
		if verdict, _ := w.readLog(ctx, pod, leads); verdict.uncached && !verdict.loginRejected {
			w.restart(ctx, pod)
		}
	}
}

func (w *ProviderWait) restart(ctx context.Context, pod corev1.Pod) {
	w.restarted = true
	w.Progress.Printf("restarting the cloud provider's pod %s, which does not look for the VM of %s again by itself", pod.Name, w.Node.Name)
	err := w.Gate.Do("delete Pod "+pod.Namespace+"/"+pod.Name, func() error {
		return w.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
	})
	if kube.IgnoreNotFound(err) != nil {
		w.Progress.Printf("it could not be restarted: %v", err)
	}
}

func (w *ProviderWait) daemonSet(ctx context.Context) (*appsv1.DaemonSet, error) {
	return w.Client.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, addons.ProviderName, metav1.GetOptions{})
}

// activePods returns the pod that holds the Lease, since the others only wait for it. Where none is known to, it returns them all.
func (w *ProviderWait) activePods(ctx context.Context, daemonSet *appsv1.DaemonSet) (_ []corev1.Pod, leads bool, _ error) {
	selector := metav1.FormatLabelSelector(daemonSet.Spec.Selector)
	pods, err := w.Client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return nil, false, err
	}
	host := w.leaderHost(ctx)
	leaders := lists.Filter(pods.Items, func(pod corev1.Pod) bool { return host != "" && shortName(pod.Spec.NodeName) == shortName(host) })
	if len(leaders) == 0 {
		return pods.Items, false, nil
	}
	return leaders, true, nil
}

// leaderHost returns the host name of the provider that holds the Lease, or nothing.
func (w *ProviderWait) leaderHost(ctx context.Context) string {
	lease, err := w.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, providerLease, metav1.GetOptions{})
	if err != nil || lease.Spec.RenewTime == nil {
		return ""
	}
	if time.Since(lease.Spec.RenewTime.Time) > time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second {
		return ""
	}
	host, _, _ := strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_")
	return host
}

func shortName(host string) string {
	name, _, _ := strings.Cut(strings.ToLower(host), ".")
	return name
}

func (w *ProviderWait) readLog(ctx context.Context, pod corev1.Pod, leads bool) (logVerdict, error) {
	log, err := w.Client.Log(ctx, &pod, corev1.PodLogOptions{TailLines: new(int64(2000))})
	return readProviderLog(log, w.Node, leads), err
}
