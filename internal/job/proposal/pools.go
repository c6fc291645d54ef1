package proposal

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
)

// maxPools limits the pools that are made from VM names. With more series than that, the names are ignored.
const maxPools = 6

var (
	controlPlaneWord = regexp.MustCompile(`(?i)(^|[^a-z])(cp|ctl|ctrl|control|controller|cplane)s?([^a-z]|$)|master|controlplane`)
	workerWord       = regexp.MustCompile(`(?i)worker|(^|[^a-z])w([^a-z]|$)`)
)

// pools makes one of each series of VMs whose names differ only in a number at the end.
func (d *draft) pools() {
	series := map[string][]string{}
	for _, vm := range d.vms {
		series[stemOf(vm.Name)] = append(series[stemOf(vm.Name)], vm.Name)
	}
	var controlPlanes, workerStems []string
	for _, stem := range slices.Sorted(maps.Keys(series)) {
		if controlPlaneWord.MatchString(stem) && !workerWord.MatchString(stem) {
			controlPlanes = append(controlPlanes, d.globs(stem, series[stem])...)
		} else {
			workerStems = append(workerStems, stem)
		}
	}

	d.line("# A VM joins the first pool that matches its name. The roles are proposed from the names alone.")
	d.line("pools:")
	d.line("  - name: control-plane")
	d.line("    role: control-plane")
	if len(controlPlanes) == 0 {
		d.needed("    ", "pools[0].vms", "the names of the control planes' VMs, or a glob for them")
	}
	d.line("    vms: %s", list(controlPlanes))

	if len(workerStems) > maxPools {
		d.line("  - name: workers\n    vms: %s", list([]string{"*"}))
		return
	}
	taken := map[string]bool{"control-plane": true}
	for _, stem := range workerStems {
		base := "workers"
		if len(workerStems) > 1 {
			base = cmp.Or(dnsLabel(stem), base)
		}
		name := base
		for n := 2; taken[name]; n++ {
			name = fmt.Sprint(base, "-", n)
		}
		taken[name] = true
		d.line("  - name: %s\n    vms: %s", toyaml.Scalar(name), list(d.globs(stem, series[stem])))
	}
}

func stemOf(name string) string { return strings.TrimRight(name, "0123456789") }

// globs matches a series and its later members, but no other VM. Where no glob does, it lists the names.
func (d *draft) globs(stem string, names []string) []string {
	if slices.ContainsFunc(names, func(name string) bool { return name != stem }) {
		for _, glob := range []string{input.LiteralGlob(stem) + "*", input.LiteralGlob(stem) + "[0-9]*"} {
			trial := bootstrap.Cluster{Pools: []bootstrap.Pool{{VMs: []string{glob}}}}
			misplaced := func(vm *bootstrap.VM) bool { return (trial.PoolOf(vm.Name) != nil) != (stemOf(vm.Name) == stem) }
			if !slices.ContainsFunc(d.vms, misplaced) {
				return []string{glob}
			}
		}
	}
	return lists.SortedSet(lists.Map(names, input.LiteralGlob))
}
