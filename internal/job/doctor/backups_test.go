package doctor

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

func TestABackupIsStaleAfterTwoPeriods(t *testing.T) {
	now := time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		last         string
		age          time.Duration
		worker, want bool
	}{
		"one turn missed":    {last: "2026-03-04T00:00:01Z", age: 99 * time.Hour},
		"two turns missed":   {last: "2026-03-03T23:59:59Z", age: 99 * time.Hour, want: true},
		"none on a new node": {age: time.Hour},
		"none on an old one": {age: 99 * time.Hour, want: true},
		"a worker":           {age: 99 * time.Hour, worker: true},
	} {
		node := corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name: "n", CreationTimestamp: metav1.NewTime(now.Add(-c.age)), Annotations: map[string]string{"kubeadm-vsphere.dev/last-backup": c.last},
		}}
		if !c.worker {
			node.Labels = map[string]string{"node-role.kubernetes.io/control-plane": ""}
		}
		d := newDiagnosis(&bootstrap.Cluster{Backups: &bootstrap.Backups{Every: "6h"}}, &kube.Snapshot{Nodes: []corev1.Node{node}})
		d.now = now
		d.checkBackups()
		if got := len(d.findings) == 1 && d.findings[0].Check == "backup-stale"; got != c.want {
			t.Errorf("%s: got %v", name, d.findings)
		}
	}
}
