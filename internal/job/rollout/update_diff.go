package rollout

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
)

// PoolDiff words what an Update does to a pool, a line for each thing.
type PoolDiff struct{ Pool, Diff string }

// Diffs is empty if there is nothing to do.
func (u *Update) Diffs() (diffs []PoolDiff) {
	pools, lines := u.rollout.pools(), map[string][]string{}
	for _, pool := range pools {
		lines[pool] = u.poolLines(pool)
	}
	// What concerns the whole cluster is said once, with the first pool that changes.
	first := pools[max(0, slices.IndexFunc(pools, func(pool string) bool { return len(lines[pool]) > 0 }))]
	for _, c := range u.work.recorded {
		lines[first] = append(lines[first], "kubeadm's kubelet-config: "+fromTo(c))
	}
	if len(u.work.tasks) == 0 && len(u.work.unrecorded) > 0 {
		lines[first] = append(lines[first], "record the revisions for new nodes of "+term.List(u.work.unrecorded))
	}
	if u.work.lockLeft {
		lines[first] = append(lines[first], "free the cluster's lock, if the run that holds it has stopped")
	}
	for _, pool := range pools {
		if len(lines[pool]) > 0 {
			diffs = append(diffs, PoolDiff{pool, strings.Join(lines[pool], "\n")})
		}
	}
	return diffs
}

func fromTo(c reconfig.SettingChange) string {
	return fmt.Sprintf("%s from %s to %s", c.Name, c.From, c.To)
}

// poolLines names the nodes of a line unless it holds for all of the pool.
func (u *Update) poolLines(pool string) []string {
	size := 0
	for _, m := range u.work.members {
		if m.Pool == pool {
			size++
		}
	}
	var settings, others []string
	nodes := map[string][]string{}
	for _, t := range u.work.tasks {
		add := func(list *[]string, line string) {
			if nodes[line] == nil {
				*list = append(*list, line)
			}
			nodes[line] = append(nodes[line], t.Name)
		}
		if t.Pool != pool {
			continue
		}
		for _, c := range t.changes {
			add(&settings, fromTo(c))
		}
		switch {
		case len(t.changes) > 0:
		case t.resumed:
			add(&others, "finish a change that was interrupted")
		case t.assign:
			add(&others, "assign revision "+t.revision+", which changes no value")
		default:
			add(&others, "update the kubelet's files, which changes no value")
		}
		if t.drain {
			add(&others, "drain first")
		}
	}
	slices.Sort(settings)
	lines := slices.Concat(settings, others)
	for i, line := range lines {
		if len(nodes[line]) < size {
			lines[i] += " (" + term.List(nodes[line]) + ")"
		}
	}
	return lines
}
