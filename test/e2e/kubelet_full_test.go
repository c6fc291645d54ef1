//go:build e2efull

package e2e

import (
	"strings"
	"testing"
)

func TestKubeletRolloutWithADrainChangesTheCPUPolicy(t *testing.T) {
	l := sharedCluster(t)
	waitForAgents(t, l)
	defer forgetRollouts(t, l)
	for _, step := range []struct{ settings, policy string }{{staticCPUs, "static"}, {"{}", "none"}} {
		rollOut(t, l, forWorkers(step.settings), "--pool workers --drain", 0)
		expectInConfigz(t, l, "w-2", `"cpuManagerPolicy":"`+step.policy+`"`)
		if nodes := l.Kubectl(t, "get", "nodes"); strings.Contains(nodes, "SchedulingDisabled") {
			t.Errorf("a cordon is left:\n%s", nodes)
		}
	}
}

func TestKubeletRolloutOnAnOlderKubeletRemovesASettingAndSaysThatItCannotReadBack(t *testing.T) {
	l := sharedCluster(t)
	waitForAgents(t, l)
	defer forgetRollouts(t, l)
	node := l.Node(t, "w-2")
	original := node.ReadFile(t, kubeletFile)
	use := func(version, file string) {
		node.Use(t, version, "kubelet")
		node.WriteFile(t, kubeletFile, file)
		node.Run(t, "systemctl", "restart", "kubelet")
		configzOf(t, l, "w-2")
		l.WaitUntilReady(t, "w-2")
	}
	defer use("1.34.3", original)
	use("1.31.4", original+"podsPerCore: 77\n")
	expectInConfigz(t, l, "w-2", `"podsPerCore":77`)

	rollOut(t, l, "{}", "", 0, "kubelet-not-read-back  w-2")
	expectRolloutStates(t, l, "cp-1 applied, w-1 applied, w-2 applied?")
	if dump := configzOf(t, l, "w-2"); strings.Contains(dump, "podsPerCore") {
		t.Errorf("podsPerCore is still set: %s", dump)
	}
}
