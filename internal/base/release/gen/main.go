// Command gen prints known.txt: the fields, feature gates and flags of each Kubernetes
// minor release, read from its source and from the programs that `make tools` installs.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
)

type span struct{ first, last int }

func main() {
	known := map[string]map[string]span{}
	flags := map[string]map[int][]string{}
	for _, program := range release.ControlPlanePrograms() {
		flags[program] = flagsByMinor(program)
	}
	for minor := release.Oldest; minor <= release.Newest; minor++ {
		tables := tablesOf(minor)
		for program, byMinor := range flags {
			tables[program] = byMinor[minor]
		}
		for table, names := range tables {
			if known[table] == nil {
				known[table] = map[string]span{}
			}
			for _, name := range names {
				s, seen := known[table][name]
				if !seen {
					s.first = minor
				}
				known[table][name] = span{s.first, minor}
			}
		}
	}
	fmt.Println("# Made by `go generate`. Each line: table, first minor, last minor, names.")
	fmt.Println("# A field that every minor of its table has is left out.")
	for _, table := range slices.Sorted(maps.Keys(known)) {
		printTable(table, known[table])
	}
}

func tablesOf(minor int) map[string][]string {
	tables := map[string][]string{
		"KubeletConfiguration":   fieldPaths(source("kubelet", minor, "config/v1beta1"), "KubeletConfiguration"),
		"KubeProxyConfiguration": fieldPaths(source("kube-proxy", minor, "config/v1alpha1"), "KubeProxyConfiguration"),
		"kubeadm-gate":           slices.Collect(maps.Values(gateConstants(source("kubernetes", minor, "cmd/kubeadm/app/features")))),
	}
	maps.Copy(tables, gateTables(minor))
	if minor >= release.OldestRendered {
		for _, kind := range []string{"InitConfiguration", "JoinConfiguration", "ClusterConfiguration", "UpgradeConfiguration"} {
			tables[kind] = fieldPaths(source("kubernetes", minor, "cmd/kubeadm/app/apis/kubeadm/v1beta4"), kind)
		}
	}
	return tables
}

func printTable(table string, names map[string]span) {
	oldest := release.Newest
	for _, s := range names {
		oldest = min(oldest, s.first)
	}
	lines := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if s := names[name]; !strings.HasSuffix(table, "Configuration") || s != (span{oldest, release.Newest}) {
			head := fmt.Sprint(table, " ", s.first, " ", s.last)
			lines[head] = append(lines[head], name)
		}
	}
	for _, head := range slices.Sorted(maps.Keys(lines)) {
		for chunk := range slices.Chunk(lines[head], 4) {
			fmt.Println(head, strings.Join(chunk, " "))
		}
	}
}

// downloaded holds the folder of each module, by module@minor.
var downloaded = map[string]string{}

// source downloads a k8s.io module at a minor release and returns a folder of it.
func source(module string, minor int, folder string) string {
	major := 0
	if module == "kubernetes" {
		major = 1
	}
	newest := fmt.Sprintf("k8s.io/%s@v%d.%d", module, major, minor)
	if dir, done := downloaded[newest]; done {
		return filepath.Join(dir, folder)
	}
	// Not every module proxy lists the patch releases.
	for _, version := range []string{newest, newest + ".0"} {
		download := exec.Command("go", "mod", "download", "-json", version)
		download.Dir = os.TempDir() // outside this module, so that go.sum stays as it is
		var found struct{ Dir string }
		if output, err := download.Output(); err == nil && json.Unmarshal(output, &found) == nil {
			downloaded[newest] = found.Dir
			return filepath.Join(found.Dir, folder)
		}
	}
	log.Fatalf("cannot download %s", newest)
	return ""
}
