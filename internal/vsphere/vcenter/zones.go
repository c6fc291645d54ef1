package vcenter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// carriers lists all that carries the tags read so far of some categories, in one call.
func (t tagReader) carriers(ctx context.Context, categories []string) (map[bootstrap.Tag][]ref, error) {
	var ids []string
	names := map[string]bootstrap.Tag{}
	for id, tag := range t.tags {
		if category := t.categories[tag.CategoryID]; category != nil && slices.Contains(categories, category.Name) {
			ids, names[id] = append(ids, id), bootstrap.Tag{Category: category.Name, Name: tag.Name}
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	found, err := t.ListAttachedObjectsOnTags(ctx, ids)
	carriers := map[bootstrap.Tag][]ref{}
	for _, attached := range found {
		tag := names[attached.TagID]
		for _, object := range attached.ObjectIDs {
			carriers[tag] = append(carriers[tag], normalizeRef(object.Reference()))
		}
	}
	return carriers, err
}

// recordZones adds what the CSI driver finds when it goes down from the tags: the hosts of each zone, and the objects on which it fails.
func (r *discovery) recordZones(ctx context.Context, carriers map[bootstrap.Tag][]ref) error {
	categoriesOn, misplaced := map[ref][]string{}, map[ref][]bootstrap.Tag{}
	for tag, objects := range carriers {
		for _, object := range objects {
			if !r.tree.mayHoldHosts(object) {
				misplaced[object] = append(misplaced[object], tag)
				continue
			}
			categoriesOn[object] = append(categoriesOn[object], tag.Category)
			if path := r.tree.pathOf(object); path != "" && !slices.Contains(r.result.Tags[path], tag) {
				r.result.Tags[path] = append(r.result.Tags[path], tag)
			}
		}
	}
	r.zoneHosts = r.tree.where(func(e *entity) bool {
		if e.ref.Type != "HostSystem" {
			return false
		}
		var above []string
		for _, ancestor := range r.tree.ancestors(e.ref, byParent) {
			above = append(above, categoriesOn[ancestor.ref]...)
		}
		return len(above) > 0 && len(sortedSet(above)) == len(r.options.csiCategories)
	})
	return r.recordMisplaced(ctx, misplaced)
}

// mayHoldHosts is true also of a folder that the account does not see.
func (t *tree) mayHoldHosts(object ref) bool {
	switch object.Type {
	case "Datacenter", "ClusterComputeResource", "ComputeResource", "HostSystem":
		return true
	case "Folder":
		dc := t.datacenterOf(object)
		return dc == nil || strings.HasPrefix(t.pathOf(object)+"/", dc.path+"/host/")
	}
	return false
}

func (r *discovery) recordMisplaced(ctx context.Context, misplaced map[ref][]bootstrap.Tag) error {
	paths := map[ref]string{}
	var unnamed []ref
	for object := range misplaced {
		paths[object] = r.tree.pathOf(object)
		// Types such as com.vmware.content.Library are not of the inventory.
		if paths[object] == "" && !strings.Contains(object.Type, ".") {
			unnamed = append(unnamed, object)
		}
	}
	named, err := readEach(ctx, r.Session, unnamed, types.PropertySpec{Type: "ManagedEntity", PathSet: []string{"name", "parent"}}, entityOf)
	if err != nil {
		return fmt.Errorf("name the tagged objects: %w", err)
	}
	for _, e := range named {
		if e.name != "" {
			paths[e.ref] = r.tree.childPath(e.parent, e.name)
		}
	}
	for object, tags := range misplaced {
		for _, tag := range tags {
			r.result.MisplacedTags = append(r.result.MisplacedTags,
				bootstrap.MisplacedTag{Category: tag.Category, Name: tag.Name, Kind: object.Type, Object: cmp.Or(paths[object], object.Value)})
		}
	}
	slices.SortFunc(r.result.MisplacedTags, func(a, b bootstrap.MisplacedTag) int {
		return cmp.Or(cmp.Compare(a.Object, b.Object), cmp.Compare(a.Category, b.Category), cmp.Compare(a.Name, b.Name))
	})
	return nil
}
