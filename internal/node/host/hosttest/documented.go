package hosttest

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// DocumentedState returns a file for each entry that docs/state.md, at that path, lists in [host.StateDir].
// A test of what a command removes and keeps starts from it, so that a new entry cannot be overlooked.
func DocumentedState(t testing.TB, page string) map[string]string {
	t.Helper()
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	_, table, found := strings.Cut(string(text), "| In `"+host.StateDir+"` |")
	if !found {
		t.Fatalf("%s has no table of %s", page, host.StateDir)
	}
	table, _, _ = strings.Cut(table, "\n\n")
	files := map[string]string{}
	for _, firstCell := range regexp.MustCompile("(?m)^\\| `(.+?)` \\|").FindAllStringSubmatch(table, -1) {
		for name := range strings.SplitSeq(firstCell[1], "`, `") {
			if strings.HasSuffix(name, "/") {
				name += "file"
			}
			files[host.StateDir+"/"+name] = `{"version": 1, "state": null}`
		}
	}
	return files
}
