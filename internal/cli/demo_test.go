package cli

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestTheDemoShowsWhatItFoundAndLeavesNothing(t *testing.T) {
	inFolder(t, nil)
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	t.Setenv("VSPHERE_USER", "somebody@else")
	run(t, "demo").expect(t, 0, "w-3    worker          workers         192.0.2.23   eu       eu-c",
		"hostname-twin  w-1", "Checked 6 VMs: 0 errors", "kube-vip.yaml", "192.0.2.21\"\n")
	for _, dir := range []string{scratch, "."} {
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("%s was left behind", left[0].Name())
		}
	}
}

func TestTheDemoKeepsOutOfAFolderInUse(t *testing.T) {
	inFolder(t, map[string]string{"cluster.yaml": "mine"})
	run(t, "demo", "--dir", ".").expect(t, 2, "is not an empty folder")
	run(t, "demo", "--dir", "cluster.yaml").expect(t, 2, "is not an empty folder")
	run(t, "demo", "--dry-run").expect(t, 2, "no dry run")
}

func TestTheServedDemoAnswersOtherCommandsUntilItIsStopped(t *testing.T) {
	inFolder(t, nil)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	announcement, out := io.Pipe()
	exit := make(chan int, 1)
	go func() {
		defer func() { _ = out.Close() }()
		exit <- Run(ctx, Streams{In: strings.NewReader(""), Out: out, Err: io.Discard},
			[]string{"demo", "--serve", "--dir", "play", "-o", "json"})
	}()
	var served struct {
		Server, Dir string
		Files       []string
	}
	if err := json.NewDecoder(announcement).Decode(&served); err != nil {
		t.Fatal(err)
	}
	if !strings.HasPrefix(served.Server, "127.0.0.1:") || !slices.Contains(served.Files, "nodes/cp-3/init.yaml") {
		t.Errorf("the demo announced %+v", served)
	}

	t.Chdir(served.Dir)
	run(t, "render", "--diff").expect(t, 0, "is up to date")
	stop()
	if status := <-exit; status != 0 {
		t.Errorf("exit status %d after Ctrl-C, want 0", status)
	}
	run(t, "discover").expect(t, 3, "cannot be reached")
}
