package reconfigure

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestKubeletsGetTimeAfterTheLastStartOfAnAPIServer(t *testing.T) {
	now := time.Now()
	for _, c := range []struct {
		ages []time.Duration
		want time.Duration
	}{
		{nil, 0},
		{[]time.Duration{time.Hour}, 0},
		{[]time.Duration{100 * time.Second, 30 * time.Second, time.Hour}, 90 * time.Second},
		{[]time.Duration{-time.Hour}, 2 * time.Minute},
	} {
		var servers []corev1.Pod
		for _, age := range c.ages {
			state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(now.Add(-age))}}
			servers = append(servers, corev1.Pod{
				Spec:   corev1.PodSpec{Containers: []corev1.Container{{Name: "kube-apiserver"}}},
				Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "kube-apiserver", State: state}}},
			})
		}
		if got := recoveryLeft(servers, now); got != c.want {
			t.Errorf("servers of the ages %v: %s are left, not %s", c.ages, got, c.want)
		}
	}
}
