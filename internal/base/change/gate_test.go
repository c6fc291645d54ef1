package change

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// contents reads every file below a folder, hidden ones too.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var data []byte
			data, err = os.ReadFile(filepath.Join(dir, name))
			files[name] = string(data)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestAFailureAtAnyStepLeavesTheOldContent(t *testing.T) {
	writers := map[string]func(*Gate, string, string) error{
		"file": func(g *Gate, dir, text string) error { return g.WriteFile(dir+"/a", []byte(text), 0o644) },
		"folder": func(g *Gate, dir, text string) error {
			return g.ReplaceDir(dir+"/d", Tree{Files: map[string][]byte{"a": []byte(text), "b/" + text: nil}, Durable: true})
		},
	}
	for name, write := range writers {
		dir := t.TempDir()
		if err := write(&Gate{}, dir, "old"); err != nil {
			t.Fatal(err)
		}
		old, failed := contents(t, dir), 0
		for ; ; failed++ {
			step := 0
			err := write(&Gate{Before: func(string) error {
				step++
				if step > failed {
					return syscall.ENOSPC
				}
				return nil
			}}, dir, "new")
			if err == nil {
				break
			}
			if got := contents(t, dir); !errors.Is(err, syscall.ENOSPC) || !maps.Equal(got, old) {
				t.Fatalf("%s, step %d: %v left %v", name, failed, err, got)
			}
		}
		if got := contents(t, dir); failed < 2 || len(got) != len(old) || got["a"]+got["d/a"] != "new" {
			t.Errorf("%s: after %d failures it holds %v", name, failed, got)
		}
	}
}

func TestADryRunReportsEverythingButSecretsAndChangesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	var report strings.Builder
	gate := &Gate{DryRun: true, Report: &report}
	err := errors.Join(gate.WriteFile("a", []byte("one\ntwo\n"), 0o644), gate.WriteSecret("token", []byte("hunter2")), gate.Mkdir("m", 0o755),
		gate.ReplaceDir("d", Tree{Files: map[string][]byte{"b": nil}}), gate.Run(t.Context(), Command{Name: "touch", Args: []string{"it's"}}))
	const want = "would write a\n    one\n    two\nwould write token (secret, not shown)\n" +
		"would make the folder m\nwould write d/b\nwould run touch 'it'\\''s'\n"
	if entries, _ := os.ReadDir("."); err != nil || report.String() != want || len(entries) > 0 {
		t.Errorf("%v; made %v; reported:\n%s", err, entries, report.String())
	}
}

func TestADryRunNamesWhatANewFolderWouldDrop(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := (&Gate{}).ReplaceDir("d", Tree{Files: map[string][]byte{"again": nil, "kept": nil, "sub/dropped": nil}}); err != nil {
		t.Fatal(err)
	}
	var report strings.Builder
	err := (&Gate{DryRun: true, Report: &report}).ReplaceDir("d",
		Tree{Files: map[string][]byte{"again": nil}, Keep: func(name string) bool { return name == "kept" }})
	if want := "would write d/again\nwould remove d/sub/dropped\n"; err != nil || report.String() != want {
		t.Errorf("%v; reported:\n%s", err, report.String())
	}
}

func TestNothingIsWrittenOutsideAFolderOrOverADevice(t *testing.T) {
	dir := t.TempDir()
	if err := (&Gate{}).ReplaceDir(dir+"/d", Tree{Files: map[string][]byte{"../escaped": nil}}); err == nil || len(contents(t, dir)) > 0 {
		t.Errorf("got %v and %v", err, contents(t, dir))
	}
	if err := syscall.Mkfifo(dir+"/pipe", 0o600); err != nil {
		t.Fatal(err)
	}
	if err := (&Gate{}).WriteFile(dir+"/pipe", nil, 0o644); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("got %v", err)
	}
}

func TestAFailedCommandIsQuotedAndAnEndedOneGivesTheCause(t *testing.T) {
	failing := Command{Name: "sh", Args: []string{"-c", "echo no$((1+1)) >&2; exit 4"}}
	if err := (&Gate{}).Run(t.Context(), failing); err == nil || !strings.HasSuffix(err.Error(), "exit status 4: no2") {
		t.Errorf("got %v", err)
	}
	late := errors.New("too late")
	ctx, cancel := context.WithTimeoutCause(t.Context(), 50*time.Millisecond, late)
	defer cancel()
	if err := (&Gate{}).Run(ctx, Command{Name: "sleep", Args: []string{"60"}}); !errors.Is(err, late) {
		t.Errorf("got %v", err)
	}
}

func TestACommandThatLeavesADaemonRunningHasSucceeded(t *testing.T) {
	defer func(usual time.Duration) { timeToStop = usual }(timeToStop)
	timeToStop = time.Millisecond
	// The daemon holds the output open until this pipe closes.
	held, release, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	defer release.Close()
	if err := (&Gate{}).Run(t.Context(), Command{Name: "sh", Args: []string{"-c", "exec 3<&0; cat <&3 &"}, Stdin: held}); err != nil {
		t.Errorf("got %v", err)
	}
}

func TestADryRunIsPendingOnlyWhereSomethingWouldChange(t *testing.T) {
	dir := t.TempDir()
	tree := Tree{Files: map[string][]byte{"a": []byte("one")}}
	if err := (&Gate{}).ReplaceDir(dir+"/d", tree); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		step func(*Gate) error
		want bool
	}{
		"the same folder": {func(g *Gate) error { return g.ReplaceDir(dir+"/d", tree) }, false},
		"another file":    {func(g *Gate) error { return g.ReplaceDir(dir+"/d", Tree{Files: map[string][]byte{"a": []byte("two")}}) }, true},
		"a hidden secret": {func(g *Gate) error { return g.ReplaceDir(dir+"/d", Tree{Files: tree.Files, Redact: bytes.ToUpper}) }, false},
		"a dropped file":  {func(g *Gate) error { return g.ReplaceDir(dir+"/d", Tree{}) }, true},
		"a wait":          {func(g *Gate) error { g.Announce("wait"); return nil }, false},
		"any change":      {func(g *Gate) error { return g.Do("taint", func() error { return errors.New("made") }) }, true},
	} {
		gate := &Gate{DryRun: true}
		if err := c.step(gate); err != nil || gate.Pending() != c.want {
			t.Errorf("%s: pending is %t, with the error %v", name, gate.Pending(), err)
		}
	}
}
