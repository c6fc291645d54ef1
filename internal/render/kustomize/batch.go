package kustomize

import (
	"maps"
	"slices"

	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// kustomize compares each object with every other, so many objects go through it in batches. That gives the
// same result where the kustomization does no more than isFlat allows: there one object bears on another only if
// the other refers to it by name, and it has had a JSON patch or a namespace set. It then joins that batch as a guest.
const batchSize = 100

// build returns the objects in kustomize's order. It is not ok where batches would save nothing, or a plain run must name a fault.
func (f *flat) build() (_ []*resource.Resource, ok bool, _ error) {
	base, err := f.run(f.folders, nil)
	if err != nil || base.Size() > batchSize {
		return nil, false, nil
	}
	if err := refuseDuplicates(f.objects()); err != nil {
		return nil, true, err
	}
	referable, err := f.referable()
	if err != nil {
		return nil, true, err
	}
	if slices.ContainsFunc(f.members, f.movedAndRenamed) {
		return nil, false, nil
	}

	// The first batch has no members of its own: it is for the folders' objects.
	batches := append([][]*member{nil}, slices.Collect(slices.Chunk(f.members, batchSize))...)
	guests, cost := make([][]*member, len(batches)), 0
	for i, batch := range batches {
		named := map[string]bool{}
		if i == 0 {
			for _, object := range base.Resources() {
				addValues(named, object.YNode())
			}
		}
		for _, m := range batch {
			addValues(named, m.object.YNode())
		}
		guests[i] = guestsOf(batch, named, referable)
		size := len(batch) + len(guests[i])
		cost += size * size
	}
	if cost > len(f.members)*len(f.members) {
		return nil, false, nil
	}
	objects, err := f.runBatches(batches, guests)
	return objects, true, err
}

// referable returns the members that may be guests by each name that they had.
func (f *flat) referable() (map[string][]*member, error) {
	var patches []Patch
	for _, entry := range f.kustomization.Patches {
		body, err := yaml.Parse(entry.Patch)
		if err != nil {
			return nil, err
		}
		patches = append(patches, Patch{Entry: entry, Operations: body.YNode().Kind == yaml.SequenceNode})
	}
	if err := tryPatches(patches, f.objects(), make([]bool, len(patches))); err != nil {
		return nil, err
	}
	byName := map[string][]*member{}
	for _, m := range f.members {
		if m.object.IsNilOrEmpty() {
			continue
		}
		if f.kustomization.Namespace != "" {
			m.object.StorePreviousId()
		}
		for _, id := range m.object.PrevIds() {
			byName[id.Name] = append(byName[id.Name], m)
		}
	}
	return byName, nil
}

// addValues adds the values under a node, among which are the names that it refers to.
func addValues(values map[string]bool, node *yaml.Node) {
	if node == nil {
		return
	}
	if node.Kind == yaml.ScalarNode {
		values[node.Value] = true
	}
	for _, child := range node.Content {
		addValues(values, child)
	}
}

// guestsOf returns the members of other batches that a batch may refer to.
func guestsOf(batch []*member, named map[string]bool, referable map[string][]*member) (guests []*member) {
	present := map[*member]bool{}
	for _, m := range batch {
		present[m] = true
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		for _, m := range referable[name] {
			if !present[m] {
				guests, present[m] = append(guests, m), true
			}
		}
	}
	return guests
}

// runBatches takes from each run what is its batch's own.
func (f *flat) runBatches(batches, guests [][]*member) ([]*resource.Resource, error) {
	var all []*resource.Resource
	ofFolders := map[objectKey]bool{}
	for i, batch := range batches {
		objects, err := f.run(f.folders, slices.Concat(batch, guests[i]))
		if err != nil {
			return nil, err
		}
		others := maps.Clone(ofFolders)
		if len(guests[i]) > 0 {
			alone, err := f.run(nil, guests[i])
			if err != nil {
				return nil, err
			}
			addKeys(others, alone.Resources())
		}
		all = append(all, lists.Filter(objects.Resources(), func(object *resource.Resource) bool { return !others[keyOf(object)] })...)
		if i == 0 {
			addKeys(ofFolders, all)
		}
	}
	if err := refuseDuplicates(all); err != nil {
		return nil, err
	}
	return all, sortAsKustomize(all)
}

func addKeys(keys map[objectKey]bool, objects []*resource.Resource) {
	for _, object := range objects {
		keys[keyOf(object)] = true
	}
}
