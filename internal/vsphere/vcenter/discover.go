package vcenter

import (
	"cmp"
	"context"
	"net/netip"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
)

// Sessions holds a session for each vCenter of a cluster, in the order of cluster.yaml.
type Sessions []*Session

// Query asks for more than a cluster's own VMs.
type Query struct {
	// UUIDs and Hostnames name VMs to look up anywhere in the vCenters: by BIOS UUID
	// in either byte order, and by the first label of the guest's host name, in any case.
	// With any of them, every VM's disks are read too.
	UUIDs, Hostnames []string
	// Addons holds, for each session, the user whose privileges are read for a
	// cluster with CSI. Without it none are read.
	Addons []bootstrap.Account
	// AnyTags reads the tags of all categories on whatever lies above the VMs.
	AnyTags bool
}

// readOptions says which optional data to read.
type readOptions struct {
	csi, anyTags bool
	categories   []string
	// marks reads each VM's mark and disks, for a cluster with machines.
	marks bool
	// csiCategories are those of the categories by which the CSI driver places volumes.
	csiCategories []string
	// endpoint, if valid, is an address whose holders are read.
	endpoint netip.Addr
	// everywhere widens the search for other VMs from the cluster's datacenters to the whole vCenter.
	everywhere bool
	// needsSize selects the members whose CPUs and memory are read.
	needsSize func(*machine) bool
}

func (o readOptions) tags() bool { return o.anyTags || len(o.categories) > 0 }

func optionsFor(cluster *bootstrap.Cluster, query Query) readOptions {
	options := readOptions{
		csi: cluster.CSI != nil, categories: cluster.TagCategories(), csiCategories: cluster.CSICategories(),
		anyTags: query.AnyTags, everywhere: len(query.UUIDs)+len(query.Hostnames) > 0, marks: cluster.HasMachines(),
	}
	poolOf := cluster.PoolFinder()
	options.needsSize = func(m *machine) bool {
		pool := poolOf(m.Name)
		return pool != nil && pool.Role == bootstrap.RoleControlPlane
	}
	if cluster.ControlPlane.KubeVIP {
		options.endpoint = cluster.ControlPlane.Address()
	}
	return options
}

// Discover reads the folders and datacenters, if any, that each session was connected
// with. The cluster, which may be nil, says what else is needed.
func (all Sessions) Discover(ctx context.Context, cluster *bootstrap.Cluster, query Query) (*bootstrap.Topology, error) {
	ctx, cancel := wait.WithDefaultTimeout(ctx, wait.DefaultLimit)
	defer cancel()
	cluster = cmp.Or(cluster, &bootstrap.Cluster{})
	discoveries, err := all.start(ctx, optionsFor(cluster, query), (*discovery).readVMs)
	if err != nil {
		return nil, err
	}
	if cluster.HasMachines() && len(discoveries) > 0 {
		discoveries[0].planned = discoveries[0].tree.plannedVMs(cluster)
	}

	// The cloud provider searches every vCenter, so a duplicate in one affects a node in another.
	asked, members := newIdentitySet(query.UUIDs, query.Hostnames), newIdentitySet(nil, nil)
	for i, r := range discoveries {
		for _, m := range r.members {
			members.add(&m.VM)
		}
		if i < len(query.Addons) {
			r.addon = query.Addons[i]
		}
	}
	readDetails := func(r *discovery, ctx context.Context) error { return r.readDetails(ctx, asked, members) }
	if err := forEachVCenter(ctx, discoveries, readDetails); err != nil {
		return nil, err
	}
	return topologyOf(discoveries), nil
}

// Close logs out of all, and skips a session that is nil.
func (all Sessions) Close() {
	var closing sync.WaitGroup
	for _, s := range all {
		if s != nil {
			closing.Go(s.Close)
		}
	}
	closing.Wait()
}

// start begins a discovery in each vCenter: it runs the first step, which reads the tree.
func (all Sessions) start(ctx context.Context, options readOptions, step func(*discovery, context.Context) error) ([]*discovery, error) {
	discoveries := make([]*discovery, len(all))
	for i, s := range all {
		discoveries[i] = &discovery{Session: s, options: options}
	}
	return discoveries, forEachVCenter(ctx, discoveries, func(r *discovery, ctx context.Context) error {
		r.destroyViews(ctx)
		return step(r, ctx)
	})
}

// forEachVCenter runs a step for all vCenters in parallel.
func forEachVCenter(ctx context.Context, discoveries []*discovery, step func(*discovery, context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, r := range discoveries {
		group.Go(func() error { return wrapError(ctx, r.server, step(r, ctx)) })
	}
	return group.Wait()
}

// runParallel runs steps in parallel, until the first fails.
func runParallel(ctx context.Context, steps ...func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCalls)
	for _, step := range steps {
		group.Go(func() error { return step(ctx) })
	}
	return group.Wait()
}

func topologyOf(discoveries []*discovery) *bootstrap.Topology {
	topology := &bootstrap.Topology{APIVersion: bootstrap.APIVersion, Kind: bootstrap.TopologyKind}
	for _, r := range discoveries {
		topology.VCenters = append(topology.VCenters, r.inventory())
	}
	return topology
}
