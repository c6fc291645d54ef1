package bundle

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func written(t *testing.T, b *Bundle) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "bundle")
	must(t, b.Write(&change.Gate{}, dir))
	return dir
}

func put(t *testing.T, dir, name, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
	must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
}

func onDisk(t *testing.T, dir string) map[string][]byte {
	t.Helper()
	files := map[string][]byte{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = os.ReadFile(filepath.Join(dir, name))
		}
		return err
	}))
	return files
}

func holds(t *testing.T, dir string, files map[string][]byte) bool {
	t.Helper()
	return maps.EqualFunc(onDisk(t, dir), files, bytes.Equal)
}

func TestAFailureAtAnyWriteLeavesTheOldBundle(t *testing.T) {
	old, next := example(t, "air-gapped"), example(t, "minimal")
	dir := written(t, old)
	for failing := 1; ; failing++ {
		steps := 0
		err := next.Write(&change.Gate{Before: func(string) error {
			if !holds(t, dir, old.Files) { // what a kill at this moment would leave
				t.Errorf("before step %d the folder is not the old bundle", steps+1)
			}
			steps++
			if steps == failing {
				return syscall.ENOSPC
			}
			return nil
		}}, dir)
		if siblings, _ := os.ReadDir(filepath.Dir(dir)); len(siblings) != 1 {
			t.Fatalf("step %d left %v behind", failing, siblings)
		}
		if err == nil {
			if !holds(t, dir, next.Files) || steps <= len(next.Files) {
				t.Errorf("after %d steps the folder is not the new bundle", steps)
			}
			return
		}
		if !errors.Is(err, syscall.ENOSPC) || !holds(t, dir, old.Files) {
			t.Fatalf("a failure at step %d gave %v, and not the old bundle", failing, err)
		}
	}
}

func TestWriteLosesNothingOfTheUsers(t *testing.T) {
	b := example(t, "minimal")
	for _, c := range []struct {
		overBundle          bool
		name, content, says string
	}{
		{false, "notes.txt", "mine", "is not a bundle"},
		{false, "SHA256SUMS", "", "is not a bundle"},
		{false, "bundle.yaml", "kind: Bundle", "is not a bundle"},
		{true, ".git/HEAD", "mine", "would be lost: .git"},
		{true, "nodes/w-1/notes.txt", "mine", "would be lost: nodes/w-1/notes.txt"},
		{true, "addons/mine.yaml", "mine", "would be lost: addons/mine.yaml"},
		{true, "addons.yaml", "mine", "edits that would be lost, in addons.yaml"},
		{true, "bundle.yaml", "{kind: Bundle, version: 2}", "format 2"},
		{true, "SHA256SUMS", "<<<<<<< HEAD", "SHA256SUMS:1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			if c.overBundle {
				dir = written(t, b)
			}
			put(t, dir, c.name, c.content)
			before := onDisk(t, dir)
			wantWrong(t, b.Write(&change.Gate{}, dir), c.says)
			if !holds(t, dir, before) {
				t.Error("the folder was changed")
			}
		})
	}

	dir := t.TempDir()
	put(t, dir, "file", "mine")
	must(t, os.Symlink("absent", filepath.Join(dir, "link")))
	wantWrong(t, b.Write(&change.Gate{}, filepath.Join(dir, "file")), "is not a folder")
	wantWrong(t, b.Write(&change.Gate{}, filepath.Join(dir, "link")), "is not a folder")
	t.Chdir(t.TempDir())
	wantWrong(t, b.Write(&change.Gate{}, "."), "the working folder")
}

func TestWriteTakesAnEmptyFolderAndAnIncompleteBundle(t *testing.T) {
	b, dir := example(t, "minimal"), t.TempDir()
	must(t, b.Write(&change.Gate{}, dir))
	must(t, os.Remove(filepath.Join(dir, "addons.yaml")))
	put(t, dir, "README.md", strings.ReplaceAll(string(b.Files["README.md"]), "\n", "\r\n"))
	must(t, b.Write(&change.Gate{}, dir))
	if !holds(t, dir, b.Files) {
		t.Error("the folder is not the bundle")
	}
}

func TestANodeNeedsOnlyItsOwnFolder(t *testing.T) {
	dir := written(t, example(t, "minimal"))
	must(t, os.RemoveAll(filepath.Join(dir, "nodes/cp-1")))
	put(t, dir, "nodes/w-1/kubelet.conf.d/99-unlisted.conf", "not rendered")
	b, err := Open(dir)
	must(t, err)
	files, err := b.Node("w-1")
	got := slices.Sorted(maps.Keys(files))
	if err != nil || !slices.Equal(got, []string{"join.yaml", "kubelet.conf.d/50-pool.conf", "upgrade.yaml"}) {
		t.Errorf("got %v, %v", got, err)
	}
	if got := b.NodeNames(); !slices.Equal(got, []string{"w-1"}) {
		t.Errorf("nodes are %v", got)
	}
	_, err = b.Node("cp-1")
	wantWrong(t, err, `no folder "nodes/cp-1"`)
}

