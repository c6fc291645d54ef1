//go:build realbin

package upgrade

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

var errCut = errors.New("the power is cut")

// cutAt lets that many of the gate's steps pass, and no later one.
func (w *worker) cutAt(steps int) {
	w.host.Gate.Before = func(string) error {
		if steps--; steps < 0 {
			return errCut
		}
		return nil
	}
}

func (w *worker) cutBefore(step string) {
	w.host.Gate.Before = func(what string) error {
		if strings.Contains(what, step) {
			return errCut
		}
		return nil
	}
}

func (w *worker) expectState(t *testing.T, want files) {
	t.Helper()
	if diff := cmp.Diff(want, w.state(t)); diff != "" {
		t.Fatal(diff)
	}
}

func expectError(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Fatalf("want an error that says %q, got %v", says, err)
	}
}

func TestAWorkersTurn(t *testing.T) {
	c := upgradedCluster(t)
	w := c.oldWorker(t)
	old := w.state(t)
	must(t, take(t.Context(), w.turn(t)))
	upgraded, ran := w.state(t), w.Ran()

	t.Run("installs, repairs and restarts in order", func(t *testing.T) {
		want := []string{"sh -c install", "kubeadm upgrade node --config /etc/kubernetes/vsphere/upgrade.yaml", "sh -c install", "systemctl daemon-reload", "systemctl restart kubelet.service"}
		if diff := cmp.Diff(want, ran); diff != "" {
			t.Error(diff)
		}
		for name, want := range (files{
			"node":       "v1.34.3, cordoned false, under way false, map[kubeadm:1.34.3 kubelet:1.34.3]",
			defaultsFile: "KUBELET_EXTRA_ARGS=--v=1\n", host.LocalDropIn: kubeletHead + "maxPods: 42\n",
			host.KubeletFlagsEnv: flagsFile("--cloud-provider=external --node-ip=192.0.2.21 --config-dir=" + host.DropInDir + " --provider-id=" + workerID),
		}) {
			if upgraded[name] != want {
				t.Errorf("%s: got %q, want %q", name, upgraded[name], want)
			}
		}
	})

	t.Run("changes nothing the second time", func(t *testing.T) {
		w.cutAt(0)
		must(t, take(t.Context(), w.turn(t)))
	})

	t.Run("changes nothing in a dry run", func(t *testing.T) {
		w, report := c.oldWorker(t), &strings.Builder{}
		w.host.Gate.DryRun, w.host.Gate.Report = true, report
		must(t, take(t.Context(), w.turn(t)))
		if w.expectState(t, old); w.host.Exists(host.StateDir) || !strings.Contains(report.String(), "would uncordon Node w-1") {
			t.Errorf("got %s", report)
		}
	})

	t.Run("resumes after a cut at any step, and keeps the first backup", func(t *testing.T) {
		for steps := 0; ; steps++ {
			w := c.oldWorker(t)
			w.cutAt(steps)
			if err := take(t.Context(), w.turn(t)); err == nil {
				if steps < 30 {
					t.Fatalf("only %d steps were tried", steps)
				}
				return
			} else if !errors.Is(err, errCut) {
				t.Fatal(err)
			}
			w.host.Gate.Before = nil
			must(t, take(t.Context(), w.turn(t)))
			w.expectState(t, upgraded)
			must(t, w.restore(t.Context()))
			w.expectState(t, old)
		}
	})

	t.Run("is undone from any step after its first change", func(t *testing.T) {
		for _, step := range []string{"kubeadm upgrade", "drain Node", "install kubelet", "restart kubelet", "uncordon"} {
			w := c.oldWorker(t)
			w.cutBefore(step)
			turn := w.turn(t)
			expectError(t, take(t.Context(), turn), errCut.Error())
			expectFindings(t, turn.Unfinished(), "warning upgrade-unfinished w-1", "from v1.33.4 to v1.34.3", "upgrade restore "+host.BackupDir)
			w.host.Gate.Before = nil
			must(t, w.restore(t.Context()))
			w.expectState(t, old)
		}
	})

	t.Run("runs kubeadm again only for another bundle", func(t *testing.T) {
		w := c.oldWorker(t)
		w.cutBefore("restart kubelet")
		for _, c := range []struct {
			dropIn string
			runs   int
		}{{"", 1}, {"", 1}, {"maxPods: 7\n", 2}} {
			turn := w.turn(t)
			turn.Local.Files["kubelet.conf.d/50-pool.conf"] = []byte(kubeletHead + c.dropIn)
			expectError(t, take(t.Context(), turn), errCut.Error())
			if runs := slices.DeleteFunc(w.Ran(), func(command string) bool { return !strings.HasPrefix(command, "kubeadm") }); len(runs) != c.runs {
				t.Errorf("got %v, want %d", runs, c.runs)
			}
		}
	})

	t.Run("takes no other target before it is finished", func(t *testing.T) {
		w := c.oldWorker(t)
		w.cutBefore("kubeadm upgrade")
		expectError(t, take(t.Context(), w.turn(t)), errCut.Error())
		turn := w.turn(t)
		later, _ := rendered(t, "v1.34.4", "")
		turn.Local.Cluster = later.Cluster
		expectError(t, take(t.Context(), turn), "upgrade to v1.34.3 is not finished")
	})

	t.Run("does not believe an install command", func(t *testing.T) {
		turn := c.oldWorker(t).turn(t)
		turn.Installer.Command = "true"
		expectError(t, take(t.Context(), turn), "the kubeadm on PATH is v1.33.4")
		if turn.Installer.Command = ""; !diag.IsInput(take(t.Context(), turn)) {
			t.Error("no command at all is no wrong usage")
		}
	})

	t.Run("stays cordoned when a setting is lost", func(t *testing.T) {
		w := c.oldWorker(t)
		w.afterKubeadm = func() { hosttest.Write(t, w.host, files{defaultsFile: "KUBELET_EXTRA_ARGS=--max-pods=110\n"}) }
		expectError(t, take(t.Context(), w.turn(t)), "upgrade-unverified: maxPods: was 42 before the upgrade, and is now 110")
		if state := w.state(t)["node"]; !strings.Contains(state, "cordoned true, under way true") {
			t.Error(state)
		}
	})

	t.Run("leaves a cordon that is somebody else's", func(t *testing.T) {
		w := c.oldWorker(t)
		w.afterKubeadm = func() { must(t, c.admin.Cordon(t.Context(), w.host.Gate, "w-1")) }
		must(t, take(t.Context(), w.turn(t)))
		if state := w.state(t)["node"]; !strings.Contains(state, "cordoned true, under way false") {
			t.Error(state)
		}
	})

	t.Run("says what cluster.yaml would change on a node that is done", func(t *testing.T) {
		w := c.oldWorker(t)
		must(t, take(t.Context(), w.turn(t)))
		turn := w.turn(t)
		_, changed := rendered(t, "v1.34.3", "kubelet: {healthzPort: 0, maxPods: 7}")
		turn.Templates = changed.Templates
		findings, err := turn.Look(t.Context())
		must(t, err)
		expectFindings(t, findings, "warning drift maxPods")
	})

	t.Run("does not begin where the pool's settings would not be read", func(t *testing.T) {
		w := c.oldWorker(t)
		must(t, w.host.Remove(host.NodeDir))
		hosttest.Write(t, w.host, files{"/etc/kubelet.d/10-own.conf": kubeletHead, defaultsFile: "KUBELET_EXTRA_ARGS=--config-dir=/etc/kubelet.d\n"})
		before := w.state(t)
		expectError(t, take(t.Context(), w.turn(t)), "kubelet-config-dir-unused: --config-dir: names /etc/kubelet.d")
		w.expectState(t, before)
	})

	t.Run("is refused to upgrade apply", func(t *testing.T) {
		turn := c.oldWorker(t).turn(t)
		turn.First = true
		findings, err := turn.Look(t.Context())
		if expectFindings(t, findings, "error node-mismatch w-1", "upgrade node"); !errors.Is(err, ErrWrongNode) {
			t.Error(err)
		}
	})

	t.Run("asks for a drain before any change", func(t *testing.T) {
		w := c.oldWorker(t)
		_, err := c.admin.CoreV1().Pods("default").Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "lone"}, Spec: corev1.PodSpec{NodeName: "w-1", Containers: []corev1.Container{{Name: "c", Image: "i"}}},
		}, metav1.CreateOptions{})
		must(t, err)
		expectError(t, take(t.Context(), w.turn(t)), "holds pods that a drain would destroy")
		w.expectState(t, old)

		// A cordon alone is no drain.
		must(t, c.admin.Cordon(t.Context(), w.host.Gate, "w-1"))
		turn := w.turn(t)
		turn.Client = c.asNode(t)
		_, err = turn.Look(t.Context())
		must(t, err)
		findings, err := turn.CheckDrain(t.Context())
		must(t, err)
		expectFindings(t, findings, "error drain-needed w-1", "kubectl drain w-1")
	})
}

func TestWhatARunningClusterLacks(t *testing.T) {
	c := upgradedCluster(t)
	w := c.oldWorker(t)

	t.Run("without this tool's objects, CoreDNS is about to lose its toleration", func(t *testing.T) {
		dump, err := kube.ParseDump("objects", []byte(coreDNS("containers: [{name: coredns}], tolerations: [{key: "+kube.TaintUninitialized+", operator: Exists}]")))
		must(t, err)
		objects, _, err := c.admin.ReadVisible(t.Context(), "", Kinds()...)
		must(t, err)
		objects.Deployments = dump.Deployments
		plan, err := NewPlan(Facts{Target: version.MustParseGeneric("1.34.4"), Objects: objects})
		must(t, err)
		expectFindings(t, plan.Findings, "warning edit-will-be-lost coredns; warning node-ip-unset w-1")
	})

	t.Run("without kubelet-config, no turn begins", func(t *testing.T) {
		before := w.state(t)
		must(t, c.admin.CoreV1().ConfigMaps("kube-system").Delete(t.Context(), "kubelet-config", metav1.DeleteOptions{}))
		expectError(t, take(t.Context(), w.turn(t)), "kubeadm-config-unreadable: kubelet-config")
		w.expectState(t, before)
	})
}
