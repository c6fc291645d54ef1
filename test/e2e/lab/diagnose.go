package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

// afterTest shows a failed scenario's state, and keeps the lab up if E2E_HOLD asks for that.
func (l *Lab) afterTest(t T) {
	if t.Failed() {
		l.dump(t)
	}
	if hold := os.Getenv("E2E_HOLD"); hold == "always" || hold != "" && t.Failed() {
		l.hold(t)
	}
}

// dump logs a summary, and saves every node's journal and pod logs in the tools folder.
func (l *Lab) dump(t T) {
	dir := filepath.Join(testbin.Tool(t), "logs", filepath.Base(l.dir.path))
	must(t, os.MkdirAll(dir, 0o700))
	if l.Workstation.Exists(t, workstationKubeconfig) {
		state := l.Workstation.Try(t, "kubectl", "get", "nodes,pods", "--all-namespaces", "--output=wide", "--request-timeout=20s")
		t.Logf("the cluster:\n%s", state.Output())
	}
	if log := l.ProviderLog(t); log != "" {
		t.Logf("the cloud provider:\n%s", lastLines(log, 10))
	}
	for _, node := range l.Nodes() {
		if !node.running() {
			continue
		}
		t.Logf("the kubelet of %s:\n%s", node.Name, node.Try(t, "journalctl", "--unit=kubelet", "--lines=6", "--output=cat").Stdout)
		logs := node.Try(t, "sh", "-c", "journalctl --no-pager; tail --verbose --lines=500 /var/log/pods/*/*/*.log")
		must(t, os.WriteFile(filepath.Join(dir, node.Name+".log"), []byte(logs.Stdout), 0o600))
	}
	t.Logf("full logs: %s", dir)
}

func lastLines(text string, count int) string {
	lines := strings.SplitAfter(text, "\n")
	return strings.Join(lines[max(0, len(lines)-count-1):], "")
}

// hold waits until a file is removed. It prints directly, since without -v a test's log appears only at its end.
func (l *Lab) hold(t T) {
	marker := filepath.Join(l.dir.path, "hold")
	must(t, os.WriteFile(marker, nil, 0o600))
	fmt.Fprintf(os.Stderr, "%s: the lab is held.\n  enter a machine: %s/enter-NAME [COMMAND]\n  let it go:       rm %s\n",
		t.Name(), l.dir.path, marker)
	for exists(marker) {
		time.Sleep(time.Second)
	}
}

func (m *Machine) enterScript() string {
	return filepath.Join(filepath.Dir(m.dir), "enter-"+m.Name)
}

// writeEnterScript leaves a way into a running machine for a person.
func (m *Machine) writeEnterScript(t T, pid int) {
	t.Helper()
	var args strings.Builder
	for _, arg := range m.enterArgs(pid) {
		fmt.Fprintf(&args, " '%s'", strings.ReplaceAll(arg, "'", `'\''`))
	}
	// The script may outlive a killed lab, and the process ID may then be another's.
	script := fmt.Sprintf(`#!/bin/sh
grep -qs %s /proc/%d/cgroup || { echo "%s is gone" >&2; exit 1; }
[ $# -gt 0 ] || set -- bash
exec nsenter --pid%s TERM="$TERM" "$@"
`, m.cgroupName(), pid, m.Name, &args)
	must(t, os.WriteFile(m.enterScript(), []byte(script), 0o700))
}
