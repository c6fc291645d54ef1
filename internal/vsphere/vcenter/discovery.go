package vcenter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// discovery is one pass over one vCenter.
type discovery struct {
	*Session
	options readOptions
	addon   bootstrap.Account

	tree *tree
	// members are the VMs below the folders; identities covers every VM that could be mistaken for one.
	members, others []*machine
	identities      []vmIdentity
	datastoreURLs   map[ref]string
	// addressHolders are further VMs that hold a node's address. Their hosts, tags and privileges do not matter.
	addressHolders []*machine
	// planned stands for the VMs that machines may make. What is read of a VM's surroundings is read of theirs too.
	planned []*machine
	// zoneHosts holds the hosts in the zones of the VMs.
	zoneHosts []*entity
	result    bootstrap.Inventory
}

// readVMs reads the tree, and then the members and the identities in parallel.
func (r *discovery) readVMs(ctx context.Context) (err error) {
	if r.tree, err = r.readTree(ctx, r.options); err != nil {
		return err
	}
	folders, datacenters := r.resolve()
	if r.options.everywhere {
		datacenters = []ref{r.tree.root}
	}
	return runParallel(ctx,
		func(ctx context.Context) (err error) {
			r.members, err = readBelow(ctx, r.Session, folders, []types.PropertySpec{r.tree.machineProperties(r.options)}, r.tree.machineOf)
			return err
		},
		func(ctx context.Context) (err error) {
			r.identities, err = r.readIdentities(ctx, datacenters)
			return err
		})
}

// resolve finds the folders and datacenters that the session was connected with.
func (r *discovery) resolve() (folders, datacenters []ref) {
	var found, dcs []*entity
	for _, written := range r.server.Folders {
		if folder := r.tree.folder(written); folder != nil {
			r.result.Folders = append(r.result.Folders, written)
			found, dcs = append(found, folder), append(dcs, r.tree.datacenterOf(folder.ref))
		} else {
			r.result.MissingFolders = append(r.result.MissingFolders, written)
		}
	}
	for _, written := range r.server.Datacenters {
		if dc := r.tree.datacenter(written); dc != nil {
			dcs = append(dcs, dc)
		} else {
			r.result.MissingDatacenters = append(r.result.MissingDatacenters, written)
		}
	}
	if len(r.server.Folders)+len(r.server.Datacenters) == 0 {
		dcs = r.tree.datacenters() // as the cloud provider does
	}

	for _, folder := range found {
		inner := slices.ContainsFunc(r.tree.ancestors(folder.parent, byParent), func(e *entity) bool { return slices.Contains(found, e) })
		if !inner && !slices.Contains(folders, folder.ref) {
			folders = append(folders, folder.ref)
		}
	}
	for _, dc := range dcs {
		if !slices.Contains(datacenters, dc.ref) {
			datacenters, r.result.Datacenters = append(datacenters, dc.ref), append(r.result.Datacenters, dc.path)
		}
	}
	return folders, datacenters
}

// readDetails reads what depends on knowing the members.
func (r *discovery) readDetails(ctx context.Context, asked, members identitySet) error {
	readOthers := func(ctx context.Context) error { return r.readOthers(ctx, asked, members) }
	if err := runParallel(ctx, readOthers, r.readSizes); err != nil {
		return err
	}
	steps := []func(context.Context) error{r.readAddressHolders}
	if r.options.tags() {
		steps = append(steps, r.readTags)
	}
	if r.options.csi {
		steps = append(steps, r.readStorage, r.confirmDiskUUIDs, r.readPolicies)
	}
	return runParallel(ctx, steps...)
}

func (r *discovery) readSizes(ctx context.Context) error {
	return r.readMore(ctx, r.members, r.options.needsSize, []string{cpusProperty, memoryProperty}, func(m *machine, o object) {
		m.CPUs, m.MemoryMB = int(property[int32](o, cpusProperty)), int(property[int32](o, memoryProperty))
	})
}

// checkDevices fails if a VM's devices are unreadable, since it would look as if it had no disks.
func (r *discovery) checkDevices() error {
	for _, m := range r.machines() {
		if m.devicesUnreadable && m.UUID != "" {
			return diag.WithFix(fmt.Errorf("the devices of %s cannot be read", m.Path), "give "+r.account.User+" the Read-only role on that VM")
		}
	}
	return nil
}

func (r *discovery) machines() []*machine { return slices.Concat(r.members, r.others) }

// candidates are the VMs that can be nodes: the members or, if no folder is given, those that the query names.
func (r *discovery) candidates() []*machine {
	if len(r.server.Folders) == 0 {
		return r.others
	}
	return r.members
}

// hosts lists the ESXi hosts that run one of the machines, or may run a planned one.
func (r *discovery) hosts(machines []*machine) []*entity {
	used := map[ref]bool{}
	for _, m := range slices.Concat(machines, r.planned) {
		used[m.host] = true
	}
	return r.tree.where(func(e *entity) bool { return used[e.ref] })
}

func (r *discovery) inventory() bootstrap.Inventory {
	result, about := r.result, r.vim.ServiceContent.About
	result.Server, result.Port, result.Version, result.APIVersion = r.server.Server, r.server.Port, about.Version, about.ApiVersion
	result.Certificate = r.trust.lastCertificate()
	result.VMs, result.Others = sortedVMs(r.members), sortedVMs(slices.Concat(r.others, r.addressHolders))
	listed := map[*entity]bool{}
	for _, e := range slices.Concat(r.hosts(r.machines()), r.zoneHosts) {
		listed[e] = true
	}
	for _, e := range r.tree.where(func(e *entity) bool { return listed[e] }) {
		host := bootstrap.Host{Name: unescape(e.name), Path: e.path, Version: e.version, Connection: e.connection, InMaintenance: e.inMaintenance}
		for _, datastore := range e.datastores {
			if url := r.datastoreURLs[datastore]; url != "" {
				host.Datastores = append(host.Datastores, url)
			}
		}
		host.Datastores = sortedSet(host.Datastores)
		result.Hosts = append(result.Hosts, host)
	}
	for _, list := range []*[]string{&result.Datacenters, &result.Folders, &result.MissingFolders, &result.MissingDatacenters} {
		*list = sortedSet(*list)
	}
	return result
}

func byPath(a, b *machine) int {
	return cmp.Or(strings.Compare(a.Path, b.Path), strings.Compare(a.Ref, b.Ref))
}

func sortedVMs(machines []*machine) []bootstrap.VM {
	slices.SortFunc(machines, byPath)
	var vms []bootstrap.VM
	for _, m := range machines {
		vms = append(vms, m.VM)
	}
	return vms
}

func sortedSet(texts []string) []string {
	slices.Sort(texts)
	return slices.Compact(texts)
}
