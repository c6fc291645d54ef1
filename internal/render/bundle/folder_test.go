package bundle

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
)

func TestTheFolderKeepsItsModeAndOwner(t *testing.T) {
	dir := written(t, example(t, "air-gapped"))
	const mode = fs.ModeDir | fs.ModeSetgid | 0o750
	uid, gid := os.Getuid(), os.Getgid()
	if uid == 0 {
		uid, gid = 1234, 5678
	}
	must(t, errors.Join(os.Chown(dir, uid, gid), os.Chmod(dir, mode)))
	next := example(t, "minimal")
	must(t, next.Write(&change.Gate{}, dir))
	info, err := os.Stat(dir)
	must(t, err)
	if owner := info.Sys().(*syscall.Stat_t); info.Mode() != mode || int(owner.Uid) != uid || int(owner.Gid) != gid {
		t.Errorf("got %v %d:%d, want %v %d:%d", info.Mode(), owner.Uid, owner.Gid, mode, uid, gid)
	}
	info, err = os.Stat(filepath.Join(dir, "nodes/w-1/join.yaml"))
	must(t, err)
	if group := int(info.Sys().(*syscall.Stat_t).Gid); group != gid || !holds(t, dir, next.Files) {
		t.Errorf("got files of the group %d, want the new bundle in the folder's group", group)
	}
}

// savingAt is a gate that saves a file at the first step whose name starts that way.
func savingAt(t *testing.T, step, dir, name string) *change.Gate {
	saved := false
	return &change.Gate{Before: func(current string) error {
		if !saved && strings.HasPrefix(current, step) {
			saved = true
			put(t, dir, name, "mine")
		}
		return nil
	}}
}

func TestAFileSavedDuringTheWriteStopsIt(t *testing.T) {
	old, next := example(t, "air-gapped"), example(t, "minimal")
	for _, step := range []string{"stage", "commit"} {
		for name, says := range map[string]string{"notes.txt": "would be lost: notes.txt", "addons.yaml": "edits that would be lost"} {
			dir := written(t, old)
			wantWrong(t, next.Write(savingAt(t, step, dir, name), dir), says)
			if got := onDisk(t, dir); string(got[name]) != "mine" || string(got[clusterFile]) != string(old.Files[clusterFile]) {
				t.Errorf("%s, saved at %s: want it and the old bundle", name, step)
			}
		}
		dir := filepath.Join(t.TempDir(), "new")
		wantWrong(t, next.Write(savingAt(t, step, dir, "notes.txt"), dir), "is not a bundle")
		if !holds(t, dir, map[string][]byte{"notes.txt": []byte("mine")}) {
			t.Errorf("a folder that was made at %s was changed", step)
		}
	}
}
