package vcenter

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// reading is one pass over one vCenter.
type reading struct {
	*Session
	needs needs
	addon bootstrap.Account

	tree *tree
	// members are the VMs below the folders; census holds a little about every VM that could bear on them.
	members, others []*machine
	census          []sighting
	datastoreURLs   map[ref]string
	result          bootstrap.Inventory
}

// survey reads the tree, and then the members and the census side by side.
func (r *reading) survey(ctx context.Context) (err error) {
	r.destroyViews(ctx)
	if r.tree, err = r.readTree(ctx, r.needs); err != nil {
		return fmt.Errorf("read folders and hosts: %w", err)
	}
	folders, datacenters := r.resolve()
	if r.needs.everywhere {
		datacenters = []ref{r.tree.root}
	}
	return together(ctx,
		func(ctx context.Context) (err error) {
			r.members, err = readBelow(ctx, r.Session, folders, []types.PropertySpec{r.tree.machineProperties(r.needs)}, r.tree.machineOf)
			return err
		},
		func(ctx context.Context) (err error) {
			r.census, err = r.takeCensus(ctx, datacenters)
			return err
		})
}

// resolve finds the folders and datacenters that the session was connected with.
func (r *reading) resolve() (folders, datacenters []ref) {
	var found, dcs []*branch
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
		dcs = r.tree.datacenters() // as the cloud provider takes it
	}

	for _, folder := range found {
		inner := slices.ContainsFunc(r.tree.ancestry(folder.parent, byParent), func(b *branch) bool { return slices.Contains(found, b) })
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

// complete reads what depends on knowing the members.
func (r *reading) complete(ctx context.Context, asked, members identities) error {
	readOthers := func(ctx context.Context) error { return r.readOthers(ctx, asked, members) }
	if err := together(ctx, readOthers, r.readSizes); err != nil {
		return err
	}
	if err := r.checkDevices(); err != nil {
		return err
	}
	var steps []func(context.Context) error
	if r.needs.tags() {
		steps = append(steps, r.readTags)
	}
	if r.needs.csi {
		steps = append(steps, r.readStorage, r.confirmDiskUUIDs)
	}
	return together(ctx, steps...)
}

func (r *reading) readSizes(ctx context.Context) error {
	sized := map[ref]*machine{}
	for _, m := range r.members {
		if r.needs.sized != nil && r.needs.sized(m.Name) {
			sized[m.ref] = m
		}
	}
	const cpus, memory = "summary.config.numCpu", "summary.config.memorySizeMB"
	return r.visitEach(ctx, slices.Collect(maps.Keys(sized)), []string{cpus, memory}, func(o object) {
		if m := sized[o.ref()]; m != nil {
			m.CPUs, m.MemoryMB = int(property[int32](o, cpus)), int(property[int32](o, memory))
		}
	})
}

// checkDevices keeps a VM whose disks are unknown from passing for one that has none.
func (r *reading) checkDevices() error {
	for _, m := range r.machines() {
		if m.devicesWithheld && m.UUID != "" {
			return fmt.Errorf("the devices of %s cannot be read\n  fix: give %s the Read-only role on that VM", m.Path, r.account.User)
		}
	}
	return nil
}

func (r *reading) machines() []*machine { return slices.Concat(r.members, r.others) }

// candidates are the VMs that can be nodes: the members or, with no folder to go by, those that were asked for.
func (r *reading) candidates() []*machine {
	if len(r.server.Folders) == 0 {
		return r.others
	}
	return r.members
}

// hosts lists those that run one of the machines.
func (r *reading) hosts(machines []*machine) []*branch {
	used := map[ref]bool{}
	for _, m := range machines {
		used[m.host] = true
	}
	return r.tree.where(func(b *branch) bool { return used[b.ref] })
}

func (r *reading) inventory() bootstrap.Inventory {
	result := r.result
	result.Certificate = r.trust.presented()
	result.VMs, result.Others = sortedVMs(r.members), sortedVMs(r.others)
	for _, b := range r.hosts(r.machines()) {
		host := bootstrap.Host{Name: unescape(b.name), Path: b.path, Version: b.version, Connection: b.connection}
		for _, datastore := range b.datastores {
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

func sortedVMs(machines []*machine) []bootstrap.VM {
	slices.SortFunc(machines, func(a, b *machine) int { return cmp.Or(strings.Compare(a.Path, b.Path), strings.Compare(a.Ref, b.Ref)) })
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
