//go:build realbin

package rollout

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
)

func TestRollout(t *testing.T) {
	client := apiServer(t)
	for name, scenario := range map[string]func(*testing.T, *fleet){
		"reaches every node, and those that join later":  reachesAll,
		"returns a removed setting to its default":       removesSetting,
		"stops at the canary, which never tries again":   stopsAtCanary,
		"goes no further than a canary that is unwell":   unwellCanary,
		"says that a failed node was not uncordoned":     cordonStays,
		"leaves other pools and kubeadm's record alone":  keepsToPool,
		"resumes after a fault at any step":              resumes,
		"lifts its own cordon and no other":              drains,
		"changes nothing in a dry run":                   dryRun,
		"refuses nodes that cannot take part":            refusesNodes,
		"runs under the cluster's lock":                  underLock,
		"names an agent that does not answer":            silentAgent,
		"fails where a flag hides a setting":             hiddenByFlag,
		"says when the values were not read back":        notReadBack,
		"has an agent that restores its lost drop-in":    lostDropIn,
		"has an agent that refuses another pool's files": wrongPool,
	} {
		t.Run(name, func(t *testing.T) { scenario(t, newFleet(t, client, "cp-1", "w-1", "w-2")) })
	}
}

func reachesAll(t *testing.T, f *fleet) {
	file := clusterFile("maxPods: 160", "maxPods: 250")
	must(t, f.rollOut(file, Options{}))
	f.expectRunning("maxPods", "160 250 250")
	expect(t, "kubeadm's record", f.kubeadmSettings(), "cgroupDriver: systemd\nmaxPods: 160\nsyncFrequency: 0s\n")
	expect(t, "a revision is immutable", *f.revisions()[0].Immutable, true)

	f.join("w-3")
	f.await("w-3", func(status NodeStatus) bool { return status.State == Applied })
	must(t, f.rollOut(file, Options{}))
	f.expectRunning("maxPods", "160 250 250 250")
	f.expectRestarts("1 1 1 1")
}

func removesSetting(t *testing.T, f *fleet) {
	must(t, f.rollOut(clusterFile("maxPods: 150, evictionHard: {memory.available: 1Gi}", "podsPerCore: 9"), Options{}))
	f.expectRunning("evictionHard.nodefs.available", "  ")
	must(t, f.rollOut(clusterFile("", ""), Options{}))
	f.expectRunning("maxPods", "110 110 110")
	f.expectRunning("podsPerCore", "  ")
	f.expectRunning("evictionHard.nodefs.available", "10% 10% 10%")
	expect(t, "kubeadm's record", f.kubeadmSettings(), "cgroupDriver: systemd\nsyncFrequency: 0s\n")
	expect(t, "revisions that are kept", len(f.revisions()), 2)
}

func stopsAtCanary(t *testing.T, f *fleet) {
	f.kubelets["w-1"].Behave(kubelettest.Behaviour{Crash: func(settings kubelet.Fields) string {
		return map[kubelet.Value]string{"666": "too many"}[settings["maxPods"]]
	}})
	bad := clusterFile("maxPods: 666", "")
	expect(t, "the rollout stopped", errors.Is(f.rollOut(bad, Options{MaxUnavailable: 5}), ErrStopped), true)
	f.expectStates("unassigned failed unassigned")
	f.expectRunning("maxPods", "150 150 150")
	expect(t, "kubeadm's record", f.kubeadmSettings(), strings.TrimPrefix(initialConfig, kubelettest.Head))
	f.eventually("an Event", func() bool {
		events, err := f.client.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=KubeletRevisionFailed"})
		// The last Event of an earlier scenario may have arrived after the cluster was emptied.
		return err == nil && slices.ContainsFunc(events.Items, func(event corev1.Event) bool {
			return strings.Contains(event.Message, "too many")
		})
	})

	// Neither a new agent process nor a lost report makes it try again.
	f.stop["w-1"]()
	f.patch("w-1", `{"metadata":{"annotations":{"`+reportKey+`":null}}}`)
	f.startAgent("w-1")
	f.await("w-1", func(status NodeStatus) bool { return status.State == Failed })
	expectError(t, f.rollOut(bad, Options{}), "kubelet-revision-failed")
	f.expectRestarts("0 2 0")

	f.kubelets["w-1"].Behave(kubelettest.Behaviour{})
	must(t, f.rollOut(bad, Options{Retry: true}))
	f.expectRunning("maxPods", "666 666 666")
}

