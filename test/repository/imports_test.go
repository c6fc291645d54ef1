package repository

import (
	"go/ast"
	"go/types"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// documentedLayers reads each folder's row from the table in the architecture page.
func documentedLayers(t *testing.T) map[string]int {
	page, err := os.ReadFile(filepath.Join(repository, "docs/architecture.md"))
	if err != nil {
		t.Fatal(err)
	}
	layers := map[string]int{}
	for i, row := range regexp.MustCompile("(?m)^\\| [a-z ]+ \\| (`[^|]+) \\|").FindAllSubmatch(page, -1) {
		for name := range strings.SplitSeq(string(row[1]), ", ") {
			layers[strings.Trim(name, "`")] = i + 1
		}
	}
	return layers
}

// layerOf takes a package's path below the module or internal/. It is 0 for one that the table lacks.
func layerOf(layers map[string]int, pkg string) int {
	top, _, nested := strings.Cut(pkg, "/")
	if below, listed := layers[top+"/*"]; listed && nested {
		return below
	}
	return layers[top]
}

// jobOf returns the job that a package belongs to, or nothing. The run context counts as one.
func jobOf(pkg string) string {
	parts := strings.Split(pkg, "/")
	switch parts[0] {
	case "job":
		return parts[1]
	case "run":
		return "run"
	}
	return ""
}

// forCLI lists what the command line may import beside base: nothing that can reach a cluster or a node.
var forCLI = []string{"phases", "bootstrap", "addons", "checks", "render/schema", "remote/serve", "vsphere/vcsim"}

// importFault says why one package may not import another, or nothing.
func importFault(layers map[string]int, own, imported string) string {
	switch {
	case layerOf(layers, imported) == 0:
		return "which is in no layer"
	case layerOf(layers, imported) > layerOf(layers, own):
		return "which is above it"
	case jobOf(own) != "" && jobOf(imported) != "" && jobOf(own) != jobOf(imported):
		return "and only a workflow puts two jobs, or a job and the run context, together"
	case own == "cli" && !strings.HasPrefix(imported, "base/") && !slices.Contains(forCLI, imported):
		return "and the command line only parses and prints"
	}
	return ""
}

// eachProductFile leaves out tests, their support, and tools.
func eachProductFile(t *testing.T, visit func(pkg string, file *ast.File, place func(ast.Node) string)) {
	eachGoFile(t, func(name string, file *ast.File, place func(ast.Node) string) {
		pkg := strings.TrimPrefix(path.Dir(name), "internal/")
		top, _, _ := strings.Cut(pkg, "/")
		forTests := strings.HasSuffix(name, "_test.go") || strings.HasSuffix(pkg, "test")
		if !forTests && !slices.Contains([]string{"test", "testsupport", "hack"}, top) {
			visit(pkg, file, place)
		}
	})
}

func TestPackagesKeepTheImportRules(t *testing.T) {
	layers := documentedLayers(t)
	eachProductFile(t, func(own string, file *ast.File, place func(ast.Node) string) {
		if layerOf(layers, own) == 0 {
			t.Fatalf("%s is in no layer of docs/architecture.md", own)
		}
		for _, spec := range file.Imports {
			imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
			if fault := importFault(layers, own, strings.TrimPrefix(imported, "internal/")); ours && fault != "" {
				t.Errorf("%s imports %s, %s", place(spec), imported, fault)
			}
			if strings.Contains(imported, "govmomi") && !strings.HasPrefix(own, "vsphere/") {
				t.Errorf("%s imports govmomi", place(spec))
			}
		}
	})
}

func TestTheImportRulesRefuseWhatTheyShould(t *testing.T) {
	layers := documentedLayers(t)
	for pair, allowed := range map[[2]string]bool{
		{"job/migrate", "job/upgrade"}: false, {"job/apply", "run"}: false, {"run", "job/apply"}: false, {"node", "job/join"}: false,
		{"cli", "cluster/kube"}: false, {"cli", "run"}: false, {"bootstrap", "checks/identity"}: false, {"run", "testsupport/testbin"}: false,
		{"phases", "job/apply"}: true, {"cli", "base/term"}: true, {"bootstrap", "checks"}: true, {"job/apply", "cluster/kube"}: true,
	} {
		if fault := importFault(layers, pair[0], pair[1]); (fault == "") != allowed {
			t.Errorf("%s importing %s: got %q, want allowed to be %t", pair[0], pair[1], fault, allowed)
		}
	}
}

func TestOnlyTheRunContextOpensAPlanAClusterOrANode(t *testing.T) {
	callers := map[string][]string{"kube.Connect": nil, "host.Open": nil, "bootstrap.Load": nil, "bundle.Build": nil}
	eachProductFile(t, func(_ string, file *ast.File, place func(ast.Node) string) {
		for node := range ast.Preorder(file) {
			if selector, ok := node.(*ast.SelectorExpr); ok {
				name := types.ExprString(selector)
				if places, guarded := callers[name]; guarded {
					callers[name] = append(places, place(node))
				}
			}
		}
	})
	for name, places := range callers {
		if len(places) != 1 || !strings.HasPrefix(places[0], "internal/run/") {
			t.Errorf("%s is used at %q; want one place, in internal/run", name, places)
		}
	}
}
