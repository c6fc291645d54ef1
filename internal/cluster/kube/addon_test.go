package kube_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

func TestAWorkloadIsRolledOutOnlyWithAllItsNewPodsReady(t *testing.T) {
	meta, three := metav1.ObjectMeta{Generation: 2}, appsv1.DeploymentSpec{Replicas: new(int32(3))}
	for name, c := range map[string]struct {
		observed       int64
		updated, ready int32
		want           bool
	}{
		"done":                          {2, 3, 3, true},
		"the status is of the old pods": {1, 3, 3, false},
		"an old pod is left":            {2, 2, 3, false},
		"a new pod is not ready":        {2, 3, 2, false},
	} {
		objects := kube.Snapshot{
			DaemonSets: []appsv1.DaemonSet{{ObjectMeta: meta, Status: appsv1.DaemonSetStatus{
				ObservedGeneration: c.observed, DesiredNumberScheduled: 3, UpdatedNumberScheduled: c.updated, NumberReady: c.ready,
			}}},
			Deployments: []appsv1.Deployment{{ObjectMeta: meta, Spec: three, Status: appsv1.DeploymentStatus{
				ObservedGeneration: c.observed, Replicas: 3, UpdatedReplicas: c.updated, ReadyReplicas: c.ready,
			}}},
		}
		for _, workload := range objects.Workloads() {
			if workload.RolledOut != c.want {
				t.Errorf("%s: %s is rolled out: %t", name, workload.Kind, workload.RolledOut)
			}
		}
	}
}
