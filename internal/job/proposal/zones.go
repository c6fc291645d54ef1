package proposal

import (
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
)

// zones turns them on if exactly one pair of categories is named for them and places every VM.
func (d *draft) zones() {
	var fitting []bootstrap.Zones
	for _, region := range d.categories("region") {
		for _, zone := range d.categories("zone") {
			if pair := (bootstrap.Zones{RegionCategory: region, ZoneCategory: zone}); region != zone && d.placesAll(pair) {
				fitting = append(fitting, pair)
			}
		}
	}
	if len(fitting) == 1 {
		d.line("# Every VM has a tag of both categories.")
		d.line("zones: {regionCategory: %s, zoneCategory: %s}", toyaml.Scalar(fitting[0].RegionCategory), toyaml.Scalar(fitting[0].ZoneCategory))
		return
	}
	d.line("# For zone labels, name two tag categories whose tags lie above every VM's host.")
	if len(d.inventory.Categories) > 0 {
		d.line("# Found above the VMs: %s", list(d.inventory.Categories))
	}
	d.line("# zones: {regionCategory: k8s-region, zoneCategory: k8s-zone}")
}

func (d *draft) categories(word string) []string {
	return lists.Filter(d.inventory.Categories, func(name string) bool { return strings.Contains(strings.ToLower(name), word) })
}

func (d *draft) placesAll(zones bootstrap.Zones) bool {
	return len(d.vms) > 0 && !slices.ContainsFunc(d.vms, func(vm *bootstrap.VM) bool {
		_, placed := d.inventory.ProviderZone(vm, zones)
		return !placed
	})
}
