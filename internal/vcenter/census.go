package vcenter

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// fewUUIDs is the most for which a search each is cheaper than a census.
const fewUUIDs = 8

// sighting is what the census learns about a VM.
type sighting struct {
	ref            ref
	uuid, hostname string
	holdsEndpoint  bool
}

// identities is a set of BIOS UUIDs and short host names.
type identities struct{ uuids, hostnames map[string]bool }

func identitiesOf(uuids, hostnames []string) identities {
	set := identities{map[string]bool{}, map[string]bool{}}
	for _, uuid := range uuids {
		set.add(&bootstrap.VM{UUID: uuid})
	}
	for _, hostname := range hostnames {
		set.add(&bootstrap.VM{Hostname: hostname})
	}
	return set
}

func (set identities) add(vm *bootstrap.VM) {
	if swapped := bootstrap.SwapUUID(vm.UUID); swapped != "" {
		set.uuids[strings.ToLower(vm.UUID)], set.uuids[swapped] = true, true
	}
	if short := vm.ShortHostname(); short != "" {
		set.hostnames[short] = true
	}
}

func (set identities) match(s sighting) bool { return set.uuids[s.uuid] || set.hostnames[s.hostname] }

// takeCensus reads the identity of every VM below some containers. vCenter's
// searches would need a call for each node, and match whole host names only.
func (r *reading) takeCensus(ctx context.Context, containers []ref) ([]sighting, error) {
	paths := []string{uuidProperty, hostnameProperty}
	if r.needs.endpoint.IsValid() {
		paths = append(paths, nicsProperty)
	}
	return readBelow(ctx, r.Session, containers, []types.PropertySpec{{Type: "VirtualMachine", PathSet: paths}}, func(o object) sighting {
		vm := bootstrap.VM{Hostname: o.text(hostnameProperty)}
		seen := sighting{ref: o.ref(), uuid: strings.ToLower(o.text(uuidProperty)), hostname: vm.ShortHostname()}
		for _, nic := range nicsOf(o) {
			seen.holdsEndpoint = seen.holdsEndpoint || slices.ContainsFunc(nic.Addresses, func(a bootstrap.Address) bool { return a.IP == r.needs.endpoint })
		}
		return seen
	})
}

// readOthers reads in full the VMs outside the folders that were asked for or,
// within the cluster's datacenters, that can be taken for a member or hold the endpoint.
func (r *reading) readOthers(ctx context.Context, asked, members identities) (err error) {
	inside, wanted := map[ref]bool{}, map[ref]bool{}
	for _, m := range r.members {
		inside[m.ref] = true
	}
	var refs []ref
	for _, seen := range r.census {
		if !inside[seen.ref] && (asked.match(seen) || members.match(seen) || seen.holdsEndpoint) {
			refs, wanted[seen.ref] = append(refs, seen.ref), asked.match(seen)
		}
	}
	r.others, err = readEach(ctx, r.Session, refs, r.tree.machineProperties(r.needs), r.tree.machineOf)
	r.others = slices.DeleteFunc(r.others, func(m *machine) bool {
		return !wanted[m.ref] && m.Datacenter != "" && !slices.Contains(r.result.Datacenters, m.Datacenter)
	})
	return err
}

// find reads the VMs with some UUIDs, and nothing of the others.
func (r *reading) find(ctx context.Context, asked identities) (err error) {
	r.destroyViews(ctx)
	if r.tree, err = r.readTree(ctx, r.needs); err != nil {
		return err
	}
	if len(asked.uuids) <= fewUUIDs {
		r.census, err = r.search(ctx, slices.Sorted(maps.Keys(asked.uuids)))
	} else {
		r.census, err = r.takeCensus(ctx, []ref{r.tree.root})
	}
	if err != nil {
		return err
	}
	if err := r.readOthers(ctx, asked, identities{}); err != nil {
		return err
	}
	return r.checkDevices()
}

func (r *reading) search(ctx context.Context, uuids []string) (found []sighting, err error) {
	err = r.vimLogin.do(ctx, func() error {
		found = nil
		for _, uuid := range uuids {
			reply, err := methods.FindAllByUuid(ctx, r.vim, &types.FindAllByUuid{This: *r.vim.ServiceContent.SearchIndex, Uuid: uuid, VmSearch: true})
			if err != nil {
				return err
			}
			for _, vm := range reply.Returnval {
				found = append(found, sighting{ref: plain(vm), uuid: uuid})
			}
		}
		return nil
	})
	return found, err
}
