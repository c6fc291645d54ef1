package kustomize

import (
	"errors"
	"fmt"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// Limits on what patches and kustomizations make of their input, far above real ones. etcd stores no object beyond 1.5 MiB.
const (
	// maxCopyBytes is what the copy operations of one patch may copy within one object.
	maxCopyBytes = 1 << 20
	// maxCopies is how often copies and replacements may repeat one value by feeding on each other, and maxCopySteps how many there may be.
	maxCopies    = 256
	maxCopySteps = 5000
	// maxCopiedValues is what a kustomization may copy in all.
	maxCopiedValues = 1_000_000
	// maxPatchGrowth is what the patches of cluster.yaml may add in all.
	maxPatchGrowth = 8 << 20
	// maxFolders and maxBuildBytes count a folder or file each time that it is included.
	maxFolders    = 1000
	maxBuildBytes = 64 << 20
)

var errPatchGrowth = fmt.Errorf("the patches add more than the limit of %d MiB", maxPatchGrowth>>20)

// kustomize gives no way to pass this option, so the library's own variable must do.
func init() { jsonpatch.AccumulatedCopySizeLimit = maxCopyBytes }

// withLimitNamed puts the library's refusal of large copies into the words of the other limits.
func withLimitNamed(err error) error {
	if _, exceeded := errors.AsType[*jsonpatch.AccumulatedCopySizeError](err); exceeded {
		return fmt.Errorf("a patch copies more than the limit of %d MiB", maxCopyBytes>>20)
	}
	return err
}

// tryPatches applies the patches in order, and marks those that found an object. It stops where they grow beyond the limit.
func tryPatches(patches []Patch, objects []*resource.Resource, matched []bool) error {
	added := 0
	for batch := range slices.Chunk(objects, batchSize) {
		present := resmap.New()
		for _, object := range batch {
			if err := present.Append(object); err != nil {
				return err
			}
		}
		for i, patch := range patches {
			selected, err := present.Select(*patch.Entry.Target)
			if err != nil {
				return patch.failure(err)
			}
			for _, object := range selected {
				matched[i] = true
				added -= sizeOf(object.YNode())
				if err := patch.applyTo(object); err != nil {
					return patch.failure(err)
				}
				added += sizeOf(object.YNode())
				if added > maxPatchGrowth {
					return patch.failure(errPatchGrowth)
				}
			}
			present.DropEmpties()
		}
	}
	return nil
}

// sizeOf is about the length of a node as JSON.
func sizeOf(node *yaml.Node) int {
	if node == nil {
		return 0
	}
	const punctuation = 3
	size := len(node.Value) + punctuation
	for _, child := range node.Content {
		size += sizeOf(child)
	}
	return size
}

// checkBuilt comes before the objects are encoded. Until then, the copies of a long text share their memory.
func checkBuilt(objects []*resource.Resource) error {
	total := 0
	for _, object := range objects {
		total += sizeOf(object.YNode())
	}
	if total > maxBuildBytes {
		return fmt.Errorf("the objects are larger than the limit of %d MiB", maxBuildBytes>>20)
	}
	return nil
}
