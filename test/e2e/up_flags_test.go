package e2e

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// flagPatches is the key of cluster.yaml that gives the pools whose name matches these kubeletExtraArgs.
func flagPatches(pools, args string) string {
	return `patches: [{target: {kind: "(Init|Join)Configuration", name: "` + pools + `"},
  patch: 'nodeRegistration: {kubeletExtraArgs: [` + args + `]}'}]`
}

// expectFlag looks at the kubelet's process.
func expectFlag(t *testing.T, node *lab.Node, flag string, wanted bool) {
	t.Helper()
	line := node.Sh(t, `tr '\0' ' ' </proc/$(systemctl show --value --property MainPID kubelet)/cmdline`)
	if strings.Contains(line, " "+flag) != wanted {
		t.Errorf("%s is wanted on %s: %t; its kubelet runs as %s", flag, node.Name, wanted, line)
	}
}

func (f *fleet) changeKubeletFlags(t *testing.T) {
	var workers []*lab.Node
	var updates []string
	for _, node := range f.Nodes() {
		if strings.HasPrefix(node.Name, "w-") {
			workers, updates = append(workers, node), append(updates, "node update "+node.Name)
		}
	}
	expectOnWorkers := func(flag string, wanted bool) {
		t.Helper()
		for _, node := range workers {
			expectFlag(t, node, flag, wanted)
		}
	}

	f.edit(t, flagPatches("workers", `{name: v, value: "3"}`))
	if c := f.up(t, updates...); !strings.Contains(c.Stdout, "kubelet: add --v=3") {
		t.Errorf("the flag is not named: %s", c.Stdout)
	}
	expectOnWorkers("--v=3", true)
	f.expectNothingToDo(t)

	f.edit(t, flagPatches("workers", `{name: v, value: "4"}, {name: no-such-flag, value: "1"}`))
	if c := f.converge(t, "up", "--yes"); c.ExitCode != 3 || !strings.Contains(c.Stdout, "unknown flag: --no-such-flag") {
		t.Errorf("a bad flag must be undone, with the kubelet's error: %s", c.Result)
	}
	expectOnWorkers("--v=3", true)

	f.edit(t, "patches: []")
	f.up(t, updates...)
	expectOnWorkers("--v=", false)
	f.expectNothingToDo(t)
}
