// Package repository tests the tree itself: its import rules, its style and its links.
package repository

import (
	"fmt"
	"go/ast"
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

// eachFile visits the repository's files that have a suffix.
func eachFile(t *testing.T, suffix string, visit func(name string)) {
	err := fs.WalkDir(os.DirFS(repository), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (name == ".git" || name == "dist") {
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

// eachGoFile parses the repository's Go files, tests too.
func eachGoFile(t *testing.T, visit func(name string, file *ast.File, place func(ast.Node) string)) {
	eachFile(t, ".go", func(name string) {
		positions := token.NewFileSet()
		file, err := parser.ParseFile(positions, filepath.Join(repository, name), nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		visit(name, file, func(node ast.Node) string { return fmt.Sprintf("%s:%d", name, positions.Position(node.Pos()).Line) })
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
