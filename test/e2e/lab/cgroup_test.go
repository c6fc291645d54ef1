package lab

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func tree(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o644))
	}
	return root
}

func TestOnCgroupV1MachinesGoBelowTheTest(t *testing.T) {
	root := tree(t, map[string]string{"cpu,cpuacct/job/tasks": "", "systemd/tasks": "", "unified/cgroup.procs": ""})
	got, err := findHierarchies(root, "3:rdma:/\n2:cpu,cpuacct:/job\n1:name=systemd:/\n0::/\n")
	want := []hierarchy{
		{"cpu,cpuacct", "cpu,cpuacct", root + "/cpu,cpuacct/job"},
		{"systemd", "name=systemd", root + "/systemd"},
		{"unified", "", root + "/unified"},
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestOnCgroupV2MachinesGoBelowADelegatingAncestor(t *testing.T) {
	root := tree(t, map[string]string{
		"cgroup.controllers":                    "",
		"ci.slice/cgroup.subtree_control":       "cpuset cpu io memory pids\n",
		"ci.slice/job/cgroup.subtree_control":   "memory pids\n",
		"other.slice/cgroup.subtree_control":    "memory pids\n",
		"ci.slice/job/t/cgroup.subtree_control": "",
	})
	got, err := findHierarchies(root, "0::/ci.slice/job/t\n")
	if want := []hierarchy{{".", "", root + "/ci.slice"}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	if _, err := findHierarchies(root, "0::/other.slice\n"); err == nil || !strings.Contains(err.Error(), "Delegate=yes") {
		t.Errorf("with no such ancestor: got %v, want advice", err)
	}
}
