package main

import (
	"bytes"
	"go/ast"
	"go/parser"
	"go/token"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// flagModules lists the k8s.io modules in which the control plane's flags are declared.
var flagModules = []string{"kubernetes", "apiserver", "cloud-provider", "component-base", "controller-manager"}

// declaredFlags lists the flags that a program's packages declare. The program need not offer them all.
func declaredFlags(program string, minor int) sets.Set[string] {
	flags, seen := sets.New[string](), sets.New[string]()
	var visit func(importPath string)
	visit = func(importPath string) {
		module, folder, _ := strings.Cut(strings.TrimPrefix(importPath, "k8s.io/"), "/")
		if seen.Has(importPath) || !slices.Contains(flagModules, module) {
			return
		}
		seen.Insert(importPath)
		paths, _ := filepath.Glob(filepath.Join(source(module, minor, folder), "*.go"))
		for _, path := range paths {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			file := parseForFlags(path)
			flags.Insert(flagsIn(file)...)
			for _, spec := range file.Imports {
				visit(strings.Trim(spec.Path.Value, `"`))
			}
		}
	}
	visit("k8s.io/kubernetes/cmd/" + program)
	return flags
}

// parseForFlags reads only the imports of a file that cannot declare a flag, as most cannot.
func parseForFlags(path string) *ast.File {
	text, err := os.ReadFile(path)
	if err != nil {
		log.Fatal(err)
	}
	mode := parser.SkipObjectResolution
	if !bytes.Contains(text, []byte("Flag")) {
		mode |= parser.ImportsOnly
	}
	file, err := parser.ParseFile(token.NewFileSet(), path, text, mode)
	if err != nil {
		log.Fatal(err)
	}
	return file
}

var (
	declaresFlag = regexp.MustCompile(`Var(P|PF)?$|^(Bool|Duration|Float|Int|Uint|String)\w*$`)
	flagName     = regexp.MustCompile(`^"[a-z][a-z0-9_-]*"$`)
)

// flagsIn finds calls such as fs.StringVar(&value, "name", "", "usage") and fs.Bool("name", false, "usage").
func flagsIn(file *ast.File) []string {
	var names []string
	for node := range ast.Preorder(file) {
		call, isCall := node.(*ast.CallExpr)
		if !isCall || len(call.Args) < 3 {
			continue
		}
		method, isMethod := call.Fun.(*ast.SelectorExpr)
		if !isMethod || !declaresFlag.MatchString(method.Sel.Name) {
			continue
		}
		name := call.Args[0]
		if strings.Contains(method.Sel.Name, "Var") {
			name = call.Args[1]
		}
		if literal, ok := name.(*ast.BasicLit); ok && flagName.MatchString(literal.Value) {
			names = append(names, strings.ReplaceAll(strings.Trim(literal.Value, `"`), "_", "-"))
		}
	}
	return names
}
