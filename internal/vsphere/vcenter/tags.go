package vcenter

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vapi/tags"
	"github.com/vmware/govmomi/vim25/mo"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

const (
	// objectsPerCall is the most that VMware advises for the tagging API.
	objectsPerCall = 2000
	// maxTagsForNamed and maxTagsForAny limit the tags read to find named categories, and to find any.
	maxTagsForNamed, maxTagsForAny = 8, 64
)

// tagReader reads the tagging API, which can look nothing up by name and describes one tag or category a call.
type tagReader struct {
	*tags.Manager
	// attached maps a tag's id to the objects that carry it.
	attached   map[string][]ref
	tags       map[string]*tags.Tag
	categories map[string]*tags.Category
}

func (r *discovery) readTags(ctx context.Context) error {
	paths := r.taggableObjects()
	var carriers map[bootstrap.Tag][]ref
	err := r.restLogin.do(ctx, func() (err error) {
		t := tagReader{tags.NewManager(r.rest), map[string][]ref{}, map[string]*tags.Tag{}, map[string]*tags.Category{}}
		if err := t.readAttached(ctx, slices.Collect(maps.Keys(paths))); err != nil {
			return err
		}
		if err := t.findCategories(ctx, r.options, t.tagsAboveVMs(paths)); err != nil {
			return err
		}
		r.result.MissingCategories = t.missing(r.options.categories)
		r.result.Categories, r.result.Tags = nil, map[string][]bootstrap.Tag{}
		for _, category := range t.categories {
			if r.options.anyTags || slices.Contains(r.options.categories, category.Name) {
				if err := t.record(ctx, category, paths, &r.result); err != nil {
					return err
				}
			}
		}
		carriers, err = t.carriers(ctx, r.options.csiCategories)
		return err
	})
	if isGoneOrForbidden(err) {
		err = diag.WithFix(err, "check that the account may read tags, and that a proxy on the way passes /rest on to vCenter")
	}
	if err == nil {
		err = r.recordZones(ctx, carriers)
	}
	if err != nil {
		return fmt.Errorf("read tags: %w", err)
	}
	r.result.Categories = sortedSet(r.result.Categories)
	for _, list := range r.result.Tags {
		slices.SortFunc(list, func(a, b bootstrap.Tag) int {
			return cmp.Or(cmp.Compare(a.Category, b.Category), cmp.Compare(a.Name, b.Name))
		})
	}
	return nil
}

// taggableObjects returns the objects on which an addon looks for a VM's tags, with
// their paths. A vApp has two: one in its folder and one in its resource pool.
func (r *discovery) taggableObjects() map[ref][]string {
	paths := map[ref][]string{}
	note := func(object ref, path string) {
		if !slices.Contains(paths[object], path) {
			paths[object] = append(paths[object], path)
		}
	}
	for _, m := range r.machines() {
		note(m.ref, m.Path)
	}
	for _, m := range slices.Concat(r.machines(), r.planned) {
		for _, e := range slices.Concat(r.tree.ancestors(m.parent, byParent), r.tree.ancestors(m.host, byParent)) {
			note(e.ref, e.path)
		}
		for _, e := range r.tree.ancestors(m.pool, byOwner) {
			note(e.ref, cmp.Or(r.tree.join(e.ref, byOwner), "/"))
		}
	}
	return paths
}

func (t tagReader) readAttached(ctx context.Context, objects []ref) error {
	for chunk := range slices.Chunk(objects, objectsPerCall) {
		references := make([]mo.Reference, len(chunk))
		for i, object := range chunk {
			references[i] = object
		}
		found, err := t.ListAttachedTagsOnObjects(ctx, references)
		if err != nil {
			return err
		}
		for _, object := range found {
			for _, id := range object.TagIDs {
				t.attached[id] = append(t.attached[id], normalizeRef(object.ObjectID.Reference()))
			}
		}
	}
	return nil
}

// tagsAboveVMs lists the tags on objects other than VMs, those nearest the root first: regions and zones are among them.
func (t tagReader) tagsAboveVMs(paths map[ref][]string) []string {
	depth := map[string]int{}
	for id, objects := range t.attached {
		for _, object := range objects {
			if object.Type != "VirtualMachine" && len(paths[object]) > 0 {
				here := strings.Count(paths[object][0], "/")
				depth[id] = min(here, cmp.Or(depth[id], here))
			}
		}
	}
	return slices.SortedFunc(maps.Keys(depth), func(a, b string) int { return cmp.Or(cmp.Compare(depth[a], depth[b]), cmp.Compare(a, b)) })
}

// findCategories tries the categories of the likely tags first, and lists all categories only if one is still missing.
func (t tagReader) findCategories(ctx context.Context, options readOptions, likely []string) error {
	done := func() bool { return !options.anyTags && len(t.missing(options.categories)) == 0 }
	limit := maxTagsForNamed
	if options.anyTags {
		limit = maxTagsForAny
	}
	for _, id := range likely[:min(limit, len(likely))] {
		if done() {
			return nil
		}
		tag, err := cached(ctx, t.tags, id, t.GetTag)
		if err == nil {
			_, err = cached(ctx, t.categories, tag.CategoryID, t.GetCategory)
		}
		if err != nil && !isGoneOrForbidden(err) {
			return err
		}
	}
	if len(t.missing(options.categories)) == 0 {
		return nil
	}
	ids, err := t.ListCategories(ctx)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if _, err := cached(ctx, t.categories, id, t.GetCategory); err != nil && !isGoneOrForbidden(err) {
			return err
		}
		if done() {
			break
		}
	}
	return nil
}

// missing lists those of the names that no category read so far has.
func (t tagReader) missing(names []string) []string {
	missing := slices.Clone(names)
	for _, category := range t.categories {
		missing = slices.DeleteFunc(missing, func(name string) bool { return name == category.Name })
	}
	return missing
}

// record adds a category, and those of its tags that are attached, to the inventory.
func (t tagReader) record(ctx context.Context, category *tags.Category, paths map[ref][]string, into *bootstrap.Inventory) error {
	ids, err := t.ListTagsForCategory(ctx, category.ID)
	if err != nil {
		return err
	}
	into.Categories = append(into.Categories, category.Name)
	for _, id := range ids {
		if len(t.attached[id]) == 0 {
			continue
		}
		tag, err := cached(ctx, t.tags, id, t.GetTag)
		if err != nil {
			return err
		}
		for _, object := range t.attached[id] {
			for _, path := range paths[object] {
				into.Tags[path] = append(into.Tags[path], bootstrap.Tag{Category: category.Name, Name: tag.Name})
			}
		}
	}
	return nil
}

func cached[T any](ctx context.Context, cache map[string]*T, id string, get func(context.Context, string) (*T, error)) (*T, error) {
	if known := cache[id]; known != nil {
		return known, nil
	}
	found, err := get(ctx, id)
	if err == nil {
		cache[id] = found
	}
	return found, err
}

// isGoneOrForbidden reports whether a tag or category was deleted meanwhile, or is hidden from this account.
func isGoneOrForbidden(err error) bool {
	return rest.IsStatusError(err, http.StatusNotFound) || rest.IsStatusError(err, http.StatusForbidden)
}
