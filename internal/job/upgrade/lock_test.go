package upgrade_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/backup"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

const leaseName = "kubeadm-vsphere-upgrade"

// beginOn takes the lock as another control plane's upgrade does.
func (c *cluster) beginOn(ctx context.Context, name string) error {
	return clusterlock.BeginUpgrade(ctx, c.admin, &change.Gate{}, clusterlock.ForUpgrade(name, false))
}

func (c *cluster) expectHolder(t *testing.T, want string) {
	t.Helper()
	got := "nobody"
	lease, err := c.admin.CoordinationV1().Leases("kube-system").Get(t.Context(), leaseName, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		must(t, err)
		got = *lease.Spec.HolderIdentity
	}
	if got != want {
		t.Fatalf("%s holds the Lease, want %s", got, want)
	}
}

func (n *standIn) freeLock() {
	n.forget(n.admin.CoordinationV1().Leases("kube-system").Delete, leaseName)
}

// loseLockAt returns a run in which cp-2 gets the lock just before a phase.
func (n *standIn) loseLockAt(phase string) *phases.UpgradeRun {
	n.freeLock()
	r := n.newRun()
	r.Events = func(event phases.Event) {
		if event.Type == phases.PhaseStarted && event.Phase == phase {
			n.freeLock()
			must(n.t, n.beginOn(n.t.Context(), "cp-2"))
		}
	}
	return r
}

// backUpFiles stands in for the phase backup, which on a control plane needs an etcd.
func (n *standIn) backUpFiles() string {
	taken, err := backup.Take(n.t.Context(), n.host, backup.Request{
		Reason: backup.BeforeUpgrade, Kubernetes: "v1.33.4", Time: time.Now(),
		Paths: []string{"/etc/default", host.KubernetesDir, host.KubeletDir},
	})
	must(n.t, err)
	return taken.Dir
}

func TestAWorkersUpgradeAndARolloutKeepEachOtherOut(t *testing.T) {
	c := newCluster(t, "v1.34.3", "")
	rollOut := func() (*clusterlock.Lock, error) {
		return clusterlock.Acquire(t.Context(), c.admin, &change.Gate{}, clusterlock.ForRollout())
	}
	for name, end := range map[string]func(*standIn) error{"a rerun": (*standIn).upgrade, "a restore": (*standIn).undo} {
		t.Run("until "+name, func(t *testing.T) {
			w := c.oldNode(t, "w-1")
			before := w.state()
			lock, err := rollOut()
			must(t, err)
			expectError(t, w.upgrade(), "cluster-locked: kubelet rollout")
			w.expectState(before)
			must(t, lock.Release(t.Context()))

			w.cutBefore("kubeadm upgrade")
			expectError(t, w.upgrade(), errCut.Error())
			_, err = rollOut()
			expectError(t, err, "upgrade-under-way: w-1")

			w.powerOn()
			must(t, end(w))
			lock, err = rollOut()
			must(t, err)
			must(t, lock.Release(t.Context()))
		})
	}
}

func TestControlPlanesUpgradeOneAtATime(t *testing.T) {
	c := newCluster(t, "v1.34.3", "")
	workflow := skip(t, phases.UpgradeNode(), "backup")
	scenario := func(name string, run func(*testing.T, *standIn)) {
		t.Run(name, func(t *testing.T) {
			cp := c.oldNode(t, "cp-1")
			cp.freeLock()
			run(t, cp)
		})
	}
	cutOff := func(t *testing.T, cp *standIn, step string) {
		cp.cutBefore(step)
		expectError(t, cp.run(workflow, cp.newRun()), errCut.Error())
		cp.powerOn()
	}

	scenario("of those that start at once, one goes on", func(t *testing.T, _ *standIn) {
		outcomes := make([]error, 5)
		var running sync.WaitGroup
		for i := range outcomes {
			running.Go(func() { outcomes[i] = c.beginOn(t.Context(), fmt.Sprint("cp-", i)) })
		}
		running.Wait()
		winners := 0
		for i, err := range outcomes {
			if err == nil {
				winners++
				c.expectHolder(t, fmt.Sprint("cp-", i))
			} else {
				expectError(t, err, "upgrade-under-way")
			}
		}
		if winners != 1 {
			t.Errorf("got %v", outcomes)
		}
	})

	scenario("the plan refuses, and says how to get out", func(t *testing.T, cp *standIn) {
		must(t, c.beginOn(t.Context(), "cp-2"))
		r := cp.newRun()
		expectError(t, cp.run(workflow, r), "upgrade-under-way")
		expectFindings(t, r.Findings, "error upgrade-under-way cp-2",
			"kubeadm-vsphere remove cp-2", "kubectl -n kube-system delete lease kubeadm-vsphere-upgrade")
	})

	scenario("no phase disturbs the node once another has got ahead", func(t *testing.T, cp *standIn) {
		old, saved := cp.state(), cp.backUpFiles()
		cutOff(t, cp, "kubeadm upgrade")
		cp.startAPIServer("v1.34.3") // so that install-kubelet is not out of order
		before, ran := cp.state(), len(cp.Ran())
		for _, phase := range []string{"repair", "kubeadm", "drain", "install-kubelet", "restart"} {
			alone, err := workflow.Only(phase)
			must(t, err)
			expectError(t, cp.run(alone, cp.loseLockAt(phase)), "upgrade-under-way: cp-2")
		}
		cp.expectState(before)
		if len(cp.Ran()) != ran {
			t.Errorf("it ran %v", cp.Ran())
		}

		r, err := cp.restore(c.config, saved)
		must(t, err)
		expectFindings(t, r.Findings, "warning version-skew kube-apiserver")
		cp.expectState(old)
		c.expectHolder(t, "cp-2")
	})

	scenario("a run whose lock was freed and is another's stops", func(t *testing.T, cp *standIn) {
		expectError(t, cp.run(workflow, cp.loseLockAt("restart")), "upgrade-under-way: cp-2")
		cp.expectNode("v1.33.4, cordoned true")
	})

	scenario("a worker does not wait for a control plane's lock", func(t *testing.T, cp *standIn) {
		cp.startAPIServer("v1.34.3")
		must(t, c.beginOn(t.Context(), "cp-2"))
		must(t, c.oldNode(t, "w-1").upgrade())
		c.expectHolder(t, "cp-2")
	})

	scenario("a dry run takes nothing", func(t *testing.T, cp *standIn) {
		r := cp.newRun()
		r.DryRun = true
		repair, err := workflow.Only("repair")
		must(t, err)
		must(t, cp.run(repair, r))
		c.expectHolder(t, "nobody")
	})

	scenario("a restore gives the lock back, or says that it could not", func(t *testing.T, cp *standIn) {
		saved := cp.backUpFiles()
		cutOff(t, cp, "kubeadm upgrade")
		r, err := cp.restore(c.config, saved)
		must(t, err)
		expectFindings(t, r.Findings, "")
		c.expectHolder(t, "nobody")

		cutOff(t, cp, "kubeadm upgrade")
		r, err = cp.restore(nil, saved)
		must(t, err)
		expectFindings(t, r.Findings, "warning not-restored cp-1", "delete lease")
		c.expectHolder(t, "cp-1")
	})

	scenario("a run that is cut short keeps the lock until another finishes it", func(t *testing.T, cp *standIn) {
		for _, step := range []string{"kubeadm upgrade", "restart kubelet", "give back"} {
			cutOff(t, cp, step)
			expectError(t, c.beginOn(t.Context(), "cp-2"), "upgrade-under-way: cp-1")
		}
		must(t, cp.run(workflow, cp.newRun()))
		c.expectHolder(t, "nobody")
	})
}
