// Package repository tests the tree itself: its layers and its links.
package repository

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const (
	module     = "github.com/kubeadm-vsphere/kubeadm-vsphere/"
	repository = "../.."
)

// documentedLayers reads each package's row from the table in the architecture page.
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

func packageOf(folder string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(folder, "internal/"), "/")
	return name
}

// eachFile visits the repository's files that have a suffix.
func eachFile(t *testing.T, suffix string, visit func(name string)) {
	err := fs.WalkDir(os.DirFS(repository), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (name == ".git" || name == "test" || name == "dist") {
			return fs.SkipDir
		}
		if strings.HasSuffix(name, suffix) {
			visit(name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestPackagesImportOnlyFromTheirOwnLayerAndBelow(t *testing.T) {
	layers := documentedLayers(t)
	eachFile(t, ".go", func(name string) {
		own := packageOf(path.Dir(name))
		if strings.HasSuffix(name, "_test.go") || own == "testbin" || own == "testport" {
			return
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(repository, name), nil, parser.ImportsOnly)
		if err != nil || layers[own] == 0 {
			t.Fatalf("%s is in no layer of docs/architecture.md, or does not parse: %v", name, err)
		}
		for _, spec := range file.Imports {
			imported := strings.Trim(spec.Path.Value, `"`)
			if folder, ours := strings.CutPrefix(imported, module); ours && layers[packageOf(folder)] > layers[own] {
				t.Errorf("%s imports %s, which is above it", name, folder)
			}
			if strings.Contains(imported, "govmomi") && own != "vcenter" && own != "vcsim" {
				t.Errorf("%s imports govmomi", name)
			}
		}
	})
}

var link = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]+))?\)`)

func TestEveryLinkInTheDocsLeadsSomewhere(t *testing.T) {
	heading, punctuation := regexp.MustCompile(`(?m)^#+ (.*)$`), regexp.MustCompile(`[^\w -]`)
	eachFile(t, ".md", func(name string) {
		text, _ := os.ReadFile(filepath.Join(repository, name))
		for _, match := range link.FindAllStringSubmatch(string(text), -1) {
			target := filepath.Join(repository, path.Dir(name), match[1])
			if match[1] == "" {
				target = filepath.Join(repository, name)
			}
			_, err := os.Stat(target)
			found := err == nil && match[2] == ""
			page, _ := os.ReadFile(target)
			for _, title := range heading.FindAllStringSubmatch(string(page), -1) {
				found = found || match[2] == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")
			}
			if !found {
				t.Errorf("%s: %s leads nowhere", name, match[0])
			}
		}
	})
}
