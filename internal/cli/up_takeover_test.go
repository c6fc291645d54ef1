package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
	runctx "github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

func TestUpRestartsTheUnitsThatRunAnOlderBuild(t *testing.T) {
	s := newUpSite(t, newRelease, "cp-1", "w-1")
	s.reports["w-1"].OutdatedUnits = []string{"kubeadm-vsphere-agent.service"}
	s.run("", "plan").expect(t, exitFine, "node     update   w-1", "restart kubeadm-vsphere-agent.service")
	s.run("", "up --yes").expect(t, exitFine)
	s.expectRan(t, "w-1 host units")
}

// warningMachine answers every command that changes a node with two warnings.
type warningMachine struct{ scriptedMachine }

func (m warningMachine) Run(ctx context.Context, command remote.Command) (json.RawMessage, error) {
	if command.Args[1] == "report" {
		return m.scriptedMachine.Run(ctx, command)
	}
	return json.RawMessage(`{"findings": [
		{"check": "kubelet-drain-advised", "severity": "warning", "subject": "maxPods", "message": "evicts", "fix": "pass --drained"},
		{"check": "kubelet-not-read-back", "severity": "warning", "subject": "kubelet.service", "message": "unread"}]}`), nil
}

func TestUpPassesOnANodesWarningsButNotItsAdviceToDrain(t *testing.T) {
	s := newUpSite(t, newRelease, "cp-1")
	s.reports["cp-1"].Units = []string{"kubelet.service"}
	ctx := runctx.WithMachines(t.Context(), func(_ context.Context, node bootstrap.Node) (remote.Machine, error) {
		return warningMachine{scriptedMachine{s, node.Name}}, nil
	})
	var out bytes.Buffer
	Run(ctx, Streams{In: strings.NewReader(""), Out: &out, Err: &bytes.Buffer{}}, []string{"up", "--yes"})
	if !strings.Contains(out.String(), "kubelet-not-read-back") || strings.Contains(out.String(), "--drained") {
		t.Errorf("up has printed:\n%s", &out)
	}
}
