package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// rollOut rolls out the shared cluster's cluster.yaml with a change.
func rollOut(t *testing.T, l *lab.Lab, change, flags string, status int, texts ...string) {
	t.Helper()
	l.Workstation.WriteFile(t, "rollout.yaml", lab.MergeYAML(t, l.Workstation.ReadFile(t, "cluster.yaml"), change))
	runKubeletCommand(t, l.Workstation, "rollout --config rollout.yaml --yes "+flags, status, texts...)
}

func forWorkers(settings string) string {
	return `pools: [{name: control-plane, role: control-plane, vms: ["cp-*"]}, {name: workers, vms: ["w-*"], kubelet: ` + settings + "}]\n"
}

// rolloutStates lists each node's state, with a question mark where its values were not read back.
func rolloutStates(t *testing.T, l *lab.Lab) string {
	t.Helper()
	var status struct {
		Nodes []struct {
			Name, State string
			ReadBack    bool
		}
	}
	result := l.Workstation.Try(t, "kubeadm-vsphere", "kubelet", "status", "-o", "json")
	if err := json.Unmarshal([]byte(result.Stdout), &status); err != nil {
		t.Fatal(result)
	}
	var states []string
	for _, node := range status.Nodes {
		if node.State == "applied" && !node.ReadBack {
			node.State += "?"
		}
		states = append(states, node.Name+" "+node.State)
	}
	return strings.Join(states, ", ")
}

func expectRolloutStates(t *testing.T, l *lab.Lab, want string) {
	t.Helper()
	if got := rolloutStates(t, l); got != want {
		t.Errorf("the states are %s, want %s", got, want)
	}
}

// forgetRollouts makes the cluster one that has never had a rollout. Its settings must be the original ones again.
func forgetRollouts(t *testing.T, l *lab.Lab) {
	t.Helper()
	l.Kubectl(t, "delete", "configmap", "-n", "kubeadm-vsphere", "kubelet-pools", "--ignore-not-found")
	l.Kubectl(t, "annotate", "nodes", "--all", "kubeadm-vsphere.dev/kubelet-assigned-")
	for _, node := range l.Nodes() {
		node.Sh(t, "rm -f "+kubeletDropIns+"/70-rollout.conf /var/lib/kubeadm-vsphere/kubelet-agent.json; "+
			"systemctl restart kubeadm-vsphere-agent")
		l.WaitUntilReady(t, node.Name)
	}
	waitForAgents(t, l)
}

func waitForAgents(t *testing.T, l *lab.Lab) {
	t.Helper()
	lab.Eventually(t, "every agent reports, and has no revision", func() error {
		if states := rolloutStates(t, l); strings.Count(states, "unassigned") != len(l.Nodes()) {
			return fmt.Errorf("the states are %s", states)
		}
		return nil
	})
}

func TestKubeletRolloutStopsAtABadCanaryAndAGoodOneReachesAll(t *testing.T) {
	l := sharedCluster(t)
	waitForAgents(t, l)
	defer forgetRollouts(t, l)
	untouched := func() (state string) {
		for _, name := range []string{"cp-1", "w-1"} {
			state += l.Node(t, name).Sh(t, "systemctl show -p MainPID kubelet; ls "+kubeletDropIns)
		}
		return state
	}
	kubeadmsRecord := func() string {
		return l.Kubectl(t, "get", "configmap", "-n", "kube-system", "kubelet-config", "-o", "jsonpath={.data.kubelet}")
	}
	before, recorded := untouched(), kubeadmsRecord()

	// w-2 is the canary, since its zone comes first.
	rollOut(t, l, "kubelet: "+staticCPUs, "--max-unavailable 2", 1, "kubelet-revision-failed  w-2", "could not restore state from checkpoint")
	expectRolloutStates(t, l, "cp-1 unassigned, w-1 unassigned, w-2 failed")
	expectInConfigz(t, l, "w-2", `"cpuManagerPolicy":"none"`)
	if after := untouched(); after != before || kubeadmsRecord() != recorded {
		t.Errorf("the other nodes went from\n%s\nto\n%s\nor kubeadm's record changed", before, after)
	}

	rollOut(t, l, "kubelet: {maxPods: 120}\n"+forWorkers("{maxPods: 130}"), "", 0)
	expectRolloutStates(t, l, "cp-1 applied, w-1 applied, w-2 applied")
	for name, want := range map[string]int64{"cp-1": 120, "w-1": 130, "w-2": 130} {
		waitForPodCapacity(t, l, name, want)
	}
	if got := kubeadmsRecord(); !strings.Contains(got, "\nmaxPods: 120\n") {
		t.Errorf("kubeadm's record is\n%s", got)
	}

	rollOut(t, l, "{}", "", 0)
	for _, node := range l.Nodes() {
		waitForPodCapacity(t, l, node.Name, 110)
	}
	if got := kubeadmsRecord(); got != recorded {
		t.Errorf("kubeadm's record was\n%s\nand is\n%s", recorded, got)
	}
}
