package kustomize

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/kustomize/kyaml/utils"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// copyCounter follows the steps that copy one field into another, in their order, and finds those that feed on each
// other: thirty that each copy a field into itself make a billion. It looks only at paths, so it costs no memory.
type copyCounter struct{ steps []copyStep }

// copyStep is a copy operation, or one target of a replacement.
type copyStep struct {
	from, to place
	// times is how often the value that it writes may repeat an original one.
	times        int
	withinObject bool
}

// place is a field of the objects with a kind and name. An empty kind or name, and the element "*", stand for any.
type place struct {
	kind, name string
	path       []string
}

var (
	unescapePointer = strings.NewReplacer("~1", "/", "~0", "~").Replace

	plainName = regexp.MustCompile(`^[\w:.-]+$`)
	listEntry = regexp.MustCompile(`^(-?\d*|\[.*\])$`)
)

func placeOf(id resid.ResId, path []string) place {
	p := place{path: path}
	if plainName.MatchString(id.Kind) {
		p.kind = id.Kind
	}
	if plainName.MatchString(id.Name) {
		p.name = id.Name
	}
	for i, element := range path {
		if listEntry.MatchString(element) {
			path[i] = "*"
		}
	}
	return p
}

// overlaps reports whether one of the two places may be, or lie within, the other.
func (p place) overlaps(other place) bool {
	differ := func(a, b, wildcard string) bool { return a != b && a != wildcard && b != wildcard }
	if differ(p.kind, other.kind, "") || differ(p.name, other.name, "") {
		return false
	}
	for i := range min(len(p.path), len(other.path)) {
		if differ(p.path[i], other.path[i], "*") {
			return false
		}
	}
	return true
}

// timesAt adds up the copies within a place. One that covers the place has replaced what was there.
func (c *copyCounter) timesAt(p place) int {
	covering, within := 1, 0
	for _, step := range c.steps {
		switch {
		case !step.to.overlaps(p):
		case len(step.to.path) > len(p.path):
			within += step.times
		default:
			covering = max(covering, step.times)
		}
	}
	return covering + within
}

func (c *copyCounter) add(step copyStep) error {
	switch {
	case step.times > maxCopies:
		return fmt.Errorf("copies what was copied before, beyond the limit of %d copies of one value", maxCopies)
	case len(c.steps) >= maxCopySteps:
		return fmt.Errorf("goes beyond the limit of %d copy operations and replacements", maxCopySteps)
	}
	c.steps = append(c.steps, step)
	return nil
}

// addPatch takes the text of any patch, which must be within the limits on YAML. Only JSON patches can copy.
func (c *copyCounter) addPatch(text []byte, target *types.Selector) error {
	var operations []struct{ Op, From, Path string }
	_ = yaml.Unmarshal(text, &operations) // kustomize reports a wrong patch
	id := cmp.Or(target, &types.Selector{}).ResId
	at := func(pointer string) place {
		return placeOf(id, lists.Map(strings.Split(pointer, "/")[1:], unescapePointer))
	}
	for _, operation := range operations {
		if operation.Op == "copy" || operation.Op == "move" {
			from := at(operation.From)
			if err := c.add(copyStep{from: from, to: at(operation.Path), times: c.timesAt(from), withinObject: true}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *copyCounter) addReplacement(replacement types.Replacement) error {
	if replacement.Source == nil {
		return nil
	}
	at := func(id resid.ResId, path string) place {
		return placeOf(id, utils.SmarterPathSplitter(cmp.Or(path, types.DefaultReplacementFieldPath), "."))
	}
	source := at(replacement.Source.ResId, replacement.Source.FieldPath)
	for _, target := range replacement.Targets {
		if target == nil || target.Select == nil {
			continue
		}
		paths := target.FieldPaths
		if len(paths) == 0 {
			paths = []string{""}
		}
		for _, path := range paths {
			to, times := at(target.Select.ResId, path), c.timesAt(source)
			// With a delimiter the value joins the text that is there. Originals that join one text repeat nothing.
			switch {
			case target.Options == nil || target.Options.Delimiter == "":
			case times > 1 || to.overlaps(source):
				times += c.timesAt(to)
			default:
				times = max(2, c.timesAt(to))
			}
			if err := c.add(copyStep{from: source, to: to, times: times}); err != nil {
				return err
			}
		}
	}
	return nil
}
