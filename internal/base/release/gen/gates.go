package main

import (
	"go/ast"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// gateFolders lists, by module, where the gates that the components share are declared.
var gateFolders = map[string][]string{
	"kubernetes":              {"pkg/features"},
	"apiserver":               {"pkg/features"},
	"apiextensions-apiserver": {"pkg/features"},
	"controller-manager":      {"pkg/features"},
	"client-go":               {"features"},
	"component-base":          {"logs/api/v1", "metrics/features", "zpages/features"},
}

// gateTables lists a release's gates, and those of them that are locked to true or to false.
func gateTables(minor int) map[string][]string {
	names, locks := map[string]string{}, map[string]string{}
	for _, module := range slices.Sorted(maps.Keys(gateFolders)) {
		for _, folder := range gateFolders[module] {
			maps.Copy(names, gateConstants(source(module, minor, folder)))
			maps.Copy(locks, lockedConstants(source(module, minor, folder)))
		}
	}
	tables := map[string][]string{}
	for constant, name := range names {
		tables["gate"] = append(tables["gate"], name)
		if value, locked := locks[constant]; locked {
			tables["locked-"+value] = append(tables["locked-"+value], name)
		}
	}
	return tables
}

var gateName = regexp.MustCompile(`^"([A-Z]\w+)"$`)

// gateConstants returns the gates' names by the constants that hold them.
func gateConstants(folder string) map[string]string {
	names := map[string]string{}
	inspect(folder, "*features.go", func(node ast.Node) {
		spec, isConstant := node.(*ast.ValueSpec)
		if !isConstant || len(spec.Values) != 1 {
			return
		}
		value := spec.Values[0]
		if conversion, ok := value.(*ast.CallExpr); ok && len(conversion.Args) == 1 { // featuregate.Feature("Name")
			value = conversion.Args[0]
		}
		if literal, ok := value.(*ast.BasicLit); ok && gateName.MatchString(literal.Value) {
			names[spec.Names[0].Name] = strings.Trim(literal.Value, `"`)
		}
	})
	return names
}

// lockedConstants returns the value of each gate whose specification, or the last of its list of them, has LockToDefault.
func lockedConstants(folder string) map[string]string {
	locks := map[string]string{}
	inspect(folder, "*features.go", func(node ast.Node) {
		entry, isEntry := node.(*ast.KeyValueExpr)
		if !isEntry {
			return
		}
		spec, isLiteral := entry.Value.(*ast.CompositeLit)
		if !isLiteral || len(spec.Elts) == 0 {
			return
		}
		if last, isList := spec.Elts[len(spec.Elts)-1].(*ast.CompositeLit); isList {
			spec = last
		}
		fields := map[string]string{}
		for _, element := range spec.Elts {
			if field, ok := element.(*ast.KeyValueExpr); ok {
				fields[identifier(field.Key)] = identifier(field.Value)
			}
		}
		if fields["LockToDefault"] == "true" {
			locks[identifier(entry.Key)] = fields["Default"]
		}
	})
	return locks
}

// identifier returns a name without its package, and nothing for any other expression.
func identifier(expression ast.Expr) string {
	switch typed := expression.(type) {
	case *ast.Ident:
		return typed.Name
	case *ast.SelectorExpr:
		return typed.Sel.Name
	}
	return ""
}
