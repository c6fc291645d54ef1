package report

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

var update = flag.Bool("update", false, "rewrite words_own.txt")

// speakers are the files whose messages can reach doctor's output.
var speakers = []string{
	"bootstrap/*", "phases/doctor*", "phases/pending*", "internal/run/*", "internal/remote/*", "internal/node/certs/*",
	"internal/base/input/*", "internal/base/term/*", "internal/base/wait/*", "internal/base/wellknown/*", "internal/base/format/*",
	"internal/checks/*", "internal/checks/*/*", "internal/cluster/*/*",
	"internal/job/doctor/*", "internal/job/rollout/*", "internal/job/converge/*",
	"internal/vsphere/cloudconfig/*", "internal/vsphere/credentials/*", "internal/vsphere/vcenter/*",
}

var formatVerb = regexp.MustCompile(`%[-+#.\d\[\]]*[a-zA-Z]`)

func wordsOfFile(t *testing.T, name string) (words []string) {
	file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	ast.Inspect(file, func(node ast.Node) bool {
		if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			text, _ := strconv.Unquote(literal.Value)
			words = append(words, wordPattern.FindAllString(strings.ToLower(formatVerb.ReplaceAllString(text, " ")), -1)...)
		}
		_, isImport := node.(*ast.ImportSpec)
		return !isImport
	})
	return words
}

// A missing word is only replaced, so not every new message has to renew the file.
func TestReferenceVocabularyFollowsTheMessages(t *testing.T) {
	const mostMissing = 50
	readable := regexp.MustCompile(`^[a-z][\w.@-]*$`)
	words := sets.New[string]()
	for _, pattern := range speakers {
		names, _ := filepath.Glob("../../../" + pattern + ".go")
		if len(names) == 0 {
			t.Errorf("no file matches %s", pattern)
		}
		for _, name := range names {
			if strings.HasSuffix(name, "_test.go") {
				continue
			}
			for _, word := range wordsOfFile(t, name) {
				if readable.MatchString(word) {
					words.Insert(word)
				}
			}
		}
	}
	if *update {
		if err := os.WriteFile("words_own.txt", []byte(strings.Join(sets.List(words), "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if missing := words.Difference(vocabulary()); len(missing) > mostMissing {
		t.Errorf("words_own.txt lacks %q; run make docs", sets.List(missing))
	}
}
