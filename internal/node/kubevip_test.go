package node

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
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

func volumeCount(plugin, state string, n int) string {
	return fmt.Sprintf("volume_manager_total_volumes{plugin_name=\"kubernetes.io/%s\",state=\"%s_state_of_world\"} %d\n", plugin, state, n)
}

func TestTheKubeletHasSettledOnceEveryHostPathIsMounted(t *testing.T) {
	wanted := "# TYPE volume_manager_total_volumes gauge\n" + volumeCount("host-path", "desired", 14)
	for metrics, want := range map[string]bool{
		"":     false,
		wanted: false,
		volumeCount("projected", "actual", 1) + volumeCount("projected", "desired", 1):          false,
		wanted + volumeCount("host-path", "actual", 13):                                         false,
		wanted + volumeCount("host-path", "actual", 14) + volumeCount("projected", "actual", 1): true,
	} {
		if got := hostPathsMounted(metrics); got != want {
			t.Errorf("got %t for:\n%s", got, metrics)
		}
	}
}

func TestTheSwitchOfKubeVIPWaitsForTheKubeletsVolumes(t *testing.T) {
	var asked atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/api/v1/nodes/cp-1/proxy/metrics" {
			t.Errorf("asked for %s", r.URL.Path)
		}
		_, _ = io.WriteString(w, volumeCount("host-path", "desired", 2)+volumeCount("host-path", "actual", int(asked.Add(1))))
	}))
	defer server.Close()
	cp := freshVM(t, nodetest.DualStack(t), "cp-1")
	ca, err := certutil.EncodeCertificates(server.Certificate())
	must(t, err)
	hosttest.Write(t, cp.Host, map[string]string{host.CACertificate: string(ca)})
	hosttest.Join(t, cp.Host, "cp-1", server.Listener.Addr().String(), cp.ProviderID)

	for kubeconfig, want := range map[string]int32{host.SuperAdminKubeconfig: 2, host.AdminKubeconfig: 0} {
		hosttest.Write(t, cp.Host, map[string]string{host.KubeVIPManifest: "path: " + kubeconfig})
		must(t, cp.AwaitKubeletSettled(t.Context()))
		if got := asked.Swap(0); got != want {
			t.Errorf("on %s it asked %d times, want %d", kubeconfig, got, want)
		}
	}
}
