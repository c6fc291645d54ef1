package reconfig

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
)

const static = "cpuManagerPolicy: static\nkubeReserved: {cpu: 500m}\n"

func TestAChangeIsReadBackAndRepeatingItRestartsNothing(t *testing.T) {
	n := start(t, nil)
	for range 2 {
		if outcome := n.apply("maxPods: 200", Options{}); !outcome.ReadBack || n.Restarts() != 1 {
			t.Errorf("the outcome is %+v after %d restarts", outcome, n.Restarts())
		}
	}
	n.expectRunning("maxPods", "200")
}

func TestAChangeThatStopsTheKubeletIsUndoneWithItsStateFiles(t *testing.T) {
	n := start(t, files{cpuState: "none"})
	before := n.files()
	n.Behave(kubelettest.Behaviour{Crash: func(settings kubelet.Fields) string {
		if settings["cpuManagerPolicy"].Text() != "static" {
			return ""
		}
		hosttest.Write(t, n.Host, files{cpuState: "static"})
		return "not enough cpus"
	}})
	_, err := n.run(n.mustPlan(static, Options{Drained: true}))
	expectError(t, err, "not enough cpus\"\nthe change is undone")
	n.expectFiles(before)
	n.expectRunning("cpuManagerPolicy", "none")
}

func TestStateFilesAreDiscardedOnlyOnADrainedNode(t *testing.T) {
	for _, drained := range []bool{false, true} {
		n := start(t, files{cpuState: "none"})
		n.apply(static, Options{Drained: drained})
		if n.Host.Exists(cpuState) == drained {
			t.Errorf("with drained %t, that the state file exists is %[1]t too", drained)
		}
	}
}

func TestAValueThatTheKubeletDoesNotReportIsUndone(t *testing.T) {
	n := start(t, nil)
	before := n.files()
	n.Behave(kubelettest.Behaviour{Report: func(settings kubelet.Fields) { settings["maxPods"] = "110" }})
	_, err := n.run(n.mustPlan("maxPods: 200", Options{}))
	expectError(t, err, "reports that maxPods is 110, not 200")
	n.expectFiles(before)
}

func TestAClosedConfigzIsSaidAndTheChangeStands(t *testing.T) {
	n := start(t, nil)
	n.Behave(kubelettest.Behaviour{ConfigzStatus: http.StatusForbidden})
	outcome := n.apply("maxPods: 200", Options{})
	expectFinding(t, outcome.Findings, "warning kubelet-not-read-back")
	if outcome.ReadBack {
		t.Error("the values count as read back")
	}
	n.expectRunning("maxPods", "200")
}

func TestAKubeletThatCannotBeAskedIsRestartedForAValueThatOnlyItsFilesHave(t *testing.T) {
	n := start(t, nil)
	n.Behave(kubelettest.Behaviour{ConfigzStatus: http.StatusForbidden})
	hosttest.Write(t, n.Host, files{host.KubeletConfig: head + "maxPods: 200"})
	for range 2 {
		n.apply("maxPods: 200", Options{})
		if n.Restarts() != 1 {
			t.Errorf("%d restarts, want 1", n.Restarts())
		}
	}
	n.expectRunning("maxPods", "200")
}

func TestAServerThatStopsAnsweringUndoesAChangeUnlessItAwaitsItsCertificate(t *testing.T) {
	run := func(change string) (Outcome, error) {
		n := start(t, nil)
		n.Timeout = time.Nanosecond
		plan := n.mustPlan(change, Options{})
		n.Behave(kubelettest.Behaviour{ConfigzStatus: http.StatusInternalServerError})
		return n.run(plan)
	}
	_, err := run("maxPods: 200")
	expectError(t, err, "answered before the change, and now does not")
	outcome, err := run("serverTLSBootstrap: true")
	must(t, err)
	expectFinding(t, outcome.Findings, "until its serving certificate is approved")
}

func TestAWayBackThatFailsTooIsNotCalledUndone(t *testing.T) {
	n := start(t, nil)
	before := n.files()
	n.Behave(kubelettest.Behaviour{Crash: func(kubelet.Fields) string { return "no runtime" }})
	_, err := n.run(n.mustPlan("maxPods: 200", Options{}))
	expectError(t, err, "the way back failed too: the earlier files are back, but the kubelet exited")
	n.expectFiles(before)
}

func TestAnInterruptUndoesTheChange(t *testing.T) {
	n := start(t, nil)
	before, plan := n.files(), n.mustPlan("maxPods: 200", Options{})
	ctx, interrupt := context.WithCancel(t.Context())
	n.Behave(kubelettest.Behaviour{Crash: func(kubelet.Fields) string { interrupt(); return "" }})
	_, err := n.trial().Run(ctx, plan)
	expectError(t, err, "context canceled\nthe change is undone")
	n.expectFiles(before)
	n.expectRunning("maxPods", "110")
}

