package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
)

// outline is a tree of labels.
type outline map[string]outline

func (o outline) add(labels ...string) {
	for _, label := range labels {
		if o[label] == nil {
			o[label] = outline{}
		}
		o = o[label]
	}
}

func (o outline) print(w io.Writer, indent string) {
	for i, label := range slices.Sorted(maps.Keys(o)) {
		branch, below := "├─ ", "│  "
		if i == len(o)-1 {
			branch, below = "└─ ", "   "
		}
		_, _ = fmt.Fprintln(w, indent+branch+term.Line(label))
		o[label].print(w, indent+below)
	}
}

// printTree shows where each VM runs, and what it is to the cluster.
func printTree(w io.Writer, plan *bootstrap.Plan) {
	parts := map[*bootstrap.VM]string{}
	for _, n := range plan.Nodes {
		parts[n.VM] = strings.TrimSuffix(fmt.Sprintf("%s node %s, %s, %s", n.Pool.Role, n.Name, n.NodeIP(), n.Zone.Zone), ", ")
	}
	for _, n := range plan.LeftOut {
		parts[n.VM] = "left out"
	}
	for _, inventory := range plan.Topology.VCenters {
		tree := outline{}
		for i := range inventory.VMs {
			vm := &inventory.VMs[i]
			tree.add(append(placeOf(vm), fmt.Sprintf("%s (%s)", vm.Name, cmp.Or(parts[vm], "not a node")))...)
		}
		for _, vm := range inventory.Others {
			tree.add(append(placeOf(&vm), vm.Path+" (outside the folders)")...)
		}
		_, _ = fmt.Fprintf(w, "%s (vCenter %s)\n", term.Line(inventory.Server), term.Line(inventory.Version))
		tree.print(w, "")
	}
}

// placeOf returns a VM's datacenter, cluster and host. A host outside a cluster has only itself above it.
func placeOf(vm *bootstrap.VM) []string {
	place := []string{cmp.Or(strings.TrimPrefix(vm.Datacenter, "/"), "(unknown datacenter)")}
	if vm.Host == "" {
		return append(place, "(unknown host)")
	}
	return append(place, slices.Compact(strings.Split(strings.TrimPrefix(vm.Host, vm.Datacenter+"/host/"), "/"))...)
}
