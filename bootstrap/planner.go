package bootstrap

import "strings"

// planner is a cluster with its lists indexed, since cluster.yaml may name each of thousands of VMs.
type planner struct {
	*Cluster
	overrides map[string]NodeOverride
	// poolByName holds the first pool that lists a VM by its plain name, and globs the other entries of vms in order.
	poolByName map[string]int
	globs      []poolGlob
}

type poolGlob struct {
	pool int
	glob string
}

func newPlanner(cluster *Cluster) *planner {
	c := &planner{Cluster: cluster, overrides: map[string]NodeOverride{}, poolByName: map[string]int{}}
	for _, entry := range cluster.Nodes {
		c.overrides[entry.VM] = entry
	}
	for i, pool := range cluster.Pools {
		for _, glob := range pool.VMs {
			if strings.ContainsAny(glob, `*?[\`) {
				c.globs = append(c.globs, poolGlob{i, glob})
			} else if _, listed := c.poolByName[glob]; !listed {
				c.poolByName[glob] = i
			}
		}
	}
	return c
}

// PoolFinder returns [Cluster.PoolOf] for many VMs: its time does not grow with the names that the pools list.
// It knows the pools as they are now.
func (c *Cluster) PoolFinder() func(vmName string) *Pool { return newPlanner(c).PoolOf }

// PoolOf gives the answer of [Cluster.PoolOf] from the index.
func (c *planner) PoolOf(vmName string) *Pool {
	named, listed := c.poolByName[vmName]
	for _, entry := range c.globs {
		if (!listed || entry.pool < named) && matchGlob(entry.glob, vmName) {
			return &c.Pools[entry.pool]
		}
	}
	if !listed {
		return nil
	}
	return &c.Pools[named]
}

// override returns the VM's entry under nodes. An entry by path beats one by name.
func (c *planner) override(vm *VM) NodeOverride {
	if entry, found := c.overrides[vm.Path]; found {
		return entry
	}
	return c.overrides[vm.Name]
}
