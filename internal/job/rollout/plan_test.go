package rollout

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

func TestStepsGoFromOneCanaryToTheControlPlanes(t *testing.T) {
	for _, c := range []struct{ nodes, want string }{
		{"cp-1 cp-2 w-1 w-2 w-3 w-4", "[[w-1] [w-2 w-3] [w-4] [cp-1] [cp-2]]"},
		{"a-1 a-2 b-1 b-2", "[[a-1] [b-1] [a-2 b-2]]"},
		{"w-1:done w-2 w-3", "[[w-2 w-3]]"},
		{"w-1 w-2 w-3:begun", "[[w-3] [w-1 w-2]]"},
		{"cp-1 cp-2:failed w-1 w-2:failed", "[[w-2] [w-1] [cp-2] [cp-1]]"},
		{"cp-1:done w-1:done", "[]"},
		{"w-1 w-2 w-3:unwell", "[[w-3] [w-1 w-2]]"},
	} {
		var members []member
		for word := range strings.FieldsSeq(c.nodes) {
			name, state, _ := strings.Cut(word, ":")
			pool, _, _ := strings.Cut(name, "-")
			m := member{NodeStatus: NodeStatus{Name: name, State: Applied, Assigned: "old", Active: "old"}, revision: pool}
			m.node = nodeThatIs(state != "unwell")
			if pool == "cp" {
				m.node.Labels = map[string]string{kube.LabelControlPlane: ""}
			}
			switch state {
			case "done":
				m.Assigned, m.Active = pool, pool
			case "begun":
				m.Assigned, m.State = pool, Applying
			case "failed":
				m.Assigned, m.State = "bad", Failed
			}
			members = append(members, m)
		}
		expect(t, c.nodes, fmt.Sprint(steps(members, 2)), c.want)
	}
}

func nodeThatIs(ready bool) *corev1.Node {
	node := &corev1.Node{}
	if ready {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	}
	return node
}

func TestANodeThatIsNotReadyProvesNothingAndCanBeMendedOrLeftOut(t *testing.T) {
	applied := func(revision string) NodeStatus {
		return NodeStatus{State: Applied, Assigned: revision, Active: revision}
	}
	retry := Options{Retry: true}
	ignored := Options{Retry: true, IgnoreChecks: []string{"kubelet-node-not-ready"}}
	pending := NodeStatus{State: Pending, Assigned: "new", Active: "old"}
	for name, c := range map[string]struct {
		status   NodeStatus
		options  Options
		finished string
		// refusal is empty for a node that takes part.
		refusal string
	}{
		"a canary":                  {status: applied("new"), options: retry, refusal: "has applied new and is not Ready"},
		"after a finished rollout":  {status: applied("new"), finished: "new"},
		"with an earlier revision":  {status: applied("old"), refusal: "is not Ready"},
		"with --retry":              {status: applied("old"), options: retry},
		"with --retry, but ignored": {status: applied("old"), options: ignored, refusal: "is not Ready"},
		"after a failure":           {status: NodeStatus{State: Failed, Assigned: "bad"}},
		"lost during the rollout":   {status: pending, options: retry, refusal: "is not Ready"},
	} {
		t.Run(name, func(t *testing.T) {
			c.status.Pool = "w"
			plan := &Plan{
				finished: map[string]string{"w": c.finished},
				members:  map[string]member{"w-1": {NodeStatus: c.status, node: nodeThatIs(false), revision: "new"}},
			}
			expect(t, "it takes part", len(Rollout{Target: &Target{Options: c.options}}.eligible(plan)) == 1, c.refusal == "")
			if c.refusal != "" {
				expectError(t, plan.Findings.Err(), c.refusal)
			}
		})
	}
}

func TestWrongOptionsAreRefusedBeforeTheClusterIsAsked(t *testing.T) {
	for says, options := range map[string]Options{
		`there is no pool "gpu"`: {Pool: "gpu", MaxUnavailable: 1, NodeTimeout: time.Minute},
		"--max-unavailable":      {NodeTimeout: time.Minute},
		"--node-timeout":         {MaxUnavailable: 1},
	} {
		_, err := NewTarget(parse(t, clusterFile("", "")), options)
		expectError(t, err, says)
	}
	_, err := NewTarget(parse(t, strings.Replace(clusterFile("", ""), "Config: true", "Config: false", 1)), Options{})
	expectError(t, err, "no node runs the agent")
}

func TestAFieldThatTheAgentDoesNotTakeIsNeverPassedOver(t *testing.T) {
	for _, c := range []struct{ recorded, all, workers, want string }{
		{"{cgroupDriver: systemd, clusterDNS: [10.96.0.10], syncFrequency: 0s, maxPods: 5}", "", "", ""},
		{"serverTLSBootstrap: true", "serverTLSBootstrap: true", "", ""},
		{"{}", "enforceNodeAllocatable: []", "", "warning pool cp;warning pool w;"},
		{"{}", "serverTLSBootstrap: true", "", "error serverTLSBootstrap;"},
		{"featureGates: {MemoryQoS: true}", "", "", "error featureGates.MemoryQoS;"},
		{"serverTLSBootstrap: true", "", "", "warning serverTLSBootstrap;"},
		{"{}", "", "seccompDefault: true", "warning pool w;"},
	} {
		recorded, _, err := kubelet.ParseFields([]byte(c.recorded))
		must(t, err)
		var got string
		for _, finding := range target(t, clusterFile(c.all, c.workers), Options{}).fixedFields(recorded) {
			got += fmt.Sprintf("%s %s;", finding.Severity, finding.Subject)
		}
		expect(t, fmt.Sprint(c), got, c.want)
	}
}

func annotated(assigned, reported string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "w-1", Annotations: map[string]string{}}}
	for key, text := range map[string]string{assignmentKey: assigned, reportKey: reported} {
		if text != "" {
			node.Annotations[key] = text
		}
	}
	return node
}

func TestAReportCountsOnlyForTheOrderThatItAnswers(t *testing.T) {
	const assigned, failed = `{"version":1,"revision":"b"}`, `{"version":1,"answers":{"revision":"b"},"state":"failed","message":"why"}`
	for _, c := range []struct{ assigned, reported, want string }{
		{assigned, "", "no-agent "},
		{assigned, `{"version":1,"answers":{"revision":"a"},"state":"applied"}`, "pending "},
		{assigned, failed, "failed why"},
		{`{"version":1,"revision":"b","retry":"x"}`, failed, "pending "},
		{"b", failed, "failed annotation " + assignmentKey + " of Node w-1 is damaged: " +
			"remove it with `kubectl annotate node w-1 " + assignmentKey + "-`"},
		{assigned, `{"version":2}`, "failed annotation " + reportKey + " of Node w-1 has format 2, and this kubeadm-vsphere reads up to 1: " +
			"use the release that wrote it, or a later one"},
	} {
		status := nodeStatus(annotated(c.assigned, c.reported))
		expect(t, c.assigned+c.reported, string(status.State)+" "+status.Error, c.want)
	}
}

// Whatever a node writes into its annotations, it is never taken to have applied an order that it does not name.
func FuzzNodeStatus(f *testing.F) {
	f.Add(`{"version":1,"answers":{"revision":"b"},"state":"applied","active":"b"}`)
	f.Add(`{"version":"1"}`)
	f.Add(`null`)
	f.Fuzz(func(t *testing.T, reported string) {
		node := annotated(`{"version":1,"revision":"b"}`, reported)
		if report, err := reportOf(node); nodeStatus(node).State == Applied && (err != nil || report.Answers.Revision != "b") {
			t.Fatalf("%q counts as applied", reported)
		}
	})
}
