//go:build realbin

package rollout

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

func TestUpdate(t *testing.T) {
	client := apiServer(t)
	for name, scenario := range map[string]func(*testing.T, *upFleet){
		"goes over SSH from the canary to the control plane": updatesOverSSH,
		"goes through the agents where it can":               updatesByAgent,
		"overrules an agent that is no longer asked for":     updatesPastAgent,
		"stops at a canary that fails":                       updateStops,
		"goes no further than a canary that is unwell":       updateStopsAtUnwell,
		"leaves out nodes that are down or not Ready":        updateLeavesOut,
		"changes flags, a canary first":                      updatesFlags,
		"resumes after a kill at any step":                   updateResumes,
	} {
		t.Run(name, func(t *testing.T) { scenario(t, &upFleet{fleet: newFleet(t, client, "cp-1", "w-1", "w-2")}) })
	}
}

// upFleet calls the node's own code in place of SSH.
type upFleet struct {
	*fleet
	down string
	// after runs once a node has applied the bundle.
	after func(node string)

	mu      sync.Mutex
	reached []string
}

func withoutAgents(file string) string {
	return strings.Replace(file, "dynamicKubeletConfig: true\n", "", 1)
}

func (f *upFleet) planOn(ctx context.Context, cluster *bootstrap.Cluster, node string, drained bool) (*reconfig.Plan, error) {
	clusterWide, dropIns, errRender := templates.Kubelet(cluster)
	before, errRead := reconfig.ReadBaseline(ctx, f.kubelets[node].Service)
	if err := errors.Join(errRender, errRead); err != nil {
		return nil, err
	}
	pool, _, _ := strings.Cut(node, "-")
	return reconfig.PlanRendered(before, reconfig.Rendered{
		Cluster: []byte(clusterWide), DropIn: []byte(dropIns[pool]), Services: cluster.Network.Services()[0],
	}, reconfig.Options{Drained: drained})
}

func (f *upFleet) planUp(file string) *Update {
	f.t.Helper()
	cluster, pending := parse(f.t, file), map[string][]reconfig.SettingChange{}
	for _, name := range f.names {
		plan, err := f.planOn(f.t.Context(), cluster, name, false)
		must(f.t, err)
		pending[name] = plan.Differences
	}
	delete(pending, f.down)
	update, err := PlanUpdate(f.t.Context(), f.client, &bootstrap.Plan{Cluster: cluster}, pending)
	must(f.t, err)
	update.rollout.Interval = 20 * time.Millisecond
	return update
}

func (f *upFleet) run(ctx context.Context, update *Update, gate *change.Gate) error {
	f.reached = nil
	apply := func(ctx context.Context, node string, drained bool) error {
		f.mu.Lock()
		f.reached = append(f.reached, node)
		f.mu.Unlock()
		plan, err := f.planOn(ctx, update.plan.Cluster, node, drained)
		if err == nil {
			_, err = reconfig.Trial{Service: f.kubelets[node].Service}.Run(ctx, plan)
		}
		if f.after != nil {
			f.after(node)
		}
		return err
	}
	return update.Run(ctx, UpdateOptions{Gate: gate, MaxUnavailable: 1, ApplyBundle: apply})
}

func (f *upFleet) up(file string) error { return f.run(f.t.Context(), f.planUp(file), &change.Gate{}) }

func (f *upFleet) expectDiffs(file, want string) {
	f.t.Helper()
	expect(f.t, "the plan", fmt.Sprint(f.planUp(file).Diffs()), want)
}

func (f *upFleet) expectReached(want string) {
	f.t.Helper()
	expect(f.t, "reached over SSH", strings.Join(f.reached, " "), want)
}

func (f *upFleet) setReady(node, status string) {
	f.patch(node, `{"status":{"conditions":[{"type":"Ready","status":"`+status+`"}]}}`, "status")
}

