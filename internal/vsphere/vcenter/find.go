package vcenter

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
)

// maxUUIDSearches is how many searches by UUID are still cheaper than reading every VM's identity.
const maxUUIDSearches = 8

// Find reads afresh every VM that has one of some BIOS UUIDs, in either byte order,
// with its disks and its host. All are in Others, whichever folder holds them.
func (all Sessions) Find(ctx context.Context, uuids ...string) (*bootstrap.Topology, error) {
	ctx, cancel := wait.WithDefaultTimeout(ctx, wait.DefaultLimit)
	defer cancel()
	asked := newIdentitySet(uuids, nil)
	discoveries, err := all.start(ctx, readOptions{everywhere: true}, func(r *discovery, ctx context.Context) error {
		if len(asked.uuids) > maxUUIDSearches {
			return r.findMany(ctx, asked)
		}
		return r.findFew(ctx, asked)
	})
	if err != nil {
		return nil, err
	}
	return topologyOf(discoveries), nil
}

func (r *discovery) findMany(ctx context.Context, asked identitySet) (err error) {
	if r.tree, err = r.readTree(ctx, r.options); err != nil {
		return err
	}
	if r.identities, err = r.readIdentities(ctx, []ref{r.tree.root}); err != nil {
		return err
	}
	return r.readOthers(ctx, asked, identitySet{})
}

// findFew reads only the VMs and what lies above them, so that a wait can repeat it each second in a vCenter of any size.
func (r *discovery) findFew(ctx context.Context, asked identitySet) error {
	refs, err := r.search(ctx, slices.Sorted(maps.Keys(asked.uuids)))
	if err != nil {
		return err
	}
	mayHaveVApps := &tree{hasVApps: true}
	vms, err := readEach(ctx, r.Session, refs, mayHaveVApps.machineProperties(r.options), func(o object) object { return o })
	if err != nil {
		return err
	}
	var places []ref
	for _, vm := range vms {
		places = lists.Union(places, cmp.Or(vm.link("parentVApp"), vm.link("parent")), vm.link("runtime.host"))
	}
	if r.tree, err = r.readBranches(ctx, lists.Filter(places, func(place ref) bool { return place != ref{} })); err != nil {
		return err
	}
	r.others = lists.Map(vms, r.tree.machineOf)
	return r.checkDevices()
}

func (r *discovery) search(ctx context.Context, uuids []string) (found []ref, err error) {
	err = r.vimLogin.do(ctx, func() error {
		found = nil
		for _, uuid := range uuids {
			request := &types.FindAllByUuid{This: *r.vim.ServiceContent.SearchIndex, Uuid: uuid, VmSearch: true}
			reply, err := methods.FindAllByUuid(ctx, r.vim, request)
			if err != nil {
				return err
			}
			found = lists.Union(found, lists.Map(reply.Returnval, normalizeRef)...)
		}
		return nil
	})
	return found, err
}

// readBranches reads the part of the tree from some objects up to the root.
func (r *discovery) readBranches(ctx context.Context, leaves []ref) (*tree, error) {
	links := []struct{ kind, path string }{{"ManagedEntity", "parent"}, {"VirtualApp", "parentFolder"}, {"VirtualApp", "parentVApp"}}
	var again, upward []types.BaseSelectionSpec
	for _, link := range links {
		again = append(again, &types.SelectionSpec{Name: link.path})
	}
	for _, link := range links {
		upward = append(upward,
			&types.TraversalSpec{SelectionSpec: types.SelectionSpec{Name: link.path}, Type: link.kind, Path: link.path, SelectSet: again})
	}
	filter := types.PropertyFilterSpec{PropSet: treeProperties(r.options), ReportMissingObjectsInResults: new(true)}
	for _, leaf := range leaves {
		filter.ObjectSet = append(filter.ObjectSet, types.ObjectSpec{Obj: leaf, SelectSet: upward})
	}
	entities, err := read(ctx, r.Session, entityOf, func() (types.PropertyFilterSpec, error) { return filter, nil })
	if fault.Is(err, &types.NoPermission{}) {
		return r.readTree(ctx, r.options) // its view leaves out what the account may not see
	}
	if err != nil {
		return nil, fmt.Errorf("read folders and hosts: %w", err)
	}
	// An object that the account may not see has no name.
	return newTree(r.root(), lists.Filter(entities, func(e *entity) bool { return e.name != "" && e.ref != r.root() })), nil
}
