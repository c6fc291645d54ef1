package kustomize

import (
	"bytes"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/resid"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// sources holds a kustomization's objects as their files have them, to tell how much a copy would copy.
type sources struct {
	texts [][]byte
	// byKind has all objects under the empty kind. It is nil until something is copied.
	byKind map[string][]*resource.Resource
}

func (s *sources) parse() {
	s.byKind = map[string][]*resource.Resource{}
	for _, text := range s.texts {
		objects, _ := parseObjects(text) // the run reports a wrong file
		for _, object := range objects {
			s.byKind[""] = append(s.byKind[""], object)
			s.byKind[object.GetKind()] = append(s.byKind[object.GetKind()], object)
		}
	}
}

// at returns the objects that a place may mean. A name that none has was given by the build, and may be any's.
func (s *sources) at(p place) []*resource.Resource {
	if s.byKind == nil {
		s.parse()
	}
	all := s.byKind[p.kind]
	if p.name == "" {
		return all
	}
	if named := lists.Filter(all, func(object *resource.Resource) bool { return object.GetName() == p.name }); named != nil {
		return named
	}
	return all
}

// amount is how much there is under some nodes.
type amount struct{ values, bytes int }

// copied returns what one step copies: within each object that it selects, or from one object into all that it selects.
func (s *sources) copied(step copyStep) amount {
	amounts := lists.Map(s.at(step.from), func(object *resource.Resource) amount { return amountAt(object.YNode(), step.from.path) })
	var total, largest amount
	for _, a := range amounts {
		total = amount{total.values + a.values, total.bytes + a.bytes}
		largest = amount{max(largest.values, a.values), max(largest.bytes, a.bytes)}
	}
	if step.withinObject && step.from.name == "" {
		return total
	}
	targets := 1
	if step.to.name == "" {
		targets = len(s.at(step.to))
	}
	return amount{largest.values * targets, largest.bytes * targets}
}

// expanded returns how many bytes a var puts into the objects.
func (s *sources) expanded(variable types.Var) int {
	uses := 0
	for _, text := range s.texts {
		uses += bytes.Count(text, []byte("$("+variable.Name+")"))
	}
	from := placeOf(resid.NewResId(variable.ObjRef.GVK(), variable.ObjRef.Name), strings.Split(variable.FieldRef.FieldPath, "."))
	return uses * s.copied(copyStep{from: from, to: from}).bytes
}

// amountAt takes the largest of a list's entries.
func amountAt(node *yaml.Node, path []string) (found amount) {
	if len(path) == 0 {
		return amount{countValues(node), sizeOf(node)}
	}
	for i, child := range node.Content {
		isEntry := node.Kind == yaml.SequenceNode && path[0] == "*"
		isValue := node.Kind == yaml.MappingNode && i%2 == 1 && slices.Contains([]string{"*", node.Content[i-1].Value}, path[0])
		if isEntry || isValue {
			a := amountAt(child, path[1:])
			found = amount{max(found.values, a.values), max(found.bytes, a.bytes)}
		}
	}
	return found
}

func countValues(node *yaml.Node) int {
	count := 1
	for _, child := range node.Content {
		count += countValues(child)
	}
	return count
}
