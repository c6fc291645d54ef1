package reconfigure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/cri"
)

// setProxy gives kube-proxy a configuration and an image. Its pods go on as they are.
func (n *Node) setProxy(ctx context.Context, config, image string) error {
	_, err := n.Client.EditConfigMap(ctx, n.Host.Gate, metav1.NamespaceSystem, KubeProxy, func(configMap *corev1.ConfigMap) (string, error) {
		if configMap.Data == nil {
			return "", errors.New(proxyConfigTitle + " is gone")
		}
		configMap.Data[proxyConfigKey] = config
		return "edit " + proxyConfigTitle, nil
	})
	if err != nil || image == "" {
		return err
	}
	daemonSets := n.Client.AppsV1().DaemonSets(metav1.NamespaceSystem)
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		daemonSet, err := daemonSets.Get(ctx, KubeProxy, metav1.GetOptions{})
		if err != nil || mainOf(&daemonSet.Spec.Template).Image == image {
			return err
		}
		mainOf(&daemonSet.Spec.Template).Image = image
		return n.Host.Gate.Do("give kube-proxy the image "+image, func() error {
			_, err := daemonSets.Update(ctx, daemonSet, metav1.UpdateOptions{})
			return err
		})
	})
}

func (n *Node) listProxyPods(ctx context.Context) ([]corev1.Pod, error) {
	list, err := n.Client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "k8s-app=" + KubeProxy})
	if err != nil {
		return nil, fmt.Errorf("list kube-proxy's pods: %w", err)
	}
	return proxyPods(list.Items), nil
}

// restartProxy replaces pods: this node's first, and then a tenth at a time. The DaemonSet's own update would not
// do. It has no probe, so it passes over a pod that exits after a second, and it stalls while any node is down.
func (n *Node) restartProxy(ctx context.Context, pods []corev1.Pod, config string) error {
	if err := n.awaitKubeletWatches(ctx); err != nil {
		return err
	}
	nodes, err := n.Client.Read(ctx, kube.Nodes)
	if err != nil {
		return err
	}
	var own, others, away []corev1.Pod
	for _, pod := range pods {
		switch node := nodes.Node(pod.Spec.NodeName); {
		case node == nil || !kube.Ready(node):
			away = append(away, pod)
		case node.Name == n.Name:
			own = append(own, pod)
		default:
			others = append(others, pod)
		}
	}
	serving := slices.Concat(own, others)
	for done, size := 0, 1; done < len(serving); done, size = done+size, max(2, len(serving)/10) {
		batch := serving[done:min(done+size, len(serving))]
		if err := n.deletePods(ctx, batch); err != nil {
			return err
		}
		if err := n.awaitProxy(ctx, batch, config); err != nil {
			return err
		}
	}
	return n.deletePods(ctx, away) // each is replaced when its node is back
}

func nodeOf(pod corev1.Pod) string { return pod.Spec.NodeName }

func (n *Node) deletePods(ctx context.Context, pods []corev1.Pod) error {
	for _, pod := range pods {
		err := n.Host.Gate.Do("restart kube-proxy on "+nodeOf(pod), func() error {
			return n.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
		})
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}

// awaitProxy waits until each of the pods has a successor whose process has kept running.
func (n *Node) awaitProxy(ctx context.Context, replaced []corev1.Pod, config string) error {
	if n.Host.Gate.DryRun {
		return nil
	}
	n.Progress.Printf("Restarting kube-proxy on %s, and watching that it keeps running", term.List(lists.Map(replaced, nodeOf)))
	runningSince := map[string]time.Time{}
	ctx, cancel := context.WithTimeout(ctx, wait.DefaultLimit)
	defer cancel()
	return wait.Until(ctx, time.Second, func(ctx context.Context) error {
		pods, err := n.listProxyPods(ctx)
		if err != nil {
			return err
		}
		var waiting error
		for _, old := range replaced {
			at := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return nodeOf(pod) == nodeOf(old) && pod.UID != old.UID })
			if at < 0 {
				waiting = fmt.Errorf("kube-proxy has no new pod on %s", nodeOf(old))
				continue
			}
			if err := n.whyCrashing(ctx, &pods[at]); err != nil {
				return wait.Permanent(err)
			}
			waiting = cmp.Or(n.checkProxySettled(ctx, &pods[at], runningSince, config), waiting)
		}
		return waiting
	})
}

func (n *Node) checkProxySettled(ctx context.Context, pod *corev1.Pod, runningSince map[string]time.Time, config string) error {
	status := statusOf(pod)
	if status.State.Running == nil || !kube.PodReady(pod) {
		return fmt.Errorf("kube-proxy does not run on %s", nodeOf(*pod))
	}
	if runningSince[status.ContainerID].IsZero() {
		runningSince[status.ContainerID] = time.Now()
	}
	if time.Since(runningSince[status.ContainerID]) < n.Trial.SettleTime() {
		return fmt.Errorf("kube-proxy does not keep running on %s", nodeOf(*pod))
	}
	if nodeOf(*pod) != n.Name {
		return nil
	}
	name := cri.ContainerName{Namespace: pod.Namespace, Pod: pod.Name, Container: status.Name}
	read, err := n.Trial.ReadInContainer(ctx, name, "/var/lib/kube-proxy/"+proxyConfigKey)
	if err == nil && string(read) != config {
		// The kubelet had not yet seen the change when it started this pod.
		stale := errors.New("the running kube-proxy does not have the configuration that was written")
		return cmp.Or(n.deletePods(ctx, []corev1.Pod{*pod}), stale)
	}
	return err
}

// whyCrashing returns the error of a pod that will not come up by waiting, with its own last words.
func (n *Node) whyCrashing(ctx context.Context, pod *corev1.Pod) error {
	for _, status := range pod.Status.ContainerStatuses {
		waiting := cmp.Or(status.State.Waiting, &corev1.ContainerStateWaiting{})
		if strings.Contains(waiting.Reason, "Image") {
			return fmt.Errorf("%s cannot get its image on %s: %s", status.Name, nodeOf(*pod), waiting.Message)
		}
		if status.RestartCount < 2 && waiting.Reason != "CrashLoopBackOff" {
			continue
		}
		log, err := n.Client.CrashLog(ctx, pod, status)
		if err != nil {
			return fmt.Errorf("%s keeps exiting on %s, and its log cannot be read: %w", status.Name, nodeOf(*pod), err)
		}
		return fmt.Errorf("%s keeps exiting on %s. It says:\n%s", status.Name, nodeOf(*pod), cri.LastErrors(log))
	}
	return nil
}

func uidOf(pod corev1.Pod) types.UID { return pod.UID }
