package node

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/nodetest"
)

func TestKubeVIPHasRestartedOnceItsPodRunsOnAdminConf(t *testing.T) {
	cp := freshVM(t, nodetest.DualStack(t), "cp-1")
	running := corev1.PodStatus{Phase: corev1.PodRunning}
	crashing := corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{
		{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}}}}
	for _, test := range []struct {
		path   string
		status corev1.PodStatus
		want   string
	}{
		{host.SuperAdminKubeconfig, running, "does not show its new pod"},
		{host.AdminKubeconfig, corev1.PodStatus{Phase: corev1.PodPending}, "is not running: Pending"},
		{host.AdminKubeconfig, crashing, "is not running: CrashLoopBackOff"},
		{host.AdminKubeconfig, running, ""},
	} {
		mirror := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "kube-system", Name: "kube-vip-cp-1", Annotations: map[string]string{"kubernetes.io/config.mirror": "1"},
			},
			Spec: corev1.PodSpec{
				NodeName: "cp-1",
				Volumes:  []corev1.Volume{{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: test.path}}}},
			},
			Status: test.status,
		}
		nodetest.Expect(t, test.path, nodetest.Outcome(cp.kubeVIPRestarted(t.Context(), nodetest.Cluster(mirror))), test.want)
	}
}

func TestTheKubeletHasSettledOnceEveryHostPathIsMounted(t *testing.T) {
	count := func(plugin, state string, n int) string {
		return fmt.Sprintf("volume_manager_total_volumes{plugin_name=\"kubernetes.io/%s\",state=\"%s_state_of_world\"} %d\n", plugin, state, n)
	}
	wanted := "# TYPE volume_manager_total_volumes gauge\n" + count("host-path", "desired", 14)
	for metrics, want := range map[string]bool{
		"":     false,
		wanted: false,
		count("projected", "actual", 1) + count("projected", "desired", 1):          false,
		wanted + count("host-path", "actual", 13):                                   false,
		wanted + count("host-path", "actual", 14) + count("projected", "actual", 1): true,
	} {
		if got := hostPathsMounted(metrics); got != want {
			t.Errorf("got %t for:\n%s", got, metrics)
		}
	}
}