func updatesOverSSH(t *testing.T, f *upFleet) {
	f.expectDiffs(withoutAgents(clusterFile("maxPods: 150", "")), "[]")
	hosttest.Write(t, f.kubelets["w-2"].Host, map[string]string{host.LocalDropIn: kubelettest.Head + "podsPerCore: 4\n"})
	must(t, f.kubelets["w-2"].Restart(t.Context()))
	file := withoutAgents(clusterFile("seccompDefault: true", "podsPerCore: 9"))
	f.expectDiffs(file, "[{cp maxPods from 150 to 110\nseccompDefault from false to true\n"+
		"kubeadm's kubelet-config: maxPods from 150 to unset\nkubeadm's kubelet-config: seccompDefault from unset to true} "+
		"{w maxPods from 150 to 110\npodsPerCore from unset to 9 (w-1)\nseccompDefault from false to true}]")
	must(t, f.up(file))
	f.expectReached("w-1 w-2 cp-1")
	f.expectRunning("maxPods", "110 110 110")
	f.expectRunning("podsPerCore", " 9 4")
	expect(t, "kubeadm's record", f.kubeadmSettings(), "cgroupDriver: systemd\nseccompDefault: true\nsyncFrequency: 0s\n")
	expect(t, "a mark is left", metav1.HasAnnotation(f.node("w-1").ObjectMeta, assignmentKey), false)
	expect(t, "revisions", len(f.revisions()), 0)
	f.expectDiffs(file, "[]")
}

func updatesByAgent(t *testing.T, f *upFleet) {
	f.expectDiffs(clusterFile("maxPods: 150", ""), "[]")
	file := clusterFile("maxPods: 160", "podsPerCore: 9")
	must(t, f.up(file))
	f.expectReached("")
	f.expectRunning("maxPods", "160 160 160")
	f.expectDiffs(file, "[]")
	_, plan := f.plan(file, Options{})
	expect(t, "steps left for a rollout", len(plan.Steps), 0)

	// The agent does not take seccompDefault, and one restart makes both changes.
	file = clusterFile("maxPods: 160", "podsPerCore: 8, seccompDefault: true")
	must(t, f.up(file))
	f.expectReached("w-1 w-2")
	f.expectRunning("podsPerCore", " 8 8")
	f.expectRunning("seccompDefault", "false true true")
	f.expectRestarts("1 2 2")
	f.expectStates("applied applied applied")
	expect(t, "revisions that are kept", len(f.revisions()), 2)
	f.expectDiffs(file, "[]")
}

func updatesPastAgent(t *testing.T, f *upFleet) {
	must(t, f.rollOut(clusterFile("maxPods: 160", ""), Options{}))
	file := withoutAgents(clusterFile("maxPods: 170", ""))
	must(t, f.up(file))
	f.stop["w-1"]()
	f.patch("w-1", `{"metadata":{"annotations":{"`+reportKey+`":null}}}`)
	f.startAgent("w-1")
	f.await("w-1", func(status NodeStatus) bool { return status.State == Applied })
	f.expectRunning("maxPods", "170 170 170")
	f.expectDiffs(file, "[]")
}

func updateStops(t *testing.T, f *upFleet) {
	f.kubelets["w-1"].Behave(kubelettest.Behaviour{Crash: func(settings kubelet.Fields) string {
		return map[kubelet.Value]string{"666": "too many"}[settings["maxPods"]]
	}})
	bad, good := clusterFile("maxPods: 666", "cpuManagerPolicy: static, kubeReserved: {cpu: 500m}"), clusterFile("maxPods: 150", "")
	expectError(t, f.up(withoutAgents(bad)), "too many")
	f.expectReached("w-1")
	f.expectCordons("false false false")
	f.expectDiffs(good, "[]")

	expectError(t, f.up(bad), "too many")
	f.expectStates("unassigned failed unassigned")
	f.expectRunning("maxPods", "150 150 150")
	f.expectCordons("false false false")
	expect(t, "kubeadm's record", f.kubeadmSettings(), strings.TrimPrefix(initialConfig, kubelettest.Head))

	f.kubelets["w-1"].Behave(kubelettest.Behaviour{})
	must(t, f.up(bad))
	f.expectRunning("maxPods", "666 666 666")
}

func updateStopsAtUnwell(t *testing.T, f *upFleet) {
	f.after = func(node string) {
		ready := "True"
		if f.kubelets[node].Running("maxPods") == "1" {
			ready = "False"
		}
		f.setReady(node, ready)
	}
	for range 2 {
		update := f.planUp(withoutAgents(clusterFile("maxPods: 1", "")))
		update.rollout.NodeTimeout = 3 * time.Second
		expectError(t, f.run(t.Context(), update, &change.Gate{}), "Node w-1: it is not Ready")
		f.expectRunning("maxPods", "150 1 150")
	}
	must(t, f.up(withoutAgents(clusterFile("maxPods: 160", ""))))
	f.expectRunning("maxPods", "160 160 160")
}