func TestOpenRefusesADamagedBundle(t *testing.T) {
	b := example(t, "minimal")
	for says, damage := range map[string]func(dir string){
		"in nodes/w-1/join.yaml":       func(dir string) { put(t, dir, "nodes/w-1/join.yaml", "") },
		"lacks nodes/w-1/upgrade.yaml": func(dir string) { must(t, os.Remove(filepath.Join(dir, "nodes/w-1/upgrade.yaml"))) },
		"lacks addons.yaml":            func(dir string) { must(t, os.Remove(filepath.Join(dir, "addons.yaml"))) },
		"the checksum of cluster.yaml": func(dir string) { put(t, dir, "SHA256SUMS", "") },
		"a path within the bundle":     func(dir string) { put(t, dir, "SHA256SUMS", strings.Repeat("0", 64)+"  ../outside\n") },
		"or a newer one":               func(dir string) { put(t, dir, "bundle.yaml", "{kind: Bundle, version: 2}") },
		"is not a bundle":              func(dir string) { must(t, os.RemoveAll(dir)) },
	} {
		dir := written(t, b)
		damage(dir)
		_, err := Open(dir)
		wantWrong(t, err, says)
	}
}

func TestChecksumsHaveTheFormOfSha256sum(t *testing.T) {
	const ofNothing = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
	got := string(sumsOf(map[string][]byte{"a b": nil, "c\\d\n": nil}).encode())
	if want := ofNothing + "  a b\n\\" + ofNothing + "  c\\\\d\\n\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzParseSums(f *testing.F) {
	f.Add(sumsOf(map[string][]byte{"a": nil, "b/c\\\n": nil}).encode())
	f.Add([]byte("00  ../a\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		parsed, err := parseSums("SHA256SUMS", text)
		if err != nil {
			return
		}
		for name := range parsed {
			if !filepath.IsLocal(name) {
				t.Errorf("%q leads out of the bundle", name)
			}
		}
		if again, err := parseSums("SHA256SUMS", parsed.encode()); err != nil || !maps.Equal(again, parsed) {
			t.Errorf("%q reads back as %v, %v", text, again, err)
		}
	})
}

func differences(t *testing.T, b *Bundle, dir string) (summary []string, diffs string) {
	t.Helper()
	found, err := b.Diff(dir)
	must(t, err)
	for _, difference := range found {
		summary, diffs = append(summary, difference.Change+" "+difference.Path), diffs+difference.Diff
	}
	return summary, diffs
}

func TestAVMotionIsNoDifference(t *testing.T) {
	before := example(t, "highly-available")
	moved := example(t, "highly-available", func(_ *bootstrap.Cluster, topology *bootstrap.Topology) {
		topology.VCenters[0].VMs[0].Host = "/dc1/host/rack-a/esx-1"
	})
	got, _ := differences(t, moved, written(t, before))
	if len(got) > 0 || bytes.Equal(before.Files["topology.yaml"], moved.Files["topology.yaml"]) {
		t.Errorf("differences: %v", got)
	}
}

func TestDiffNamesEachFileThatIsOutOfDate(t *testing.T) {
	b := example(t, "minimal")
	dir := written(t, b)
	got, diffs := differences(t, example(t, "minimal", func(c *bootstrap.Cluster, _ *bootstrap.Topology) {
		c.Pools[1].Kubelet, c.Nodes = []byte(`{"maxPods":250}`), []bootstrap.NodeOverride{{VM: "w-1", Name: "edge"}}
	}), dir)
	want := []string{
		"change cluster.yaml", "change README.md", "change templates.yaml",
		"add nodes/edge/join.yaml", "add nodes/edge/kubelet.conf.d/50-pool.conf", "add nodes/edge/upgrade.yaml",
		"remove nodes/w-1/join.yaml", "remove nodes/w-1/kubelet.conf.d/50-pool.conf", "remove nodes/w-1/upgrade.yaml",
	}
	diff := cmp.Diff(want, got)
	if diff != "" || !strings.Contains(diffs, "+++ b/cluster.yaml\n") || !strings.Contains(diffs, "\n+        maxPods: 250\n") {
		t.Errorf("(-want +got):\n%s\n%s", diff, diffs)
	}

	put(t, dir, "topology.yaml", "edited")
	put(t, dir, "addons/stray.yaml", "added")
	if got, _ := differences(t, b, dir); !slices.Equal(got, []string{"remove addons/stray.yaml", "change topology.yaml"}) {
		t.Errorf("after edits by hand: %v", got)
	}
	if got, _ := differences(t, b, filepath.Join(dir, "absent")); len(got) != len(b.Files)-1 {
		t.Errorf("against no bundle: %v", got)
	}
}
