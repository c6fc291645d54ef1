package lab

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

// workDir holds a lab's disks. Processes, mounts and networks end with the test process however it ends; this folder
// and the empty cgroups do not. The folder is locked while in use, so that the next lab can tell what to sweep up.
type workDir struct {
	path string
	lock *os.File
}

const cgroupList = "cgroups"

func newWorkDir(t T, name string) *workDir {
	t.Helper()
	parent := filepath.Join(testbin.Tool(t), "labs")
	must(t, os.MkdirAll(parent, 0o700))
	// Without this lock, another process could sweep a folder that is made but not yet locked.
	turn, err := lockDir(parent, unix.LOCK_EX)
	must(t, err)
	defer turn.Close()

	entries, err := os.ReadDir(parent)
	must(t, err)
	for _, entry := range entries {
		path := filepath.Join(parent, entry.Name())
		if lock, err := lockDir(path, unix.LOCK_EX|unix.LOCK_NB); err == nil {
			if err := (&workDir{path, lock}).remove(); err != nil {
				t.Logf("sweeping up an earlier lab: %v", err)
			}
		}
	}

	path, err := os.MkdirTemp(parent, regexp.MustCompile(`\W`).ReplaceAllString(name, "-")+"-")
	must(t, err)
	lock, err := lockDir(path, unix.LOCK_EX)
	must(t, err)
	return &workDir{path, lock}
}

func lockDir(path string, how int) (*os.File, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), how); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

// remove deletes the cgroups that the lab's machines have listed, and then the folder.
func (d *workDir) remove() error {
	defer d.lock.Close()
	lists, err := filepath.Glob(filepath.Join(d.path, "*", cgroupList))
	if err != nil {
		return err
	}
	for _, list := range lists {
		if err := removeListedCgroups(list); err != nil {
			return err
		}
	}
	return os.RemoveAll(d.path)
}

func thawListedCgroups(list string) error {
	content, err := os.ReadFile(list)
	for dir := range strings.Lines(string(content)) {
		thaw(strings.TrimSpace(dir))
	}
	return err
}

func removeListedCgroups(list string) error {
	if err := thawListedCgroups(list); err != nil {
		return err
	}
	content, err := os.ReadFile(list)
	if err != nil {
		return err
	}
	for dir := range strings.Lines(string(content)) {
		if err := removeCgroup(strings.TrimSpace(dir)); err != nil {
			return err
		}
	}
	return os.Remove(list)
}
