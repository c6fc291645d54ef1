// Package threeway brings this tool's settings into a Kubernetes document that others edit too, and takes out only what it put in.
//
// A nil node is a value that is not set. No argument is changed, and a result may share nodes with them.
package threeway

import (
	"cmp"
	"slices"

	"go.yaml.in/yaml/v3"
)

// Sides holds the forms of one document.
type Sides struct {
	// Stock has none of our settings, Before those that we last applied, and Wanted those of today.
	Stock, Before, Wanted *yaml.Node
	Live                  *yaml.Node
}

// Merge returns Live with all that Wanted sets, and without what only Before set, unless somebody has edited that since.
// path is where the sides are in their document.
func (s Sides) Merge(path ...string) *yaml.Node {
	sets, didSet := !same(s.Wanted, s.Stock), !same(s.Before, s.Stock)
	switch {
	case !sets && !didSet, same(s.Live, s.Wanted):
		return s.Live
	case same(s.Live, s.Before):
		return s.Wanted
	case s.Live != nil && allHaveEntries(path, s.Live, s.Stock, s.Before, s.Wanted):
		return s.mergeEntries(path)
	case sets:
		return s.Wanted
	}
	return s.Live
}

func (s Sides) mergeEntries(path []string) *yaml.Node {
	stock, before := entriesOf(path, s.Stock), entriesOf(path, s.Before)
	wanted, live := entriesOf(path, s.Wanted), entriesOf(path, s.Live)
	var merged []entry
	for _, key := range keysOf(live, wanted) {
		part := Sides{find(stock, key), find(before, key), find(wanted, key), find(live, key)}
		if value := part.Merge(append(slices.Clip(path), key)...); value != nil {
			merged = append(merged, entry{key, value})
		}
	}
	if len(merged) == 0 && s.Wanted == nil {
		return nil
	}
	return withEntries(path, s.Live, merged)
}

// allHaveEntries reports whether the nodes that are set are of one kind, and are compared part by part.
func allHaveEntries(path []string, nodes ...*yaml.Node) bool {
	first := cmp.Or(nodes...)
	return hasEntries(path, first) && !slices.ContainsFunc(nodes, func(node *yaml.Node) bool { return node != nil && node.Kind != first.Kind })
}

// Difference is one setting. Its path ends in a mapping's key or an element's identity, and an element's values are lists.
type Difference struct {
	Path     []string
	From, To *yaml.Node
}

// Diff lists the settings in which two documents differ. The order of keys, flags and named elements does not count.
func Diff(from, to *yaml.Node, path ...string) (differences []Difference) {
	if same(from, to) {
		return nil
	}
	wholeContainer := isContainers(last(path, 2)) && (from == nil || to == nil)
	if wholeContainer || !allHaveEntries(path, from, to) {
		return []Difference{{path, from, to}}
	}
	old, next := entriesOf(path, from), entriesOf(path, to)
	for _, key := range keysOf(old, next) {
		differences = append(differences, Diff(find(old, key), find(next, key), append(slices.Clip(path), key)...)...)
	}
	return differences
}

// Overwrites reports whether a difference between Live and its merge replaces a value that neither we nor the stock put there.
func (s Sides) Overwrites(d Difference) bool {
	return d.From != nil && !same(d.From, At(s.Before, d.Path...)) && !same(d.From, At(s.Stock, d.Path...))
}

// At returns the value at the path of a [Difference], or nil.
func At(node *yaml.Node, path ...string) *yaml.Node {
	for i, key := range path {
		if node == nil || !hasEntries(path[:i], node) {
			return nil
		}
		node = find(entriesOf(path[:i], node), key)
	}
	return node
}
