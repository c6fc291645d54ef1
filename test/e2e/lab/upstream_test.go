package lab

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestEachUnusableProgramIsNamed(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Chmod(dir, 0o755))
	for _, name := range upstreamFiles() {
		must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		must(t, os.Chmod(filepath.Join(dir, name), 0o755))
	}
	if problems := checkUpstream(dir); problems != nil {
		t.Fatalf("a whole folder has the problems %q", problems)
	}

	must(t, os.Chmod(dir, 0o700))
	must(t, os.Chmod(filepath.Join(dir, "csi-resizer"), 0o750))
	for _, name := range []string{"flanneld", "kube-vip", "vsphere-syncer"} {
		must(t, os.Remove(filepath.Join(dir, name)))
	}
	must(t, os.Symlink("flannel", filepath.Join(dir, "flanneld")))
	want := []string{
		"the folder is closed to other users: chmod a+rx",
		"csi-resizer has the mode 750, so other users cannot run it: chmod a+rx",
		"flanneld is not a regular file, and a container sees only this folder",
		"kube-vip is missing",
		"vsphere-syncer is missing",
	}
	if got := checkUpstream(dir); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