func TestAFaultOrAKillAtAnyStepEndsInTheOldStateOrTheNew(t *testing.T) {
	const request = static + "maxPods: 200"
	options := Options{MoveFlags: true, Drained: true}
	initial := files{extraArgs: "KUBELET_EXTRA_ARGS=--max-pods=90\n", cpuState: "none"}
	for name, strike := range map[string]func() error{
		"fault": func() error { return errors.New("the disk is full") },
		"kill":  func() error { runtime.Goexit(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			for at, struck := 1, true; struck; at++ {
				n := start(t, initial)
				before, plan, steps := n.files(), n.mustPlan(request, options), 0
				n.Host.Gate.Before = func(string) error {
					steps++
					if steps == at {
						return strike()
					}
					return nil
				}
				var process sync.WaitGroup
				process.Go(func() { _, _ = n.trial().Run(t.Context(), plan) })
				process.Wait()
				struck, n.Host.Gate.Before = steps >= at, nil
				_, err := n.trial().Guard(t.Context())
				must(t, err)

				want := before
				if n.Running("maxPods") == "200" {
					want[extraArgs] = "KUBELET_EXTRA_ARGS=\n"
					want[host.LocalDropIn] = localHeader + head + "cpuManagerPolicy: static\nkubeReserved:\n  cpu: 500m\nmaxPods: 200\n"
					delete(want, cpuState)
				} else {
					n.expectRunning("maxPods", "90")
					if !struck {
						t.Error("an undisturbed change did not stand")
					}
				}
				n.expectFiles(want)
				expectFinding(t, Interrupted(n.Host), "")
				if t.Failed() {
					t.Fatalf("after step %d", at)
				}
			}
		})
	}
}

func TestAChangeThatWasCutOffIsReportedUntilItIsUndone(t *testing.T) {
	n := start(t, nil)
	expectFinding(t, Interrupted(n.Host), "")
	n.apply("maxPods: 150", Options{})
	expectFinding(t, Interrupted(n.Host), "")

	plan := n.mustPlan("maxPods: 200", Options{})
	n.Host.Gate.Before = func(step string) error {
		if step == "run systemctl daemon-reload" {
			runtime.Goexit()
		}
		return nil
	}
	var process sync.WaitGroup
	process.Go(func() { _, _ = n.trial().Run(t.Context(), plan) })
	process.Wait()
	n.Host.Gate.Before = nil
	expectFinding(t, Interrupted(n.Host), " kubelet-change-interrupted kubelet.service: a change is under way or was cut off")

	if undone, err := n.trial().Guard(t.Context()); !undone || err != nil {
		t.Errorf("undone is %t, and the error %v", undone, err)
	}
	expectFinding(t, Interrupted(n.Host), "")
	n.expectRunning("maxPods", "150")
}

func TestAChangeThatRemovesTheDropInCanBeUndone(t *testing.T) {
	n := start(t, nil)
	n.apply("maxPods: 200", Options{})
	before := n.files()
	n.Behave(kubelettest.Behaviour{Crash: func(settings kubelet.Fields) string {
		if settings["maxPods"] == "200" {
			return ""
		}
		return "too few pods"
	}})
	_, err := n.run(n.mustPlan("maxPods: null", Options{}))
	expectError(t, err, "the change is undone")
	n.expectFiles(before)

	n.Behave(kubelettest.Behaviour{})
	n.apply("maxPods: null", Options{})
	plan, err := PlanRollback(n.Host, n.baseline(), Options{})
	must(t, err)
	_, err = n.run(plan)
	must(t, err)
	n.expectFiles(before)
}

func TestAFlagsNameIsToldFromAFieldAfterAnotherProblem(t *testing.T) {
	_, err := ParseRequest("change.yaml", []byte("eventBurst: many\nmax-pods: 200\n"))
	expectError(t, err, "max-pods: is not a known key\n  fix: max-pods is a flag's name; the field is maxPods")
}

func TestADryRunReportsAndChangesNothing(t *testing.T) {
	n := start(t, nil)
	var report strings.Builder
	n.Host.Gate = &change.Gate{DryRun: true, Report: &report}
	before := hosttest.Files(t, n.Host, "/")
	n.apply("maxPods: 200", Options{})
	if !maps.Equal(before, hosttest.Files(t, n.Host, "/")) || len(n.Machine.Ran()) > 0 {
		t.Errorf("the dry run changed files, or ran %q", n.Machine.Ran())
	}
	if got := report.String(); !strings.Contains(got, host.LocalDropIn) || !strings.Contains(got, "systemctl restart kubelet") {
		t.Errorf("the dry run says %q", got)
	}
}

func TestRollbackGoesBackOneChangeAtATime(t *testing.T) {
	n := start(t, files{extraArgs: "KUBELET_EXTRA_ARGS='--max-pods 90' \n"})
	before := n.files()
	n.apply("maxPods: 200", Options{MoveFlags: true})
	n.apply("maxPods: 300", Options{})
	for _, want := range []string{"200", "90"} {
		plan, err := PlanRollback(n.Host, n.baseline(), Options{})
		must(t, err)
		_, err = n.run(plan)
		must(t, err)
		n.expectRunning("maxPods", want)
	}
	n.expectFiles(before)
	_, err := PlanRollback(n.Host, n.baseline(), Options{})
	expectError(t, err, "no change by `kubelet apply` to undo")
}

func TestRollbackDoesNotLoseALaterEdit(t *testing.T) {
	n := start(t, nil)
	n.apply("maxPods: 200", Options{})
	hosttest.Write(t, n.Host, files{host.LocalDropIn: head + "maxPods: 200\neventBurst: 7"})
	_, err := PlanRollback(n.Host, n.baseline(), Options{})
	expectError(t, err, "was edited after the last change")
}

func TestANewerJournalIsRefused(t *testing.T) {
	n := start(t, files{journalFile.Path(): `{"version": 2, "state": {}}`})
	_, err := n.run(n.mustPlan("maxPods: 200", Options{}))
	expectError(t, err, "has format 2")
	n.expectRunning("maxPods", "110")
}