func updateLeavesOut(t *testing.T, f *upFleet) {
	f.down = "w-1"
	f.setReady("w-2", "False")
	file := withoutAgents(clusterFile("maxPods: 160", ""))
	findings := f.planUp(file).Findings()
	expect(t, "findings", fmt.Sprint(len(findings), " ", findings[0].Severity, " ", findings[0].Subject), "1 warning w-2")
	expectError(t, f.up(file), "kubelet-node-not-ready")
	f.expectRunning("maxPods", "160 150 150")
	f.down = ""
	f.setReady("w-2", "True")
	must(t, f.up(file))
	f.expectReached("w-1 w-2")
	f.expectDiffs(file, "[]")
}

func updateResumes(t *testing.T, f *upFleet) {
	const state = "/var/lib/kubelet/cpu_manager_state"
	f.patch("w-2", `{"spec":{"unschedulable":true}}`)
	for _, file := range []string{
		withoutAgents(clusterFile("maxPods: 160", "cpuManagerPolicy: static, kubeReserved: {cpu: 500m}")), clusterFile("maxPods: 170", ""),
	} {
		hosttest.Write(t, f.kubelets["w-1"].Host, map[string]string{state: "of the earlier policy"})
		for run, err := 0, errors.New("not begun"); err != nil; run++ {
			if run > 60 {
				t.Fatalf("the update makes no progress: %v", err)
			}
			// Once the context has ended, the run cleans up nothing but its lock.
			ctx, kill := context.WithCancel(t.Context())
			steps := 0
			err = f.run(ctx, f.planUp(file), &change.Gate{Before: func(step string) error {
				if strings.Contains(step, "Lease") {
					return nil
				}
				steps++
				if steps > 1+run%8 {
					kill()
				}
				return ctx.Err()
			}})
			kill()
		}
		f.expectCordons("false false true")
		expect(t, "the CPU manager's old state is kept", f.kubelets["w-1"].Host.Exists(state), false)
		f.expectDiffs(file, "[]")
	}
	f.expectRunning("maxPods", "170 170 170")
	f.expectRestarts("2 2 2")
}

func updatesFlags(t *testing.T, f *upFleet) {
	verbose := []reconfig.FlagChange{{Name: "v", To: []string{"2"}}}
	run := func(onNode func(node string) error, nodes ...string) (bootstrap.Findings, error) {
		pending := map[string][]reconfig.FlagChange{}
		for _, node := range nodes {
			pending[node] = verbose
		}
		update := f.planUp(clusterFile("maxPods: 150", ""))
		update.rollout.NodeTimeout, f.reached = time.Second, nil
		apply := func(ctx context.Context, node string) error {
			f.reached = append(f.reached, node)
			held, err := update.rollout.lockLeft(ctx)
			expect(t, "the lock is held", held, true)
			return errors.Join(err, onNode(node))
		}
		return update.RunFlags(t.Context(), pending, UpdateOptions{Gate: &change.Gate{}, ApplyFlags: apply})
	}
	becomes := func(ready string) func(string) error {
		return func(node string) error {
			f.setReady(node, ready)
			return nil
		}
	}

	_, err := run(func(string) error { return errors.New("undone") }, f.names...)
	expectError(t, err, "undone")
	f.expectReached("w-1")
	f.expectDiffs(clusterFile("maxPods: 150", ""), "[]")

	// A canary that has its flags and is unwell stops the next run too.
	for _, pending := range [][]string{f.names, {"cp-1", "w-2"}} {
		_, err = run(becomes("False"), pending...)
		expectError(t, err, "Node w-1: it is not Ready")
		f.expectReached("w-1")
	}

	f.setReady("w-2", "False")
	leftOut, err := run(becomes("True"), f.names...)
	must(t, err)
	f.expectReached("w-1 cp-1")
	expectError(t, leftOut.Err(), "w-2")
	f.expectDiffs(clusterFile("maxPods: 150", ""), "[]")
}
