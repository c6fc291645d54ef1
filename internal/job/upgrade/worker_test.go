package upgrade_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/upgrade"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func TestAWorkersUpgrade(t *testing.T) {
	c := newCluster(t, "v1.34.3", "")
	first := c.oldNode(t, "w-1")
	old := first.state()
	must(t, first.upgrade())
	upgraded := first.state()
	scenario := func(name string, run func(*testing.T, *standIn)) {
		t.Run(name, func(t *testing.T) { run(t, c.oldNode(t, "w-1")) })
	}

	scenario("installs, repairs and restarts in order", func(t *testing.T, w *standIn) {
		w.expectOrder("install kubeadm", "back up", "mark Node w-1", "run kubeadm upgrade node", "cordon Node w-1", "drain Node w-1",
			"install kubelet", "run systemctl restart", "uncordon Node w-1", "clear the upgrade's mark")
		r := w.newRun()
		must(t, w.run(phases.UpgradeNode(), r))
		want := []string{
			"sh -c install", "kubeadm upgrade node --config /etc/kubernetes/vsphere/upgrade.yaml",
			"sh -c install", "systemctl daemon-reload", "systemctl restart kubelet.service",
		}
		if diff := cmp.Diff(want, w.Ran()); diff != "" {
			t.Error(diff)
		}
		result := phases.UpgradeResult{Node: "w-1", From: "v1.33.4", To: "v1.34.3", Changed: true, Verified: true, Backup: r.Result.Backup}
		if r.Result != result || !w.host.Exists(result.Backup+"/backup.json") {
			t.Errorf("the result is %+v", r.Result)
		}
		for name, want := range (files{
			"node":                finished,
			kubelettest.ExtraArgs: "KUBELET_EXTRA_ARGS=--v=1\n",
			host.LocalDropIn:      kubelettest.Head + "maxPods: 42\n",
			host.KubeletFlagsEnv: upgrade.FlagsFile("--cloud-provider=external --node-ip=192.0.2.21 --config-dir=" + host.DropInDir +
				" --provider-id=vsphere://42010203-0405-0607-0809-0a0b0c0d0e02"),
		}) {
			if got := w.state()[name]; got != want {
				t.Errorf("%s: got %q, want %q", name, got, want)
			}
		}
	})

	scenario("changes nothing the second time", func(t *testing.T, w *standIn) {
		must(t, w.upgrade())
		w.cutAt(0)
		r := w.newRun()
		must(t, w.run(phases.UpgradeNode(), r))
		if r.Result.Changed {
			t.Errorf("the result is %+v", r.Result)
		}
		w.expectState(upgraded)
	})

	scenario("changes nothing in a dry run, which is pending only before the real one", func(t *testing.T, w *standIn) {
		dryRun := func() (pending bool, report string) {
			r, text := w.newRun(), &strings.Builder{}
			r.DryRun, r.Report = true, text
			must(t, w.run(phases.UpgradeNode(), r))
			return r.Pending(), text.String()
		}
		if pending, report := dryRun(); !pending || w.host.Exists(host.StateDir) || !strings.Contains(report, "would uncordon Node w-1") {
			t.Errorf("pending is %t, and the report:\n%s", pending, report)
		}
		w.expectState(old)
		must(t, w.upgrade())
		if pending, report := dryRun(); pending || report != "" {
			t.Errorf("afterwards, pending is %t, and the report:\n%s", pending, report)
		}
	})

	t.Run("resumes after a cut at any step, and keeps the first backup", func(t *testing.T) {
		for steps := 0; ; steps++ {
			w := c.oldNode(t, "w-1")
			w.cutAt(steps)
			if err := w.upgrade(); err == nil {
				if steps < 30 {
					t.Fatalf("only %d steps were tried", steps)
				}
				return
			} else if !errors.Is(err, errCut) {
				t.Fatal(err)
			}
			w.powerOn()
			must(t, w.upgrade())
			w.expectState(upgraded)
			must(t, w.undo())
			w.expectState(old)
		}
	})

	for _, step := range []string{"kubeadm upgrade", "drain Node", "install kubelet", "restart kubelet", "uncordon Node"} {
		scenario("is undone after a cut before "+step, func(t *testing.T, w *standIn) {
			w.cutBefore(step)
			r := w.newRun()
			expectError(t, w.run(phases.UpgradeNode(), r), errCut.Error())
			expectFindings(t, r.Unfinished(), "warning upgrade-unfinished w-1", "from v1.33.4 to v1.34.3", "upgrade restore "+host.BackupDir)
			w.powerOn()
			must(t, w.undo())
			w.expectState(old)
		})
	}

	scenario("runs kubeadm again only for another bundle", func(t *testing.T, w *standIn) {
		w.cutBefore("restart kubelet")
		other := writeBundle(t, "v1.34.3", "", "    kubelet: {podPidsLimit: 7}")
		for _, next := range []struct {
			bundle string
			runs   int
		}{{c.bundle, 1}, {c.bundle, 1}, {other, 2}} {
			r := w.newRun()
			r.Bundle = next.bundle
			expectError(t, w.run(phases.UpgradeNode(), r), errCut.Error())
			runs := slices.DeleteFunc(w.Ran(), func(command string) bool { return !strings.HasPrefix(command, "kubeadm") })
			if len(runs) != next.runs {
				t.Errorf("got %v, want %d", runs, next.runs)
			}
		}
	})

	scenario("takes no other target before it is finished", func(t *testing.T, w *standIn) {
		w.cutBefore("kubeadm upgrade")
		expectError(t, w.upgrade(), errCut.Error())
		r := w.newRun()
		r.Bundle = writeBundle(t, "v1.34.4", "", "")
		expectError(t, w.run(phases.UpgradeNode(), r), "upgrade to v1.34.3 is not finished")
	})

	scenario("does not believe an install command", func(t *testing.T, w *standIn) {
		r := w.newRun()
		r.InstallCommand = "true"
		expectError(t, w.run(phases.UpgradeNode(), r), "the kubeadm on PATH is v1.33.4")
		r.InstallCommand = ""
		if err := w.run(phases.UpgradeNode(), r); !diag.IsInput(err) {
			t.Errorf("no command at all gives %v", err)
		}
	})

	for phase, needs := range map[string]string{"kubeadm": "install-kubeadm", "install-kubelet": "repair and kubeadm", "uncordon": "restart"} {
		scenario("does not run "+phase+" out of order", func(t *testing.T, w *standIn) {
			alone, err := phases.UpgradeNode().Only(phase)
			must(t, err)
			expectError(t, w.run(alone, w.newRun()), needs+" first")
			w.expectState(old)
		})
	}

	scenario("says how to mend flags that cannot be edited", func(t *testing.T, w *standIn) {
		const unit = "/usr/lib/systemd/system/kubelet.service"
		hosttest.Write(t, w.host, files{unit: strings.Replace(upgrade.NodeFiles(nil)[unit], "$KUBELET_KUBEADM_ARGS", "", 1)})
		r := w.newRun()
		expectError(t, w.run(phases.UpgradeNode(), r), "its kubelet's flags cannot be edited")
		if want := "add the flag by hand; set --cloud-provider"; !strings.Contains(fmt.Sprint(r.Findings), want) {
			t.Errorf("no finding says %q: %v", want, r.Findings)
		}
	})

	scenario("stays cordoned when a setting is lost", func(t *testing.T, w *standIn) {
		w.afterKubeadm = func() { hosttest.Write(t, w.host, files{kubelettest.ExtraArgs: "KUBELET_EXTRA_ARGS=--max-pods=110\n"}) }
		expectError(t, w.upgrade(), "upgrade-unverified: maxPods: was 42 before the upgrade, and is now 110")
		w.expectNode("cordoned true, under way true")
	})

	scenario("stays cordoned when the Node is no longer Ready", func(t *testing.T, w *standIn) {
		w.afterKubeadm = func() { w.setStatus(`{"conditions": [{"type": "Ready", "status": "False", "message": "no runtime"}]}`) }
		workflow := phases.UpgradeNode()
		verify := &workflow[slices.Index(workflow.Names(), "verify")]
		unhurried := verify.Run
		verify.Run = func(ctx context.Context, r *phases.UpgradeRun) error {
			ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			return unhurried(ctx, r)
		}
		expectError(t, w.run(workflow, w.newRun()), "upgrade-unverified: w-1: was Ready before the upgrade, and now is not: no runtime")
		w.expectNode("cordoned true, under way true")
	})

	scenario("leaves a cordon that is somebody else's", func(t *testing.T, w *standIn) {
		w.afterKubeadm = func() { must(t, c.admin.Cordon(t.Context(), &change.Gate{}, "w-1")) }
		must(t, w.upgrade())
		w.expectNode("cordoned true, under way false")
	})

	scenario("passes the verification with a second family that passed the plan", func(t *testing.T, w *standIn) {
		w.setStatus(`{"addresses": [{"type": "InternalIP", "address": "192.0.2.21"}, {"type": "InternalIP", "address": "2001:db8::21"}]}`)
		must(t, w.upgrade())
		w.expectNode(finished)
	})

	scenario("says what cluster.yaml would change on a node that is done", func(t *testing.T, w *standIn) {
		must(t, w.upgrade())
		r := w.newRun()
		r.Bundle = writeBundle(t, "v1.34.3", "maxPods: 7", "")
		must(t, w.run(phases.UpgradeNode(), r))
		expectFindings(t, r.Findings, "warning drift maxPods")
	})

	scenario("does not begin where the pool's settings would not be read", func(t *testing.T, w *standIn) {
		must(t, w.host.Remove(host.NodeDir))
		hosttest.Write(t, w.host, files{
			"/etc/kubelet.d/10-own.conf": kubelettest.Head, kubelettest.ExtraArgs: "KUBELET_EXTRA_ARGS=--config-dir=/etc/kubelet.d\n",
		})
		before := w.state()
		expectError(t, w.upgrade(), "kubelet-config-dir-unused: --config-dir: names /etc/kubelet.d")
		w.expectState(before)
	})

	scenario("is refused to upgrade apply, whatever is ignored", func(t *testing.T, w *standIn) {
		r := w.newRun()
		r.IgnoreChecks = []string{"node-mismatch"}
		refusal, refused := errors.AsType[*bootstrap.Refusal](w.run(phases.UpgradeApply(), r))
		if !refused {
			t.Fatal("it was not refused")
		}
		expectFindings(t, refusal.Findings, "error node-mismatch w-1", "upgrade node")
	})

	scenario("asks for a drain before any change, unless that phase is skipped", func(t *testing.T, w *standIn) {
		c.addLonePod(t)
		expectError(t, w.upgrade(), "holds pods that a drain would destroy")
		w.expectState(old)

		must(t, w.run(skip(t, phases.UpgradeNode(), "drain"), w.newRun()))
		w.expectState(upgraded)
		pod, err := c.admin.CoreV1().Pods("default").Get(t.Context(), "lone", metav1.GetOptions{})
		if err != nil || pod.DeletionTimestamp != nil {
			t.Errorf("the pod was evicted: %v", err)
		}
	})
}

