//go:build realbin

package rollout

import (
	"errors"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
)

func underLock(t *testing.T, f *fleet) {
	ctx, file := t.Context(), clusterFile("maxPods: 160", "")
	expectFree := func() {
		t.Helper()
		holders, err := clusterlock.Holders(ctx, f.client)
		must(t, err)
		expect(t, "holders", len(holders), 0)
	}

	// An upgrade refuses it, whether that began before the plan or after.
	r, plan := f.plan(file, Options{})
	upgrade := clusterlock.ForUpgrade("cp-1", false)
	must(t, clusterlock.BeginUpgrade(ctx, f.client, &change.Gate{}, upgrade))
	_, refused := f.plan(file, Options{})
	expectError(t, refused.Findings.Err(), "upgrade-under-way: cp-1")
	expectError(t, r.RunLocked(ctx, plan), "upgrade-under-way: cp-1")
	must(t, clusterlock.EndUpgrade(ctx, f.client, &change.Gate{}, upgrade))

	// Nobody has agreed to change a node that joined after the plan.
	f.join("w-3")
	expect(t, "the plan is outdated", errors.Is(r.RunLocked(ctx, plan), errPlanOutdated), true)
	f.expectRestarts("0 0 0 0")
	expectFree()

	must(t, f.rollOut(file, Options{}))
	f.expectRunning("maxPods", "160 160 160 160")
	expectFree()

	// With nothing to do it writes nothing, unless a killed rollout has left the lock.
	r, plan = f.plan(file, Options{})
	r.Gate.Before = func(step string) error { return errors.New("it wants to " + step) }
	must(t, r.RunLocked(ctx, plan))
	left := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name:        "kubeadm-vsphere-upgrade",
			Annotations: map[string]string{"kubeadm-vsphere.dev/holder": `{"command":"kubelet rollout"}`},
		},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: new("kubelet rollout x"), LeaseDurationSeconds: new(int32(1))},
	}
	_, err := f.client.CoordinationV1().Leases("kube-system").Create(ctx, left, metav1.CreateOptions{})
	must(t, err)
	must(t, f.rollOut(file, Options{}))
	expectFree()
}
