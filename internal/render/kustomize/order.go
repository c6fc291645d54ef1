package kustomize

import (
	"cmp"
	"fmt"
	"slices"

	"sigs.k8s.io/kustomize/api/resource"
)

// objectKey is what no two objects of a build may share.
type objectKey struct{ apiVersion, kind, namespace, name string }

func keyOf(object *resource.Resource) objectKey {
	id := object.CurId()
	return objectKey{id.ApiVersion(), id.Kind, id.EffectiveNamespace(), id.Name}
}

func refuseDuplicates(objects []*resource.Resource) error {
	seen := map[objectKey]bool{}
	for _, object := range objects {
		key := keyOf(object)
		if seen[key] {
			return fmt.Errorf("may not add resource with an already registered id: %s", object.CurId())
		}
		seen[key] = true
	}
	return nil
}

// sortAsKustomize has kustomize itself order the kinds. Within a kind it goes by namespace and name, joined as kustomize joins them.
func sortAsKustomize(objects []*resource.Resource) error {
	kindOf := func(object *resource.Resource) [2]string { return [2]string{object.GetApiVersion(), object.GetKind()} }
	var samples []byte
	rank, names := map[[2]string]int{}, map[*resource.Resource]string{}
	for _, object := range objects {
		names[object] = cmp.Or(object.GetNamespace(), "~X") + "|" + object.GetName()
		kind := kindOf(object)
		if _, seen := rank[kind]; !seen {
			rank[kind] = 0
			samples = fmt.Appendf(samples, "---\napiVersion: %q\nkind: %q\nmetadata: {name: sample}\n", kind[0], kind[1])
		}
	}
	ordered, err := run(newMemoryFS(Files{"kustomization.yaml": []byte("resources: [kinds.yaml]"), "kinds.yaml": samples}), ".")
	if err != nil {
		return err
	}
	for i, sample := range ordered.Resources() {
		rank[kindOf(sample)] = i
	}
	slices.SortFunc(objects, func(a, b *resource.Resource) int {
		return cmp.Or(cmp.Compare(rank[kindOf(a)], rank[kindOf(b)]), cmp.Compare(names[a], names[b]))
	})
	return nil
}