func TestWhatARunningClusterLacks(t *testing.T) {
	c := newCluster(t, "v1.34.3", "")
	w := c.oldNode(t, "w-1")

	t.Run("without this tool's objects, CoreDNS is about to lose its toleration", func(t *testing.T) {
		coreDNS := upgrade.CoreDNS("containers: [{name: coredns}], tolerations: [{key: " + kube.TaintUninitialized + ", operator: Exists}]")
		dump, err := kube.ParseDump("objects", []byte(coreDNS))
		must(t, err)
		objects, _, err := c.admin.ReadVisible(t.Context(), "", upgrade.Kinds()...)
		must(t, err)
		objects.Deployments = dump.Deployments
		report, err := upgrade.NewReport(upgrade.Facts{Target: version.MustParseGeneric("1.34.4"), Objects: objects})
		must(t, err)
		expectFindings(t, report.Findings, "warning edit-will-be-lost coredns; warning node-ip-unset w-1")
	})

	t.Run("without kubelet-config, no upgrade begins", func(t *testing.T) {
		before := w.state()
		must(t, c.admin.CoreV1().ConfigMaps("kube-system").Delete(t.Context(), "kubelet-config", metav1.DeleteOptions{}))
		expectError(t, w.upgrade(), "kubeadm-config-unreadable: kubelet-config")
		w.expectState(before)
	})
}
