package vcenter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// compute is the part of the tree that a placement names.
type compute struct {
	cluster, pool *entity
	hosts         []*entity
}

// placementsOf lists the placements of all pools, each once.
func placementsOf(cluster *bootstrap.Cluster) []bootstrap.Placement {
	var all []bootstrap.Placement
	for _, pool := range cluster.Pools {
		if pool.Machines != nil {
			all = lists.Union(all, pool.Machines.Placement...)
		}
	}
	return all
}

// compute finds a placement's cluster, resource pool and hosts. The problem is worded as [Place.Problem] is.
func (t *tree) compute(placement bootstrap.Placement) (found compute, problem string) {
	found.cluster = t.computeCluster(placement.Cluster)
	if found.cluster == nil {
		return found, "is no compute cluster, and no host outside of one, that this account sees"
	}
	pools := t.below(found.cluster, "ResourcePool")
	if placement.ResourcePool == "" {
		found.pool = findUnique(pools, func(e *entity) bool { return e.parent == found.cluster.ref })
		if found.pool == nil {
			return found, "has no resource pool that this account sees"
		}
	} else if found.pool, problem = findOne("resource pool", placement.ResourcePool, pools); problem != "" {
		return found, problem
	}

	hosts := t.below(found.cluster, "HostSystem")
	if placement.Host == "" {
		found.hosts = hosts
		return found, ""
	}
	host, problem := findOne("host", placement.Host, hosts)
	if host != nil {
		found.hosts = []*entity{host}
	}
	return found, problem
}

// computeCluster also takes the path of a host that is in no cluster, for which vCenter has a ComputeResource of the same name.
func (t *tree) computeCluster(written string) *entity {
	host := findByPath(written, t.where(func(e *entity) bool { return e.ref.Type == "HostSystem" && e.parent.Type == "ComputeResource" }))
	if host != nil {
		return t.entities[host.parent]
	}
	return findByPath(written, t.where(isComputeCluster))
}

func isComputeCluster(e *entity) bool {
	return e.ref.Type == "ClusterComputeResource" || e.ref.Type == "ComputeResource"
}

// below lists the objects of some types that lie anywhere below another.
func (t *tree) below(top *entity, kinds ...string) []*entity {
	return t.where(func(e *entity) bool {
		return slices.Contains(kinds, e.ref.Type) && slices.Contains(t.ancestors(e.parent, byParent), top)
	})
}

// findAll finds the objects that have a name, with or without vCenter's escapes, or a path.
func findAll(written string, among []*entity) []*entity {
	named := lists.Filter(among, func(e *entity) bool { return unescape(e.name) == written || e.name == lowerEscapes.Replace(written) })
	if len(named) > 0 {
		return named
	}
	if found := findByPath(written, among); found != nil {
		return []*entity{found}
	}
	return nil
}

// findOne is findAll for what must be unique.
func findOne(kind, written string, among []*entity) (found *entity, problem string) {
	all := findAll(written, among)
	switch len(all) {
	case 0:
		return nil, fmt.Sprintf("has no %s %q", kind, written)
	case 1:
		return all[0], ""
	}
	paths := lists.Map(all, func(e *entity) string { return e.path })
	return nil, fmt.Sprintf("has more than one %s %q (%s), so it takes a path", kind, written, strings.Join(paths, ", "))
}

// plannedVMs stands for the VMs that machines may make: one on each host of each placement. They have no reference and no name.
// A placement that is not found is left to [Session.Site] to report.
func (t *tree) plannedVMs(cluster *bootstrap.Cluster) []*machine {
	folder := cmp.Or(t.folder(cluster.MachineFolder()), &entity{})
	var planned []*machine
	for _, placement := range placementsOf(cluster) {
		found, _ := t.compute(placement)
		for _, host := range found.hosts {
			planned = append(planned, &machine{parent: folder.ref, host: host.ref, pool: found.pool.ref})
		}
	}
	return planned
}
