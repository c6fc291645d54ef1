package change

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestReplaceDirCarriesOverWhatItKeeps(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "node")
	err := errors.Join(
		os.MkdirAll(dir+"/private", 0o700), os.WriteFile(dir+"/private/local", []byte("mine"), 0o600), os.Symlink("/nowhere", dir+"/link"),
		os.WriteFile(dir+"/stale", nil, 0o644), os.WriteFile(dir+"/own", []byte("old"), 0o644))
	if err != nil {
		t.Fatal(err)
	}
	tree := Tree{Files: map[string][]byte{"own": []byte("new")}, Keep: func(name string) bool { return name != "stale" }}
	if err := (&Gate{}).ReplaceDir(dir, tree); err != nil {
		t.Fatal(err)
	}

	for name, want := range map[string]string{"private": "drwx------", "private/local": "-rw-------", "link": "L"} {
		if info, err := os.Lstat(filepath.Join(dir, name)); err != nil || info.Mode().String()[:len(want)] != want {
			t.Errorf("%s: %v, %v; want the mode %s", name, info, err, want)
		}
	}
	if own, _ := os.ReadFile(dir + "/own"); string(own) != "new" {
		t.Errorf("own holds %q, want new", own)
	}
	if _, err := os.Lstat(dir + "/stale"); err == nil {
		t.Error("stale is still there")
	}
}
