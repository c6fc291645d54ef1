package bundle

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
)

// inMountNamespace runs the calling test again in a mount namespace of its own, and reports whether this is that run.
func inMountNamespace(t *testing.T) bool {
	const variable = "BUNDLE_TEST_IN_NAMESPACE"
	if os.Getenv(variable) != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"=1")
	// Go makes every mount private after it unshares them.
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if os.Getuid() != 0 {
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Errorf("in a mount namespace: %v\n%s", err, output)
	}
	return false
}

func mountPoint(t *testing.T, bind bool) string {
	dir := t.TempDir()
	if bind {
		must(t, syscall.Mount(t.TempDir(), dir, "", syscall.MS_BIND, ""))
	} else {
		must(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "mode=750"))
	}
	t.Cleanup(func() { must(t, syscall.Unmount(dir, 0)) })
	return dir
}

func TestABundleGoesIntoAMountPoint(t *testing.T) {
	if !inMountNamespace(t) {
		return
	}
	old, next := example(t, "air-gapped"), example(t, "minimal")
	for _, bind := range []bool{true, false} {
		dir := mountPoint(t, bind)
		put(t, dir, "lost+found/12", "the file system's")
		must(t, old.Write(&change.Gate{}, dir))
		wantWrong(t, next.Write(savingAt(t, "commit", dir, "notes.txt"), dir), "would be lost: notes.txt")
		must(t, os.Remove(filepath.Join(dir, "notes.txt")))

		must(t, next.Write(savingAt(t, "move", dir, "nodes/notes.txt"), dir))
		want := maps.Clone(next.Files)
		want["lost+found/12"], want["nodes/notes.txt"] = []byte("the file system's"), []byte("mine")
		if !holds(t, dir, want) {
			t.Errorf("bind %t: want the new bundle, lost+found, and the file that was saved after the check", bind)
		}
	}
}

func TestAMountPointIsAWholeBundleOrNone(t *testing.T) {
	if !inMountNamespace(t) {
		return
	}
	old, next := example(t, "air-gapped"), example(t, "minimal")
	dir, refused := mountPoint(t, false), 0
	for failing := 1; ; failing++ {
		must(t, old.Write(&change.Gate{}, dir))
		steps := 0
		err := next.Write(&change.Gate{Before: func(string) error {
			steps++
			if steps == failing {
				return syscall.EIO
			}
			return nil
		}}, dir)
		if err == nil {
			break
		}
		want := old
		if _, unopened := Open(dir); unopened != nil {
			wantWrong(t, unopened, "is not a bundle")
			must(t, FinishWrite(&change.Gate{}, dir))
			want, refused = next, refused+1
		} else if exists(filepath.Join(dir, ".kubeadm-vsphere.staged")) { // it failed at the first move
			must(t, FinishWrite(&change.Gate{}, dir))
			want = next
		}
		if !errors.Is(err, syscall.EIO) || !holds(t, dir, want.Files) {
			t.Fatalf("a failure at step %d gave %v, and no whole bundle", failing, err)
		}
	}
	if refused == 0 || !holds(t, dir, next.Files) {
		t.Errorf("%d failures came between the moves; want some, and the new bundle at the end", refused)
	}
}
