//go:build realbin

package recovery

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/remove"
)

// The scenarios of package remove are here, where they share the API server and the dead node with recovery's.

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
	r := &remove.Removal{Target: s.target()}
	s.must(r.Inspect(ctx))
	s.must(s.sim.PowerOn(vmPath))
	s.setReady("w-1", corev1.ConditionTrue)
	s.expectRefusal(r.Lock(ctx), "upgrade-under-way")
	s.expectRefusal(r.Inspect(ctx), "upgrade-under-way")
	r.Unlock()
	s.expectHolders("upgrade(w-1)")

	s.must(s.sim.PowerOff(vmPath))
	s.setReady("w-1", corev1.ConditionUnknown)
	dry := &remove.Removal{Target: s.target()}
	dry.Gate.DryRun = true
	s.must(s.run(dry.Inspect, dry.Lock))
	s.expectHolders("upgrade(w-1)")

	// A removal that stops half way leaves the upgrade its hold.
	s.must(s.run(r.Inspect, r.Lock, r.Evict))
	r.Unlock()
	s.expectHolders("upgrade(w-1)")

	s.must(s.run(r.Inspect, r.Lock, r.Evict, r.DeleteNode, r.Verify))
	s.expectHolders("remove w-1()")
	r.Unlock()
	s.expectHolders("")
	s.expect("")

	// With the Node gone, the lock is all that is left to do, and after that nothing is written.
	s.kubectl("", "-n", "kube-system", "create", "configmap", "kubeadm-config", "--from-literal=ClusterConfiguration=etcd: {external: {}}")
	defer s.kubectl("", "-n", "kube-system", "delete", "configmap", "kubeadm-config")
	upgrade()
	for _, want := range []string{"[{free-lock w-1}]", "[]"} {
		r = &remove.Removal{Target: s.target()}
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

func removalWaitsForVCenter(s *stage) {
	s.must(s.sim.PowerOn(vmPath))
	s.setReady("w-1", corev1.ConditionTrue)
	r := &remove.Removal{Target: s.target()}
	s.expectRefusal(r.Inspect(s.Context()), "default/db")

	s.must(s.admin.CoreV1().Pods("default").DeleteCollection(s.Context(), *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
	s.must(s.run(r.Inspect, r.Evict))
	s.dropAttachment()
	s.expectWaiting(&r.Target, r.WaitForVolumes, "the disk of pv-db")
	s.expectRefusal(r.DeleteNode(s.Context()), "still holds the disk of pv-db")
	s.expect("node")

	s.detach()
	s.must(s.run(r.WaitForVolumes, r.RemoveMember, r.DeleteNode, r.Verify))
	s.expect("")

	// With the Node gone nothing says that it ran no member, so etcd is asked unless it is external.
	s.kubectl("", "-n", "kube-system", "run", "etcd-gone", "--image=etcd", "--labels=component=etcd,tier=control-plane",
		`--overrides={"spec":{"nodeName":"gone"}}`)
	s.kubectl("", "-n", "kube-system", "patch", "pod", "etcd-gone", "--subresource=status",
		"-p", `{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`)
	again := &remove.Removal{Target: s.target()}
	s.expectRefusal(again.Inspect(s.Context()), "no etcd pod")
	s.kubectl("", "-n", "kube-system", "create", "configmap", "kubeadm-config", "--from-literal=ClusterConfiguration=etcd: {external: {}}")
	again = &remove.Removal{Target: s.target()}
	s.must(s.run(again.Inspect, again.Evict, again.WaitForVolumes, again.RemoveMember, again.DeleteNode, again.Verify))
}
