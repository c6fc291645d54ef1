package kube_test

import (
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

func TestTheKubeletsErrorIsNotTakenForTheLogOfACrash(t *testing.T) {
	const gone, words = "unable to retrieve container logs for containerd://0f3a", "must be a valid CIDR"
	for name, c := range map[string]struct{ previous, current, want string }{
		"the previous run is there": {words, gone, words},
		"only the current one is":   {gone, words, words},
		"neither is":                {gone, gone, ""},
	} {
		synctest.Test(t, func(t *testing.T) {
			server := fake.NewClientset()
			server.PrependReactor("get", "pods", func(action k8stesting.Action) (bool, runtime.Object, error) {
				if action.(k8stesting.GenericAction).GetValue().(*corev1.PodLogOptions).Previous {
					return true, &runtime.Unknown{Raw: []byte(c.previous)}, nil
				}
				return true, &runtime.Unknown{Raw: []byte(c.current)}, nil
			})
			pod := &corev1.Pod{}
			pod.Namespace, pod.Name = "kube-system", "kube-proxy-a"
			log, err := (&kube.Client{Interface: server}).CrashLog(t.Context(), pod, corev1.ContainerStatus{Name: "kube-proxy"})
			if log != c.want || (err != nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), "removed that container") {
				t.Errorf("%s: got %q, %v", name, log, err)
			}
		})
	}
}
