package reconfig

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
)

const (
	head      = kubelettest.Head
	extraArgs = kubelettest.ExtraArgs
	cpuState  = host.KubeletDir + "/cpu_manager_state"
)

type files = map[string]string

// node is a stand-in kubelet, and the steps of the commands on it.
type node struct {
	*kubelettest.Kubelet
	t *testing.T
}

func start(t *testing.T, others files) node {
	t.Helper()
	n := node{kubelettest.Start(t, others), t}
	hosttest.Write(t, n.Host, files{"/usr/bin/kubeadm-vsphere": ""})
	return n
}

func (n node) trial() Trial { return Trial{Service: n.Service} }

func (n node) baseline() Baseline {
	n.t.Helper()
	before, err := ReadBaseline(n.t.Context(), n.Service)
	must(n.t, err)
	return before
}

func (n node) plan(change string, options Options) (*Plan, error) {
	request, err := ParseRequest("change.yaml", []byte(change))
	if err != nil {
		return nil, err
	}
	return PlanLocal(n.baseline(), request, options)
}

func (n node) mustPlan(change string, options Options) *Plan {
	n.t.Helper()
	plan, err := n.plan(change, options)
	must(n.t, err)
	return plan
}

func (n node) run(plan *Plan) (Outcome, error) {
	n.t.Helper()
	must(n.t, plan.Findings.Err())
	return n.trial().Run(n.t.Context(), plan)
}

func (n node) apply(change string, options Options) Outcome {
	n.t.Helper()
	outcome, err := n.run(n.mustPlan(change, options))
	must(n.t, err)
	return outcome
}

// files returns all that the kubelet reads.
func (n node) files() files {
	all := hosttest.Files(n.t, n.Host, "/")
	maps.DeleteFunc(all, func(name, _ string) bool {
		return strings.HasPrefix(name, host.StateDir) || strings.HasPrefix(name, "/proc/") || name == GuardUnitFile
	})
	return all
}

func (n node) expectFiles(want files) {
	n.t.Helper()
	if difference := cmp.Diff(want, n.files()); difference != "" {
		n.t.Errorf("the node's files differ (-want +got):\n%s", difference)
	}
}

func (n node) expectRunning(name, want string) {
	n.t.Helper()
	if got := n.Running(name); got != want {
		n.t.Errorf("the kubelet runs with %s %q, want %q", name, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(diag.Describe(err), says) {
		t.Errorf("the error is %v, want one that says %q", err, says)
	}
}

func expectFinding(t *testing.T, findings bootstrap.Findings, want string) {
	t.Helper()
	var got string
	for _, f := range findings {
		got += fmt.Sprintf("%s %s %s: %s\n", f.Severity, f.Check, f.Subject, f.Message)
	}
	if !strings.Contains(got, want) || want == "" && got != "" {
		t.Errorf("the findings are %q, want %q", got, want)
	}
}

func expectDifferences(t *testing.T, plan *Plan, want string) {
	t.Helper()
	var got []string
	for _, d := range plan.Differences {
		got = append(got, fmt.Sprintf("%s %s>%s", d.Name, d.From, d.To))
	}
	if strings.Join(got, ", ") != want {
		t.Errorf("the differences are %q, want %s", got, want)
	}
}
