//go:build realbin

package upgrade

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

var controlPlanes = &bootstrap.Pool{Role: bootstrap.RoleControlPlane}

// controlPlaneTurn has the stand-in play a control plane, and looks.
func (w *worker) controlPlaneTurn(t *testing.T) (*Turn, bootstrap.Findings) {
	t.Helper()
	hosttest.Write(t, w.host, files{host.APIServerManifest: strings.Replace(apiServerPod("v1.34.3", ""), "kube-apiserver-cp-1", "kube-apiserver", 1)})
	turn := w.turn(t)
	turn.Local.Pool = controlPlanes
	turn.Templates.KubeletConfiguration = kubeletHead + "healthzPort: 0\n" // as in the cluster
	findings, err := turn.Look(t.Context())
	must(t, err)
	return turn, findings
}

// rival is another control plane's turn, as far as the Lease goes.
func (c *cluster) rival(t *testing.T, name string) *Turn {
	h, _ := hosttest.New(t, nil)
	return &Turn{host: h, Client: c.admin, Local: &node.Local{Node: bootstrap.Node{Name: name, Pool: controlPlanes}}}
}

func (c *cluster) expectHolder(t *testing.T, want string) {
	t.Helper()
	got := "nobody"
	if lease, err := c.admin.CoordinationV1().Leases("kube-system").Get(t.Context(), "kubeadm-vsphere-upgrade", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		must(t, err)
		got = *lease.Spec.HolderIdentity
	}
	if got != want {
		t.Fatalf("%s holds the Lease, want %s", got, want)
	}
}

func (c *cluster) freeLock(t *testing.T) {
	theLock := metav1.ListOptions{FieldSelector: "metadata.name=kubeadm-vsphere-upgrade"}
	must(t, c.admin.CoordinationV1().Leases("kube-system").DeleteCollection(t.Context(), metav1.DeleteOptions{}, theLock))
}

func TestAWorkersUpgradeAndARolloutKeepEachOtherOut(t *testing.T) {
	c := upgradedCluster(t)
	rollOut := func() (*clusterlock.Lock, error) {
		return clusterlock.Acquire(t.Context(), c.admin, &change.Gate{}, clusterlock.ForRollout())
	}
	for name, end := range map[string]func(*worker) error{
		"a rerun":   func(w *worker) error { return take(t.Context(), w.turn(t)) },
		"a restore": func(w *worker) error { return w.restore(t.Context()) },
	} {
		t.Run("until "+name, func(t *testing.T) {
			w := c.oldWorker(t)
			before := w.state(t)
			lock, err := rollOut()
			must(t, err)
			expectError(t, take(t.Context(), w.turn(t)), "cluster-locked: kubelet rollout")
			w.expectState(t, before)
			must(t, lock.Release(t.Context()))

			w.cutBefore("kubeadm upgrade")
			expectError(t, take(t.Context(), w.turn(t)), errCut.Error())
			_, err = rollOut()
			expectError(t, err, "upgrade-under-way: w-1")

			w.host.Gate.Before = nil
			must(t, end(w))
			lock, err = rollOut()
			must(t, err)
			must(t, lock.Release(t.Context()))
		})
	}
}

