package cli

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
	runctx "github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// outcome is what a user sees of one run.
type outcome struct {
	exit           int
	stdout, stderr string
}

// run runs the program with nothing on standard input.
func run(t *testing.T, args ...string) outcome {
	t.Helper()
	return runWithInput(t, "", args...)
}

func runWithInput(t *testing.T, stdin string, args ...string) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	// The addresses in a test's vCenter are nobody's to dial.
	ctx := runctx.WithMachines(t.Context(), func(context.Context, bootstrap.Node) (remote.Machine, error) {
		return nil, errors.New("this test has no SSH")
	})
	exit := Run(ctx, Streams{In: strings.NewReader(stdin), Out: &stdout, Err: &stderr}, args)
	return outcome{exit, stdout.String(), stderr.String()}
}

// expect checks the exit status, and that each text is on one of the two streams.
func (o outcome) expect(t *testing.T, exit int, texts ...string) {
	t.Helper()
	if o.exit != exit {
		t.Errorf("exit status %d, want %d\n%s%s", o.exit, exit, o.stdout, o.stderr)
	}
	for _, text := range texts {
		if !strings.Contains(o.stdout+o.stderr, text) {
			t.Errorf("output lacks %q:\n%s%s", text, o.stdout, o.stderr)
		}
	}
}

func (o outcome) expectNot(t *testing.T, text string) {
	t.Helper()
	if strings.Contains(o.stdout+o.stderr, text) {
		t.Errorf("output has %q:\n%s%s", text, o.stdout, o.stderr)
	}
}

// inFolder makes a working folder with these files.
func inFolder(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, content := range files {
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestWrongUsageExitsWithTwo(t *testing.T) {
	inFolder(t, nil)
	for _, c := range []struct{ args, says string }{
		{"chek", "check"},
		{"config nonsense", `unknown command "nonsense"`},
		{"check --nonsense", "unknown flag"},
		{"check extra", `unknown command "extra"`},
		{"check -o xml", "table, json, yaml"},
		{"check --ignore-checks vm-powerd-off", "did you mean vm-powered-off?"},
		{"check --ignore-checks recover-unsafe", "cannot be ignored"},
		{"check --timeout -1s", "negative"},
		{"check", "cluster.yaml: cannot be read: no such file"},
	} {
		t.Run(c.args, func(t *testing.T) { run(t, strings.Fields(c.args)...).expect(t, 2, c.says) })
	}
}

func TestJSONAlwaysHasAFindingsList(t *testing.T) {
	run(t, "version", "-o", "json").expect(t, 0, `"findings": []`, `"kubernetes": "1.31 to 1.37"`)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
