package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const cgroupRoot = "/sys/fs/cgroup"

// hierarchy is one of the host's cgroup trees, which a machine mounts in the same place.
type hierarchy struct {
	// Mount is relative to /sys/fs/cgroup.
	Mount string
	// Controllers are a v1 tree's mount options. The v2 tree has none.
	Controllers string
	// Parent is the cgroup, on the host, below which machines are made.
	Parent string
}

// findHierarchies reads the content of /proc/self/cgroup, for trees that are mounted under root.
func findHierarchies(root, membership string) ([]hierarchy, error) {
	var found []hierarchy
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			return nil, fmt.Errorf("unexpected line in /proc/self/cgroup: %q", line)
		}
		controllers, own := fields[1], fields[2]
		if controllers == "" && exists(filepath.Join(root, "cgroup.controllers")) {
			parent, err := delegatingAncestor(root, own)
			return []hierarchy{{Mount: ".", Parent: parent}}, err
		}
		mount := strings.TrimPrefix(controllers, "name=")
		if controllers == "" {
			mount = "unified"
		}
		if parent := filepath.Join(root, mount, own); exists(parent) {
			found = append(found, hierarchy{Mount: mount, Controllers: controllers, Parent: parent})
		}
	}
	return found, nil
}

// delegatingAncestor finds the nearest v2 cgroup that hands its children what a kubelet needs.
// The test's own cannot: a v2 cgroup either holds processes or hands controllers down.
func delegatingAncestor(root, own string) (string, error) {
	needed := []string{"cpu", "cpuset", "memory", "pids"}
	for dir := own; ; dir = filepath.Dir(dir) {
		content, err := os.ReadFile(filepath.Join(root, dir, "cgroup.subtree_control"))
		enabled := strings.Fields(string(content))
		if err == nil && !slices.ContainsFunc(needed, func(name string) bool { return !slices.Contains(enabled, name) }) {
			return filepath.Join(root, dir), nil
		}
		if dir == filepath.Dir(dir) {
			return "", fmt.Errorf("no cgroup above the test's hands down %s: run the tests under `systemd-run --scope -p Delegate=yes`",
				strings.Join(needed, ", "))
		}
	}
}

// adopt makes a cgroup and moves a process into it.
func (h hierarchy) adopt(name string, pid int) error {
	dir := filepath.Join(h.Parent, name)
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	// A new v1 cpuset is empty, and takes no process until it is filled.
	if slices.Contains(strings.Split(h.Controllers, ","), "cpuset") {
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			inherited, err := os.ReadFile(filepath.Join(h.Parent, file))
			if err == nil {
				err = os.WriteFile(filepath.Join(dir, file), inherited, 0)
			}
			if err != nil {
				return err
			}
		}
	}
	return os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(pid)), 0)
}

// thaw releases a v1 freezer cgroup and those below it. A kill does not reach a frozen
// process, and runc leaves one behind if it is killed while it sets a container's limits.
func thaw(dir string) {
	state := filepath.Join(dir, "freezer.state")
	if !exists(state) {
		return
	}
	_ = os.WriteFile(state, []byte("THAWED"), 0) // the cgroup may be going
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			thaw(filepath.Join(dir, entry.Name()))
		}
	}
}

// removeCgroup deletes a cgroup and those below it, waiting for killed processes to leave.
func removeCgroup(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeCgroup(filepath.Join(dir, entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	return poll(30*time.Second, func() error { return os.Remove(dir) })
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