func unwellCanary(t *testing.T, f *fleet) {
	bad, good := clusterFile("maxPods: 1", ""), clusterFile("maxPods: 160", "")
	r, plan := f.plan(bad, Options{})
	must(t, r.publish(t.Context(), r.revisions["w"]))
	must(t, r.runStep(t.Context(), plan, []string{"w-2"}))
	f.patch("w-2", `{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`, "status")
	expectError(t, f.rollOut(bad, Options{}), "so the revision may be at fault")
	f.expectRunning("maxPods", "150 150 1")

	r, plan = f.plan(good, Options{Retry: true})
	must(t, plan.Findings.Err())
	expect(t, "steps", fmt.Sprint(plan.Steps), "[[w-2] [w-1] [cp-1]]")
	f.patch("w-2", `{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`, "status")
	must(t, r.Run(t.Context(), plan))
	f.expectRunning("maxPods", "160 160 160")
}

func cordonStays(t *testing.T, f *fleet) {
	hosttest.Write(t, f.kubelets["w-1"].Host, map[string]string{kubelettest.ExtraArgs: "KUBELET_EXTRA_ARGS=--max-pods=90"})
	r, plan := f.plan(clusterFile("maxPods: 160", ""), Options{Drain: true})
	var said strings.Builder
	r.Progress = term.NewProgress(&said)
	r.Gate.Before = func(step string) error {
		return map[string]error{"uncordon Node w-1": errors.New("the connection is lost")}[step]
	}
	err := r.Run(t.Context(), plan)
	expectError(t, err, "uncordon Node w-1: the connection is lost")
	expect(t, "the status tells all", errors.Is(err, ErrStopped), false)
	expect(t, "the cordon is named", strings.Contains(said.String(), "w-1 stays cordoned"), true)
	f.expectCordons("false true false")
}

func keepsToPool(t *testing.T, f *fleet) {
	file := clusterFile("maxPods: 160", "")
	must(t, f.rollOut(file, Options{Pool: "w"}))
	f.expectRunning("maxPods", "150 160 160")
	expect(t, "kubeadm has the value before every pool has proved it", strings.Contains(f.kubeadmSettings(), "160"), false)
	must(t, f.rollOut(file, Options{Pool: "cp"}))
	expect(t, "kubeadm has the value in the end", strings.Contains(f.kubeadmSettings(), "160"), true)
}

func resumes(t *testing.T, f *fleet) {
	// Each run is cut off after one to four changes.
	for run, err := 0, errors.New("not begun"); err != nil; run++ {
		if run > 50 {
			t.Fatalf("the rollout makes no progress: %v", err)
		}
		r, plan := f.plan(clusterFile("maxPods: 160", ""), Options{Drain: true})
		steps := 0
		r.Gate.Before = func(string) error {
			steps++
			if steps > 1+run%4 {
				return errors.New("the connection is lost")
			}
			return nil
		}
		err = r.Run(t.Context(), plan)
	}
	f.expectRunning("maxPods", "160 160 160")
	f.expectRestarts("1 1 1")
	f.expectCordons("false false false")
}

func drains(t *testing.T, f *fleet) {
	const state = "/var/lib/kubelet/cpu_manager_state"
	hosttest.Write(t, f.kubelets["w-1"].Host, map[string]string{state: "none"})
	f.patch("w-2", `{"spec":{"unschedulable":true}}`)
	must(t, f.rollOut(clusterFile("maxPods: 150", "cpuManagerPolicy: static, kubeReserved: {cpu: 500m}"), Options{Drain: true}))
	f.expectRunning("cpuManagerPolicy", "none static static")
	f.expectCordons("false false true")
	expect(t, "the CPU manager's old state is kept", f.kubelets["w-1"].Host.Exists(state), false)
}

func dryRun(t *testing.T, f *fleet) {
	r, plan := f.plan(clusterFile("maxPods: 160", ""), Options{Drain: true})
	var report strings.Builder
	r.Gate = &change.Gate{DryRun: true, Report: &report}
	report.WriteString(plan.Describe())
	must(t, r.Run(t.Context(), plan))
	for _, text := range []string{
		"maxPods   150    160", "Step 3: cp-1", "would drain Node w-2", "would edit ConfigMap kube-system/kubelet-config (maxPods)",
	} {
		if !strings.Contains(report.String(), text) {
			t.Errorf("the dry run lacks %q:\n%s", text, &report)
		}
	}
	f.expectStates("unassigned unassigned unassigned")
	f.expectCordons("false false false")
	expect(t, "revisions", len(f.revisions()), 0)
}

