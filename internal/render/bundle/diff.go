package bundle

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
)

// Difference is a file in which a bundle on disk is out of date.
type Difference struct {
	Path string `json:"path"`
	// Change is what a render would do to it: add, change or remove.
	Change string `json:"change"`
	// Diff is a unified diff. Only the first differences have one.
	Diff string `json:"diff,omitempty"`
}

// maxDiffs keeps the result readable when one setting changes thousands of nodes.
const maxDiffs = 20

// Diff compares the bundle in dir with this one.
//
// An intact topology.yaml is never out of date in itself. It changes with every
// vMotion, and whatever else in it matters shows in the files rendered from it.
func (b *Bundle) Diff(dir string) ([]Difference, error) {
	old, err := readExisting(dir)
	if err != nil {
		return nil, err
	}
	files := maps.Clone(b.Files)
	if topology, ok := old.files[topologyFile]; ok && !slices.Contains(old.edited, topologyFile) {
		files[topologyFile] = topology
		files[sumsFile] = sumsOf(files).encode()
	}

	var differences []Difference
	for name, content := range files {
		if before, ok := old.files[name]; !ok {
			differences = append(differences, Difference{Path: name, Change: "add"})
		} else if !bytes.Equal(before, content) {
			differences = append(differences, Difference{Path: name, Change: "change"})
		}
	}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(old.files)), old.foreign) {
		if _, ok := files[name]; !ok {
			differences = append(differences, Difference{Path: name, Change: "remove"})
		}
	}
	if len(differences) > 1 {
		differences = slices.DeleteFunc(differences, func(d Difference) bool { return d.Path == sumsFile })
	}
	slices.SortFunc(differences, func(a, b Difference) int {
		return cmp.Or(cmp.Compare(rank(a.Path), rank(b.Path)), cmp.Compare(a.Path, b.Path))
	})

	shown, redactOld, redactNew := 0, redactor(old.files), redactor(files)
	for i, d := range differences {
		if d.Change == "change" && shown < maxDiffs {
			differences[i].Diff = unified(d.Path, redactOld(old.files[d.Path]), redactNew(files[d.Path]))
			shown++
		}
	}
	return differences, nil
}

// rank puts the likely cause first, and the many nodes last.
func rank(path string) int {
	switch {
	case path == clusterFile:
		return 0
	case strings.HasPrefix(path, nodesDir):
		return 2
	}
	return 1
}

func unified(path string, before, after []byte) string {
	lines := func(text []byte) []string { return difflib.SplitLines(strings.TrimSuffix(string(text), "\n")) }
	// It writes to memory, which cannot fail.
	text, _ := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{
		A: lines(before), B: lines(after), FromFile: "a/" + path, ToFile: "b/" + path, Context: 3,
	})
	return text
}
