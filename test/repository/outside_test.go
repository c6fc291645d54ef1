package repository

import (
	"errors"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

// Inside the module, an Example could lean on internal packages without anyone noticing.
func TestTheExamplesRunInAnotherModule(t *testing.T) {
	root, err := filepath.Abs(repository)
	if err != nil {
		t.Fatal(err)
	}
	outside := t.TempDir()
	copyFile := func(name string) {
		content, err := os.ReadFile(filepath.Join(root, name))
		err = errors.Join(err, os.MkdirAll(filepath.Join(outside, path.Dir(name)), 0o755))
		if err := errors.Join(err, os.WriteFile(filepath.Join(outside, name), content, 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	inOutside := func(args ...string) string {
		command := exec.CommandContext(t.Context(), "go", args...)
		command.Dir, command.Env = outside, append(os.Environ(), "GOWORK=off")
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, output)
		}
		return string(output)
	}
	eachFile(t, "/example_test.go", copyFile)
	for _, name := range []string{"go.mod", "go.sum", "examples/minimal/cluster.yaml", "examples/minimal/topology.yaml"} {
		copyFile(name)
	}
	product := strings.TrimSuffix(module, "/")
	inOutside("mod", "edit", "-module=example.com/caller", "-require="+product+"@v0.0.0", "-replace="+product+"="+root)

	output := inOutside("test", "-v", "./...")
	for _, example := range []string{"Example", "ExampleCheck", "ExampleRender", "ExampleParse"} {
		if !strings.Contains(output, "--- PASS: "+example+" ") {
			t.Errorf("%s did not pass:\n%s", example, output)
		}
	}
}
