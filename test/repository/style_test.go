package repository

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strings"
	"testing"
)

// hidesSideEffect reports whether the first statement of an if or a switch does more than give its condition a value to test.
func hidesSideEffect(first ast.Stmt, condition ast.Node) bool {
	assignment, isAssignment := first.(*ast.AssignStmt)
	switch {
	case first == nil, isAssignment && assignment.Tok == token.DEFINE:
		return false
	case !isAssignment || assignment.Tok != token.ASSIGN:
		return true
	}
	tested, isVariable := assignment.Lhs[len(assignment.Lhs)-1].(*ast.Ident)
	for node := range ast.Preorder(condition) {
		if name, ok := node.(*ast.Ident); ok && isVariable && name.Name == tested.Name {
			return false
		}
	}
	return true
}

// styleFault says what is wrong with a piece of code, or nothing.
func styleFault(node ast.Node) string {
	switch node := node.(type) {
	case *ast.IfStmt:
		if hidesSideEffect(node.Init, node.Cond) {
			return "an if hides a side effect"
		}
	case *ast.SwitchStmt:
		if hidesSideEffect(node.Init, node.Body) {
			return "a switch hides a side effect"
		}
	case *ast.IndexExpr:
		if literal, ok := node.X.(*ast.CompositeLit); ok && strings.HasPrefix(types.ExprString(literal.Type), "map[bool]") {
			return "a map stands in for an if"
		}
	}
	return ""
}

func TestNoSideEffectHidesInACondition(t *testing.T) {
	eachGoFile(t, func(_ string, file *ast.File, place func(ast.Node) string) {
		for node := range ast.Preorder(file) {
			if fault := styleFault(node); fault != "" {
				t.Errorf("%s: %s", place(node), fault)
			}
		}
	})
}

func TestTheStyleRulesRefuseWhatTheyShould(t *testing.T) {
	for code, allowed := range map[string]bool{
		"if r.Changed = true; !r.DryRun {}": false, "if say(); failed {}": false, "if n++; n > 3 {}": false, "if x = f(); y {}": false,
		"switch r.x = f(); {}": false, `_ = map[bool]string{true: "a"}[b]`: false,
		"if err := f(); err != nil {}": true, "if r.x, err = f(); err != nil {}": true, "if b {}": true,
	} {
		function, err := parser.ParseExpr("func() { " + code + " }")
		if err != nil {
			t.Fatal(err)
		}
		faulty := slices.ContainsFunc(slices.Collect(ast.Preorder(function)), func(node ast.Node) bool { return styleFault(node) != "" })
		if faulty == allowed {
			t.Errorf("%s: want allowed to be %t", code, allowed)
		}
	}
}

// An error's fix is a value of its own, which JSON gives a field. Only the two printers put it into text.
func TestNoMessageHoldsItsOwnFix(t *testing.T) {
	eachProductFile(t, func(pkg string, file *ast.File, place func(ast.Node) string) {
		for node := range ast.Preorder(file) {
			if text, ok := node.(*ast.BasicLit); ok && strings.Contains(text.Value, "  fix: ") && pkg != "base/diag" && pkg != "cli" {
				t.Errorf("%s: use diag.WithFix", place(node))
			}
		}
	})
}
