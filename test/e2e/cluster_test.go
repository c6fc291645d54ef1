package e2e

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

var shared = lab.SharedLab{Name: "shared", Build: buildNodeByNode}

// sharedCluster returns the cluster of docs/automation.md: cp-1, w-1 and w-2 at 1.34.3, with zones and
// dynamicKubeletConfig. The workstation has its kubeconfig, cluster.yaml and bundle.
func sharedCluster(t testing.TB) *lab.Lab {
	t.Helper()
	return shared.Get(t)
}

// buildNodeByNode runs every command of that section of the page, each on the machine that its block names.
func buildNodeByNode(t testing.TB, l *lab.Lab) {
	section := docsSection(t, "automation.md", "## Node by node")
	machines := map[string]*lab.Machine{"the workstation": l.Workstation}
	for _, name := range []string{"cp-1", "w-1", "w-2"} {
		machines[name] = l.Boot(t, name, "1.34.3").Machine
	}

	for _, block := range codeBlock.FindAllStringSubmatch(section, -1) {
		language, text := block[1], block[2]
		if language == "yaml" {
			// The page's values win. The lab adds only its settings for nodes that share one machine.
			text = strings.Replace(text, "THUMBPRINT", l.VCenter.Thumbprint(), 1)
			l.Workstation.WriteFile(t, "cluster.yaml", l.ClusterYAML(t, "1.34.3", text))
			continue
		}
		lines := strings.Split(strings.TrimSpace(text), "\n")
		place := strings.TrimPrefix(lines[0], "# on ")
		if machines[place] == nil {
			t.Fatalf("this block does not say where it runs:\n%s", text)
		}
		for _, line := range lines[1:] {
			machine := machines[place]
			if variable, ok := strings.CutPrefix(line, "export "); ok {
				machines[place] = machine.WithEnv(variable)
				continue
			}
			if words := strings.Fields(strings.Replace(line, " -r ", " ", 1)); words[0] == "scp" {
				standInForSCP(t, machines, machine, words[1:len(words)-1], words[len(words)-1])
				continue
			}
			result := machine.Try(t, "bash", "-euo", "pipefail", "-c", line)
			t.Logf("%s$ %s\n%s%s", machine.Name, line, result.Stderr, result.Stdout)
			if result.ExitCode != 0 {
				t.Fatalf("that ended with status %d", result.ExitCode)
			}
		}
	}
	l.Connect(t, l.Node(t, "cp-1"))
	for _, node := range l.Nodes() {
		l.WaitUntilReady(t, node.Name)
	}
}

// standInForSCP copies files without the cost of setting up SSH.
func standInForSCP(t testing.TB, machines map[string]*lab.Machine, local *lab.Machine, sources []string, target string) {
	t.Helper()
	for _, source := range sources {
		if host, path, remote := strings.Cut(strings.TrimPrefix(source, "root@"), ":"); remote {
			local.WriteFile(t, target, machines[host].ReadFile(t, path))
		} else {
			local.CopyTo(t, machines[strings.TrimSuffix(strings.TrimPrefix(target, "root@"), ":")], source)
		}
	}
}
