package reconfigure

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
)

// watchRecovery is how long a kubelet can go by its caches after its API server has restarted.
// client-go backs off for up to a minute before it watches again, and as long before it lists.
const watchRecovery = 2 * time.Minute

// awaitKubeletWatches keeps a new pod from getting a ConfigMap as its kubelet saw it before an API server's restart.
func (n *Node) awaitKubeletWatches(ctx context.Context) error {
	if n.Host.Gate.DryRun {
		return nil
	}
	servers, err := n.Client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "component=kube-apiserver"})
	if err != nil {
		return fmt.Errorf("list the API servers' pods: %w", err)
	}
	left := recoveryLeft(servers.Items, time.Now())
	if left == 0 {
		return nil
	}
	n.Progress.Printf("Giving the kubelets %s to catch up with the restarted API server", left.Round(time.Second))
	end := time.Now().Add(left)
	return wait.For(ctx, func(context.Context) error {
		if time.Now().Before(end) {
			return errors.New("the kubelets may not have caught up with the restarted API server")
		}
		return nil
	})
}

// recoveryLeft is at most watchRecovery, whatever another node's clock says.
func recoveryLeft(servers []corev1.Pod, now time.Time) (left time.Duration) {
	for i := range servers {
		if running := statusOf(&servers[i]).State.Running; running != nil {
			left = max(left, watchRecovery-now.Sub(running.StartedAt.Time))
		}
	}
	return min(left, watchRecovery)
}
