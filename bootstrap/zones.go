package bootstrap

import (
	"path"
	"slices"
)

// Zone is a node's place in the failure domains.
type Zone struct {
	Region string `json:"region,omitempty"`
	Zone   string `json:"zone,omitempty"`
}

// ProviderZone resolves a VM's region and zone as the cloud provider does: from
// the ancestors of its host, else of its resource pool, else its own. One chain
// must supply both tags. Where none does, the result is the most that one had.
func (inv *Inventory) ProviderZone(vm *VM, zones Zones) (zone Zone, ok bool) {
	for _, start := range []string{vm.Host, vm.ResourcePool, vm.Path} {
		tags := inv.inheritedTags(start, []string{zones.RegionCategory, zones.ZoneCategory})
		found := Zone{Region: tags[zones.RegionCategory], Zone: tags[zones.ZoneCategory]}
		if found.Region != "" && found.Zone != "" {
			return found, true
		}
		if zone == (Zone{}) {
			zone = found
		}
	}
	return zone, false
}

// CSITopology resolves a VM's tags, by category, as the CSI driver does: from the ancestors of its host alone.
func (inv *Inventory) CSITopology(vm *VM, categories []string) map[string]string {
	return inv.inheritedTags(vm.Host, categories)
}

// inheritedTags collects tags from an object upward until every category has one.
// Until then a higher tag overwrites a lower one, as in both addons.
func (inv *Inventory) inheritedTags(object string, categories []string) map[string]string {
	found := map[string]string{}
	for path.IsAbs(object) && len(found) < len(categories) {
		for _, tag := range inv.Tags[object] {
			if slices.Contains(categories, tag.Category) {
				found[tag.Category] = tag.Name
			}
		}
		if object == "/" {
			break
		}
		object = path.Dir(object)
	}
	return found
}