func TestControlPlanesTakeTurns(t *testing.T) {
	c := upgradedCluster(t)
	scenario := func(name string, run func(*testing.T, *worker)) {
		t.Run(name, func(t *testing.T) {
			c.freeLock(t)
			run(t, c.oldWorker(t))
		})
	}
	restoreEnds := func(t *testing.T, w *worker, connect func() (*kube.Client, error)) bootstrap.Findings {
		state, _, err := journalState.Read(w.host)
		must(t, err)
		findings, err := (&Restore{host: w.host, journal: state}).Finish(t.Context(), connect)
		must(t, err)
		return findings
	}
	connect := func() (*kube.Client, error) { return c.admin, nil }

	scenario("of those that start at once, one goes on", func(t *testing.T, _ *worker) {
		outcomes := make([]error, 5)
		var running sync.WaitGroup
		for i := range outcomes {
			rival := c.rival(t, fmt.Sprint("cp-", i))
			running.Go(func() { outcomes[i] = rival.takeLock(t.Context()) })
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

	scenario("the plan refuses, and says how to get out", func(t *testing.T, w *worker) {
		must(t, c.rival(t, "cp-2").takeLock(t.Context()))
		_, findings := w.controlPlaneTurn(t)
		expectFindings(t, findings, "error upgrade-under-way cp-2", "kubeadm-vsphere remove cp-2", "kubectl -n kube-system delete lease kubeadm-vsphere-upgrade")
	})

	scenario("no step disturbs the node once another has got ahead", func(t *testing.T, w *worker) {
		turn, findings := w.controlPlaneTurn(t)
		expectFindings(t, findings, "")
		must(t, turn.InstallKubeadm(t.Context()))
		before, ran := w.state(t), len(w.Ran())
		must(t, c.rival(t, "cp-2").takeLock(t.Context()))
		turn.journal.Touched = true // as for a phase that is run alone
		for _, step := range []func(context.Context) error{turn.Repair, turn.RunKubeadm, turn.Drain, turn.InstallKubelet, turn.Restart} {
			expectError(t, step(t.Context()), "upgrade-under-way: cp-2")
		}
		expectFindings(t, restoreEnds(t, w, connect), "")
		if w.expectState(t, before); len(w.Ran()) != ran {
			t.Errorf("it ran %v", w.Ran())
		}
		c.expectHolder(t, "cp-2")
	})

	scenario("a run whose lock was freed and is another's stops", func(t *testing.T, w *worker) {
		turn, _ := w.controlPlaneTurn(t)
		must(t, turn.Repair(t.Context()))
		c.freeLock(t)
		must(t, c.rival(t, "cp-2").takeLock(t.Context()))
		expectError(t, turn.Restart(t.Context()), "upgrade-under-way: cp-2")
	})

	scenario("a worker does not wait for a control plane", func(t *testing.T, w *worker) {
		must(t, c.rival(t, "cp-2").takeLock(t.Context()))
		must(t, take(t.Context(), w.turn(t)))
		c.expectHolder(t, "cp-2")
	})

	scenario("a dry run takes nothing", func(t *testing.T, w *worker) {
		w.host.Gate.DryRun = true
		turn, _ := w.controlPlaneTurn(t)
		must(t, turn.Repair(t.Context()))
		c.expectHolder(t, "nobody")
	})

	scenario("a restore ends the turn, or says that it could not", func(t *testing.T, w *worker) {
		turn, _ := w.controlPlaneTurn(t)
		must(t, turn.Repair(t.Context()))
		expectFindings(t, restoreEnds(t, w, connect), "")
		c.expectHolder(t, "nobody")

		turn, _ = w.controlPlaneTurn(t)
		must(t, turn.Repair(t.Context()))
		expectFindings(t, restoreEnds(t, w, func() (*kube.Client, error) { return nil, errors.New("no admin.conf") }), "warning not-restored w-1", "delete lease")
		c.expectHolder(t, "w-1")
	})

	scenario("a run that is cut short keeps the turn until another finishes it", func(t *testing.T, w *worker) {
		pods := c.admin.CoreV1().Pods("kube-system")
		mirror, err := pods.Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "kube-apiserver-w-1", Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "1"}},
			Spec:       corev1.PodSpec{NodeName: "w-1", Containers: []corev1.Container{{Name: "kube-apiserver", Image: "kube-apiserver:v1.34.3"}}},
		}, metav1.CreateOptions{})
		must(t, err)
		mirror.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		_, err = pods.UpdateStatus(t.Context(), mirror, metav1.UpdateOptions{})
		must(t, err)

		run := func() error {
			turn, findings := w.controlPlaneTurn(t)
			must(t, findings.Err())
			return takeSteps(t.Context(), turn.InstallKubeadm, turn.Repair, turn.RunKubeadm, turn.Drain, turn.InstallKubelet, turn.Restart, judged(turn.Verify), turn.Finish)
		}
		for _, step := range []string{"kubeadm upgrade", "restart kubelet", "give back"} {
			w.cutBefore(step)
			expectError(t, run(), errCut.Error())
			expectError(t, c.rival(t, "cp-2").takeLock(t.Context()), "upgrade-under-way: w-1")
		}
		w.host.Gate.Before = nil
		must(t, run())
		c.expectHolder(t, "nobody")
	})
}
