package vcenter

import (
	"context"
	"net/netip"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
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

// needs says what is worth reading.
type needs struct {
	csi, devices, anyTags bool
	categories            []string
	// endpoint is the address whose holders matter, if there is one.
	endpoint netip.Addr
	// everywhere widens the search for other VMs from the cluster's datacenters to the whole vCenter.
	everywhere bool
	// sized picks the members whose CPUs and memory matter.
	sized func(vmName string) bool
}

func (n needs) tags() bool { return n.anyTags || len(n.categories) > 0 }

func needsOf(cluster *bootstrap.Cluster, query Query) needs {
	n := needs{everywhere: len(query.UUIDs)+len(query.Hostnames) > 0, anyTags: query.AnyTags}
	if cluster != nil {
		n.csi, n.categories = cluster.CSI != nil, cluster.TagCategories()
		n.sized = func(name string) bool {
			pool := cluster.PoolOf(name)
			return pool != nil && pool.Role == bootstrap.RoleControlPlane
		}
		if cluster.ControlPlane.KubeVIP {
			n.endpoint = cluster.ControlPlane.Address()
		}
	}
	n.devices = n.csi || n.everywhere
	return n
}

// Discover reads the folders and datacenters that each session was connected with,
// of which there may be none. The cluster, which may be nil, says what else is needed.
func (all Sessions) Discover(ctx context.Context, cluster *bootstrap.Cluster, query Query) (*bootstrap.Topology, error) {
	ctx, cancel := limited(ctx)
	defer cancel()
	readings := all.begin(needsOf(cluster, query))
	if err := each(ctx, readings, (*reading).survey); err != nil {
		return nil, err
	}

	// The cloud provider searches every vCenter, so a twin in one bears on a node in another.
	asked, members := identitiesOf(query.UUIDs, query.Hostnames), identitiesOf(nil, nil)
	for i, r := range readings {
		for _, m := range r.members {
			members.add(&m.VM)
		}
		if i < len(query.Addons) {
			r.addon = query.Addons[i]
		}
	}
	if err := each(ctx, readings, func(r *reading, ctx context.Context) error { return r.complete(ctx, asked, members) }); err != nil {
		return nil, err
	}
	return topologyOf(readings), nil
}

// Find reads afresh every VM that has one of some BIOS UUIDs, in either byte order,
// with its disks and its host. All are in Others, whichever folder holds them.
func (all Sessions) Find(ctx context.Context, uuids ...string) (*bootstrap.Topology, error) {
	ctx, cancel := limited(ctx)
	defer cancel()
	readings := all.begin(needs{devices: true, everywhere: true})
	if err := each(ctx, readings, func(r *reading, ctx context.Context) error { return r.find(ctx, identitiesOf(uuids, nil)) }); err != nil {
		return nil, err
	}
	return topologyOf(readings), nil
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

func (all Sessions) begin(needs needs) []*reading {
	readings := make([]*reading, len(all))
	for i, s := range all {
		about := s.vim.ServiceContent.About
		readings[i] = &reading{Session: s, needs: needs, result: bootstrap.Inventory{
			Server: s.server.Server, Port: s.server.Port, Version: about.Version, APIVersion: about.ApiVersion,
		}}
	}
	return readings
}

// each takes a step in all vCenters at once.
func each(ctx context.Context, readings []*reading, step func(*reading, context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, r := range readings {
		group.Go(func() error {
			if err := step(r, ctx); err != nil {
				return explain(ctx, r.server, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// together runs steps at once, until the first fails.
func together(ctx context.Context, steps ...func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCalls)
	for _, step := range steps {
		group.Go(func() error { return step(ctx) })
	}
	return group.Wait()
}

func topologyOf(readings []*reading) *bootstrap.Topology {
	topology := &bootstrap.Topology{APIVersion: bootstrap.APIVersion, Kind: bootstrap.TopologyKind}
	for _, r := range readings {
		topology.VCenters = append(topology.VCenters, r.inventory())
	}
	return topology
}