func refusesNodes(t *testing.T, f *fleet) {
	f.stop["w-1"]()
	f.patch("w-1", `{"metadata":{"annotations":null}}`)
	f.patch("w-2", `{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`, "status")
	_, plan := f.plan(clusterFile("maxPods: 160", ""), Options{})
	expectError(t, plan.Findings[:1].Err(), "w-1: has no agent")
	expectError(t, plan.Findings[1:].Err(), "w-2: is not Ready")
	expect(t, "steps", fmt.Sprint(plan.Steps), "[[cp-1]]")

	f.patch("cp-1", `{"status":{"nodeInfo":{"kubeletVersion":"v1.31.4"}}}`, "status")
	_, err := Rollout{Target: target(t, clusterFile("singleProcessOOMKill: true", ""), Options{}), Client: f.client}.Plan(t.Context(), nil)
	expectError(t, err, "it came with 1.32 (Node cp-1 runs 1.31.4)")
}

func silentAgent(t *testing.T, f *fleet) {
	f.stop["w-1"]()
	expectError(t, f.rollOut(clusterFile("maxPods: 160", ""), Options{NodeTimeout: 10 * time.Second}),
		"Node w-1: --node-timeout 10s has passed, and its agent has not answered")
	f.expectStates("unassigned pending unassigned")
}

func hiddenByFlag(t *testing.T, f *fleet) {
	hosttest.Write(t, f.kubelets["w-1"].Host, map[string]string{kubelettest.ExtraArgs: "KUBELET_EXTRA_ARGS=--max-pods=90"})
	expect(t, "the rollout stopped", errors.Is(f.rollOut(clusterFile("maxPods: 160", ""), Options{}), ErrStopped), true)
	expectError(t, errors.New(nodeStatus(f.node("w-1")).Error), "--max-pods in /etc/default/kubelet would hide")
	f.expectRestarts("0 0 0")
}

func notReadBack(t *testing.T, f *fleet) {
	f.kubelets["w-2"].Behave(kubelettest.Behaviour{ConfigzStatus: http.StatusForbidden})
	must(t, f.rollOut(clusterFile("maxPods: 160", ""), Options{}))
	snapshot, err := f.client.Read(t.Context(), kube.Nodes)
	must(t, err)
	findings := StatusOf(snapshot).Findings
	if len(findings) != 1 || findings[0].Check != "kubelet-not-read-back" || findings[0].Subject != "w-2" {
		t.Errorf("the findings are %+v", findings)
	}
}

func lostDropIn(t *testing.T, f *fleet) {
	must(t, f.rollOut(clusterFile("maxPods: 160", ""), Options{}))
	f.stop["w-1"]()
	k := f.kubelets["w-1"]
	must(t, k.Host.Remove(host.RolloutDropIn))
	must(t, k.Restart(t.Context()))
	f.expectRunning("maxPods", "160 150 160")
	f.startAgent("w-1")
	f.eventually("the revision's value", func() bool { return k.Running("maxPods") == "160" })
}

func wrongPool(t *testing.T, f *fleet) {
	r, _ := f.plan(clusterFile("", "maxPods: 250"), Options{})
	must(t, r.publish(t.Context(), r.revisions["w"]))
	f.patch("cp-1", `{"metadata":{"annotations":{"`+assignmentKey+`":"{\"version\":1,\"revision\":\"`+r.revisions["w"].Name()+`\"}"}}}`)
	status := f.await("cp-1", func(status NodeStatus) bool { return status.State == Failed })
	expectError(t, errors.New(status.Error), `the revision is for pool "w"`)
	f.expectRestarts("0 0 0")
}

func (f *fleet) patch(name, patch string, subresource ...string) {
	f.t.Helper()
	_, err := f.client.CoreV1().Nodes().Patch(f.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	must(f.t, err)
}

func (f *fleet) expectCordons(want string) {
	f.t.Helper()
	expect(f.t, "cordons", f.each(func(name string) string { return fmt.Sprint(f.node(name).Spec.Unschedulable) }), want)
}
