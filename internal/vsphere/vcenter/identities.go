package vcenter

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// vmIdentity is the little that is read of every VM.
type vmIdentity struct {
	ref            ref
	uuid, hostname string
	holdsEndpoint  bool
	// address is the one that VMware Tools puts first, and networks are the port groups of all NICs.
	address  netip.Addr
	networks []ref
}

// identitySet is a set of BIOS UUIDs and short host names.
type identitySet struct{ uuids, hostnames map[string]bool }

func newIdentitySet(uuids, hostnames []string) identitySet {
	set := identitySet{map[string]bool{}, map[string]bool{}}
	for _, uuid := range uuids {
		set.add(&bootstrap.VM{UUID: uuid})
	}
	for _, hostname := range hostnames {
		set.add(&bootstrap.VM{Hostname: hostname})
	}
	return set
}

func (set identitySet) add(vm *bootstrap.VM) {
	if swapped := bootstrap.SwapUUID(vm.UUID); swapped != "" {
		set.uuids[strings.ToLower(vm.UUID)], set.uuids[swapped] = true, true
	}
	if short := vm.ShortHostname(); short != "" {
		set.hostnames[short] = true
	}
}

func (set identitySet) match(s vmIdentity) bool {
	return set.uuids[s.uuid] || set.hostnames[s.hostname]
}

// readIdentities reads the identity of every VM below some containers. vCenter's
// searches would need a call for each node, and match whole host names only.
func (r *discovery) readIdentities(ctx context.Context, containers []ref) ([]vmIdentity, error) {
	paths := []string{uuidProperty, hostnameProperty, firstAddressProperty, "network"}
	if r.options.endpoint.IsValid() {
		paths = append(paths, nicsProperty)
	}
	return readBelow(ctx, r.Session, containers, []types.PropertySpec{{Type: "VirtualMachine", PathSet: paths}}, func(o object) vmIdentity {
		vm := bootstrap.VM{Hostname: o.text(hostnameProperty)}
		seen := vmIdentity{ref: o.ref(), uuid: strings.ToLower(o.text(uuidProperty)), hostname: vm.ShortHostname()}
		seen.address, seen.networks = parseIP(o.text(firstAddressProperty)), o.links("network")
		for _, nic := range nicsOf(o) {
			if slices.ContainsFunc(nic.Addresses, func(a bootstrap.Address) bool { return a.IP == r.options.endpoint }) {
				seen.holdsEndpoint = true
			}
		}
		return seen
	})
}

// readOthers fully reads some VMs outside the cluster's folders: those that the query names, and those in the
// cluster's datacenters that share a member's UUID or host name, or hold the endpoint's address.
func (r *discovery) readOthers(ctx context.Context, asked, members identitySet) (err error) {
	inside, wanted := map[ref]bool{}, map[ref]bool{}
	for _, m := range r.members {
		inside[m.ref] = true
	}
	var refs []ref
	for _, seen := range r.identities {
		if !inside[seen.ref] && (asked.match(seen) || members.match(seen) || seen.holdsEndpoint) {
			refs, wanted[seen.ref] = append(refs, seen.ref), asked.match(seen)
		}
	}
	r.others, err = readEach(ctx, r.Session, refs, r.tree.machineProperties(r.options), r.tree.machineOf)
	r.others = slices.DeleteFunc(r.others, func(m *machine) bool {
		return !wanted[m.ref] && m.Datacenter != "" && !slices.Contains(r.result.Datacenters, m.Datacenter)
	})
	return cmp.Or(err, r.checkDevices())
}
