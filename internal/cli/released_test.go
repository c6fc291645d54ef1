package cli

import (
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// namesBelow lists a command, the flags that it declares, its phases, and the same for the commands below it.
func namesBelow(command *cobra.Command) []string {
	names := []string{command.CommandPath()}
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) { names = append(names, command.CommandPath()+" --"+flag.Name) })
	for _, word := range command.ValidArgs {
		names = append(names, command.CommandPath()+" "+word)
	}
	for _, child := range command.Commands() {
		names = append(names, namesBelow(child)...)
	}
	return names
}

func TestReferenceListOfNamesOnlyGrows(t *testing.T) {
	const file = "testdata/released/names.txt"
	names := namesBelow(newApp(Streams{In: strings.NewReader(""), Out: io.Discard, Err: io.Discard}, outputFlags{}).rootCommand())
	for _, id := range checks.IDs() {
		names = append(names, "check "+id)
	}
	listed, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(listed)) {
		if name := strings.TrimSpace(line); !slices.Contains(names, name) {
			t.Fatalf("%q is gone, and people's scripts may use it", name)
		}
	}
	slices.Sort(names)
	if text := strings.Join(names, "\n") + "\n"; *updateReference {
		if err := os.WriteFile(file, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if text != string(listed) {
		t.Errorf("%s is out of date; run make docs", file)
	}
}

// The folder was rendered from examples/minimal, and is never rendered again.
func TestABundleOfFormat1OpensAndCanBeReplaced(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/released")); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	const worker = "w-1    worker          workers         192.0.2.21   vsphere://42010203-0405-0607-0809-0a0b0c0d0e02"
	run(t, "discover", "--bundle", "bundle-1").expect(t, 0, worker)
	run(t, "render", "--config", "bundle-1/cluster.yaml", "--topology", "bundle-1/topology.yaml", "--out", "bundle-1").expect(t, 0)
	run(t, "discover", "--bundle", "bundle-1").expect(t, 0, worker)
}
