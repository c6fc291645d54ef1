package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"log"
	"path/filepath"
	"reflect"
	"strings"
)

// inspect visits the syntax of a package's files that match a glob.
func inspect(folder, glob string, visit func(ast.Node)) {
	paths, _ := filepath.Glob(filepath.Join(folder, glob))
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			log.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			visit(node)
		}
	}
}

// fieldPaths lists a struct's JSON fields and those of the package's structs below it.
func fieldPaths(folder, root string) []string {
	structs := map[string]*ast.StructType{}
	inspect(folder, "*types.go", func(node ast.Node) {
		if spec, ok := node.(*ast.TypeSpec); ok {
			structs[spec.Name.Name], _ = spec.Type.(*ast.StructType)
		}
	})
	var paths []string
	var walk func(name, prefix string)
	walk = func(name, prefix string) {
		if structs[name] == nil {
			return
		}
		for _, field := range structs[name].Fields.List {
			if field.Tag == nil {
				continue
			}
			key, _, _ := strings.Cut(reflect.StructTag(strings.Trim(field.Tag.Value, "`")).Get("json"), ",")
			if key == "" {
				walk(typeName(field.Type), prefix)
				continue
			}
			paths = append(paths, prefix+key)
			walk(typeName(field.Type), prefix+key+".")
		}
	}
	walk(root, "")
	return paths
}

func typeName(expression ast.Expr) string {
	switch typed := expression.(type) {
	case *ast.Ident:
		return typed.Name
	case *ast.StarExpr:
		return typeName(typed.X)
	case *ast.ArrayType:
		return typeName(typed.Elt)
	}
	return ""
}
