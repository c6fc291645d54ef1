package checks

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestIDsAreDistinctAndSummariesAreSentences(t *testing.T) {
	id, seen := regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)*$`), map[string]bool{}
	for _, group := range Catalogue() {
		for _, check := range group.Checks {
			if seen[check.ID] || !id.MatchString(check.ID) || !strings.HasSuffix(check.Summary, ".") {
				t.Errorf("%+v is repeated or ill-formed", check)
			}
			seen[check.ID] = true
		}
	}
}

// bootstrap and addons lie below this package, and so spell their ids out.
func TestEveryIDInTheSourceIsInTheCatalogueWithItsSeverity(t *testing.T) {
	severities := map[string]string{"failure": "error", "firm": "error", "warning": "warning", "info": "info"}
	var found []string
	inspectSource(t, func(file string, node ast.Node) {
		var id, severity string
		switch node := node.(type) {
		case *ast.CallExpr:
			if severity = severities[nameOf(node.Fun)]; severity != "" && len(node.Args) > 1 {
				id = textOf(node.Args[0])
			}
		case *ast.KeyValueExpr:
			if nameOf(node.Key) == "Check" {
				id = textOf(node.Value)
			}
		}
		if id == "" {
			return
		}
		found = append(found, id)
		if check, known := Lookup(id); !known || severity != "" && string(check.Severity) != severity {
			t.Errorf("%s raises %q, and the catalogue has %+v", file, id, check)
		}
	})
	for _, id := range append(IDs(), "vm-skipped") {
		if i := slices.Index(found, id); i < 0 {
			t.Errorf("the search of the source missed %s", id)
		} else {
			found = slices.Delete(found, i, i+1)
		}
	}
}

// inspectSource visits the syntax of every Go file of the program.
func inspectSource(t *testing.T, visit func(file string, node ast.Node)) {
	t.Helper()
	for _, dir := range []string{"addons", "bootstrap", "internal", "phases", "templates"} {
		err := filepath.WalkDir("../../"+dir, func(file string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go") {
				return err
			}
			syntax, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.SkipObjectResolution)
			if err != nil {
				return err
			}
			for node := range ast.Preorder(syntax) {
				visit(file, node)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func nameOf(expression ast.Expr) string {
	if identifier, ok := expression.(*ast.Ident); ok {
		return identifier.Name
	}
	return ""
}

func textOf(expression ast.Expr) (text string) {
	if literal, ok := expression.(*ast.BasicLit); ok {
		text, _ = strconv.Unquote(literal.Value)
	}
	return text
}
