package plancheck

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

func zones(plan *bootstrap.Plan) bootstrap.Findings {
	if len(plan.Cluster.TagCategories()) == 0 {
		return nil
	}
	var findings bootstrap.Findings
	for _, node := range members(plan) {
		if finding, found := firstZoneFinding(plan.Cluster, node); found {
			findings = append(findings, finding)
		}
	}
	return findings
}

// firstZoneFinding returns the first thing that is wrong with a node's tags, since the rest follows from it.
func firstZoneFinding(cluster *bootstrap.Cluster, node bootstrap.Node) (bootstrap.Finding, bool) {
	vm := node.VM
	byProvider := map[string]string{}
	if cluster.Zones != nil {
		byProvider[cluster.Zones.RegionCategory], byProvider[cluster.Zones.ZoneCategory] = node.Zone.Region, node.Zone.Zone
	}
	if missing := untagged(byProvider, slices.Sorted(maps.Keys(byProvider))); len(missing) > 0 {
		return zoneMissing(node, missing, "so the cloud provider would never initialise its Node; "+
			"the ancestors of its host, of its resource pool or of the VM must supply both tags"), true
	}

	categories := cluster.CSICategories()
	byCSI := node.Inventory.CSITopology(vm, categories)
	for _, category := range categories {
		if provider := byProvider[category]; provider != "" && provider != byCSI[category] {
			return checks.ZoneDisagrees.Finding(vm.Name,
				fmt.Sprintf("in the category %s the cloud provider finds %q, and the CSI driver, which looks only above the host %s, finds %q",
					category, provider, vm.Host, byCSI[category]),
				"attach the tags to hosts, compute clusters or the datacenter, not to VMs, VM folders or resource pools"), true
		}
	}
	if missing := untagged(byCSI, categories); len(missing) > 0 {
		return zoneMissing(node, missing, "so the CSI driver could not register the node"), true
	}

	maps.Copy(byProvider, byCSI)
	for _, category := range slices.Sorted(maps.Keys(byProvider)) {
		if tag := byProvider[category]; len(content.IsLabelValue(tag)) > 0 {
			return checks.ZoneInvalid.Finding(vm.Name, fmt.Sprintf("its tag %q in the category %s cannot be the value of a label", tag, category),
				"rename the tag: at most 63 letters, digits, hyphens, underscores and dots, with a letter or digit at each end"), true
		}
		if object, tags := taggedTwice(node, category, byProvider[category]); object != "" {
			return checks.ZoneInvalid.Finding(vm.Name,
				fmt.Sprintf("%s has the tags %s of the category %s, and the addons would take any of them",
					object, strings.Join(tags, " and "), category),
				"detach all but one"), true
		}
	}
	return bootstrap.Finding{}, false
}

func untagged(tags map[string]string, categories []string) []string {
	return lists.Filter(categories, func(category string) bool { return tags[category] == "" })
}

func zoneMissing(node bootstrap.Node, categories []string, consequence string) bootstrap.Finding {
	fix := fmt.Sprintf("attach one to the compute cluster or datacenter of its host %s (govc tags.attach -c %q TAG PATH)",
		node.VM.Host, categories[0])
	if !slices.Contains(node.Inventory.Categories, categories[0]) {
		fix = fmt.Sprintf("the category %q does not exist on %s, or is not visible to this account: "+
			"correct it in cluster.yaml (letter case counts), or create it", categories[0], node.Inventory.Server)
	}
	return checks.ZoneMissing.Finding(node.VM.Name,
		fmt.Sprintf("has no tag of the category %s, %s", strings.Join(categories, " or "), consequence), fix)
}

// taggedTwice finds an ancestor of the node that has both the chosen tag and another of its category.
func taggedTwice(node bootstrap.Node, category, chosen string) (object string, tags []string) {
	for _, start := range []string{node.VM.Host, node.VM.ResourcePool, node.VM.Path} {
		for object := start; object != ""; object = object[:max(0, strings.LastIndexByte(object, '/'))] {
			tags = tags[:0]
			for _, tag := range node.Inventory.Tags[object] {
				if tag.Category == category {
					tags = append(tags, tag.Name)
				}
			}
			if len(tags) > 1 && slices.Contains(tags, chosen) {
				return object, tags
			}
		}
	}
	return "", nil
}

// misplacedTags reports the tags of the nodes' zones that are also on something without hosts. The driver asks about no other tags.
func misplacedTags(plan *bootstrap.Plan) bootstrap.Findings {
	type serverTag struct{ server, category, name string }
	inUse := map[serverTag]bool{}
	for _, host := range nodeHosts(plan) {
		for category, name := range host.inventory.CSITopology(&bootstrap.VM{Host: host.Path}, plan.Cluster.CSICategories()) {
			inUse[serverTag{host.inventory.Server, category, name}] = true
		}
	}
	var tags []serverTag
	objects := map[serverTag][]string{}
	for _, inventory := range plan.Topology.VCenters {
		for _, misplaced := range inventory.MisplacedTags {
			if tag := (serverTag{inventory.Server, misplaced.Category, misplaced.Name}); inUse[tag] {
				tags, objects[tag] = lists.Union(tags, tag), append(objects[tag], misplaced.Kind+" "+misplaced.Object)
			}
		}
	}
	return lists.Map(tags, func(tag serverTag) bootstrap.Finding {
		return checks.ZoneTagMisplaced.Finding(tag.name,
			fmt.Sprintf("on %s, this tag of the category %s is also on %s; the CSI driver looks for hosts below all that has the tag "+
				"and fails there, so every claim in %s stays Pending", tag.server, tag.category, term.List(objects[tag]), tag.name),
			fmt.Sprintf("keep it on datacenters, host folders, compute clusters and hosts only (govc tags.detach -c %q %q PATH); "+
				"then restart the CSI controller, if it runs", tag.category, tag.name))
	})
}
