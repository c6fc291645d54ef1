package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
)

// flagsByMinor lists a program's flags. The source only shows which came and went, so the real
// program has the last word for as long as there is one.
func flagsByMinor(program string) map[int][]string {
	byMinor := map[int][]string{}
	flags, before := sets.New[string](), sets.New[string]()
	for minor := release.Oldest; minor <= release.Newest; minor++ {
		declared := declaredFlags(program, minor)
		flags = flags.Union(declared.Difference(before)).Difference(before.Difference(declared))
		if minor <= release.NewestRun {
			offered := offeredFlags(installed(program, minor), flags)
			if missed := offered.Difference(flags); minor > release.Oldest && len(missed) > 0 {
				log.Printf("the source did not show that %s 1.%d has %v; see that later releases hide no such flag", program, minor, sets.List(missed))
			}
			flags = offered
		}
		byMinor[minor], before = sets.List(flags), declared
	}
	return byMinor
}

var flagInHelp = regexp.MustCompile(`(?m)^ {2}(?:-\w,| {3}) --([\w-]+)`)

// offeredFlags lists the flags in a program's help, and those candidates that it takes although its help hides them.
func offeredFlags(path string, candidates sets.Set[string]) sets.Set[string] {
	help, err := exec.Command(path, "--help").Output()
	if err != nil {
		log.Fatalf("%s --help: %v", path, err)
	}
	offered := sets.New[string]()
	for _, match := range flagInHelp.FindAllSubmatch(help, -1) {
		offered.Insert(string(match[1]))
	}
	for name := range candidates.Difference(offered) {
		// With --help the program never starts.
		if said, _ := exec.Command(path, "--help", "--"+name).CombinedOutput(); !strings.Contains(string(said), "unknown flag") {
			offered.Insert(name)
		}
	}
	return offered
}

// installed finds a program where `make tools` puts it.
func installed(program string, minor int) string {
	tools := os.Getenv("KUBEADM_VSPHERE_TOOLS")
	if cache, _ := os.UserCacheDir(); tools == "" {
		tools = filepath.Join(cache, "kubeadm-vsphere")
	}
	paths, _ := filepath.Glob(filepath.Join(tools, "kubernetes", fmt.Sprintf("1.%d.*", minor), "bin", program))
	if len(paths) == 0 {
		log.Fatalf("%s 1.%d is not in %s: run `make tools`", program, minor, tools)
	}
	return paths[0]
}
