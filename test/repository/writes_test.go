package repository

import (
	"go/ast"
	"go/types"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// usesOf lists the product's files, the simulator aside, that select a name which matches.
func usesOf(t *testing.T, name *regexp.Regexp) (files []string) {
	eachProductFile(t, func(pkg string, file *ast.File, place func(ast.Node) string) {
		for node := range ast.Preorder(file) {
			selector, ok := node.(*ast.SelectorExpr)
			if ok && !strings.HasPrefix(pkg, "vsphere/vcsim") && name.MatchString(types.ExprString(selector)) {
				file, _, _ := strings.Cut(place(node), ":")
				files = append(files, file)
			}
		}
	})
	slices.Sort(files)
	return slices.Compact(files)
}

func TestOnlyTheIntendedFilesCanChangeVCenter(t *testing.T) {
	const vcenter = "internal/vsphere/vcenter/"
	for pattern, want := range map[string][]string{
		`^methods\.\w+_Task$`: {vcenter + "writes.go"},
		`\.Deploy\w*Item$`:    {vcenter + "deploy.go"},
		`\.soapWrites$`:       {vcenter + "writes.go"},
		`\.restWrites$`:       {vcenter + "deploy.go"},
		`\.connectSender$`:    {vcenter + "fencer.go", vcenter + "writer.go"},
		`^soap\.NewClient$`:   {vcenter + "session.go"},
		`^\w+\.NewServiceClient$|\.vim\.NewServiceClient$`: {vcenter + "policies.go", vcenter + "sender.go", vcenter + "volumes.go"},
	} {
		if got := usesOf(t, regexp.MustCompile(pattern)); !slices.Equal(got, want) {
			t.Errorf("%s is used in %q, want %q", pattern, got, want)
		}
	}
}

func TestOnlyTheIntendedPackagesGetAWriterOrAFencer(t *testing.T) {
	for pattern, allowed := range map[string][]string{
		`\.ConnectWriter$`: {"internal/run"},
		`\.ConnectFencer$`: {"internal/run", "internal/job/recovery", "phases"},
	} {
		for _, file := range usesOf(t, regexp.MustCompile(pattern)) {
			if !slices.Contains(allowed, path.Dir(file)) {
				t.Errorf("%s is used in %s, and may be only in %q", pattern, file, allowed)
			}
		}
	}
}
