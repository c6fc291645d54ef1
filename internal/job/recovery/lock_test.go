//go:build realbin

package recovery

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
)

func (s *stage) expectHolders(want string) {
	s.Helper()
	holders, err := clusterlock.Holders(s.Context(), s.admin)
	s.must(err)
	got := ""
	for _, holder := range holders {
		got += fmt.Sprintf("%s(%s)", holder.Command, holder.Node)
	}
	if got != want {
		s.Fatalf("the lock is held by %q, want %q", got, want)
	}
}

func removalTakesTheLock(s *stage) {
	ctx := s.Context()
	s.detach()
	s.must(s.admin.CoreV1().Pods("default").DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
	upgrade := func() {
		s.must(clusterlock.BeginUpgrade(ctx, s.admin, &change.Gate{}, clusterlock.ForUpgrade("w-1", false)))
	}
	upgrade()

	// The node comes back to life while the question is open.
	r := &Removal{Target: s.target()}
	s.must(r.Inspect(ctx))
	s.must(s.sim.PowerOn(vmPath))
	s.setReady("w-1", corev1.ConditionTrue)
	s.expectRefusal(r.Lock(ctx), "upgrade-under-way")
	s.expectRefusal(r.Inspect(ctx), "upgrade-under-way")
	r.Unlock()
	s.expectHolders("upgrade(w-1)")

	s.must(s.sim.PowerOff(vmPath))
	s.setReady("w-1", corev1.ConditionUnknown)
	dry := &Removal{Target: s.target()}
	dry.Gate.DryRun = true
	s.must(s.run(dry.Inspect, dry.Lock))
	s.expectHolders("upgrade(w-1)")

	s.must(s.run(r.Inspect, r.Lock, r.Evict, r.DeleteNode))
	s.expectHolders("remove w-1()")
	r.Unlock()
	s.expectHolders("")
	s.expect("")

	// With the Node gone, the lock is all that is left to do, and after that nothing is written.
	s.kubectl("", "-n", "kube-system", "create", "configmap", "kubeadm-config", "--from-literal=ClusterConfiguration=etcd: {external: {}}")
	defer s.kubectl("", "-n", "kube-system", "delete", "configmap", "kubeadm-config")
	upgrade()
	for _, want := range []string{"[{free-lock w-1}]", "[]"} {
		r = &Removal{Target: s.target()}
		if want == "[]" {
			r.Gate.Before = func(step string) error { return errors.New("it wants to " + step) }
		}
		s.must(s.run(r.Inspect, r.Lock, r.Evict, r.RemoveMember, r.DeleteNode, r.Verify))
		r.Unlock()
		s.expectHolders("")
		if got := fmt.Sprint(r.Verdict.Actions); got != want {
			s.Errorf("the actions are %s, want %s", got, want)
		}
	}
}
