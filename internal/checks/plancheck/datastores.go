package plancheck

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// segment is the hosts between which a volume must be able to move: those of all nodes, or all of one zone.
type segment map[string]bootstrap.Host

func segments(plan *bootstrap.Plan) map[string]segment {
	categories := plan.Cluster.CSICategories()
	found := map[string]segment{}
	for _, place := range nodeHosts(plan) {
		tags := place.inventory.CSITopology(&bootstrap.VM{Host: place.Path}, categories)
		if len(tags) < len(categories) {
			continue // reported as a missing zone
		}
		name := "the cluster"
		if len(categories) > 0 {
			name = strings.Join(lists.Map(categories, func(category string) string { return tags[category] }), "/")
		}
		if found[name] == nil {
			found[name] = zoneHosts(place.inventory, tags)
		}
		found[name][place.inventory.Server+place.Path] = place.Host
	}
	return found
}

// nodeHost is an ESXi host that runs a node.
type nodeHost struct {
	bootstrap.Host
	inventory *bootstrap.Inventory
}

func nodeHosts(plan *bootstrap.Plan) []nodeHost {
	used := map[string]bool{}
	for _, node := range members(plan) {
		used[node.Inventory.Server+node.VM.Host] = true
	}
	var hosts []nodeHost
	for i := range plan.Topology.VCenters {
		inventory := &plan.Topology.VCenters[i]
		for _, host := range inventory.Hosts {
			if used[inventory.Server+host.Path] {
				hosts = append(hosts, nodeHost{host, inventory})
			}
		}
	}
	return hosts
}

// zoneHosts finds the hosts below all of some tags, given by category. The driver goes by these, whether or not they run a node.
func zoneHosts(inventory *bootstrap.Inventory, tags map[string]string) segment {
	hosts := segment{}
	for _, host := range inventory.Hosts {
		inZone := len(tags) > 0 && !host.InMaintenance
		for category, name := range tags {
			inZone = inZone && isBelow(inventory, host.Path, bootstrap.Tag{Category: category, Name: name})
		}
		if inZone {
			hosts[inventory.Server+host.Path] = host
		}
	}
	return hosts
}

// isBelow reports whether an object, or one above it, has a tag.
func isBelow(inventory *bootstrap.Inventory, object string, tag bootstrap.Tag) bool {
	if slices.Contains(inventory.Tags[object], tag) {
		return true
	}
	return path.IsAbs(object) && object != "/" && isBelow(inventory, path.Dir(object), tag)
}

// lacking names the segment's hosts that do not mount a datastore.
func (s segment) lacking(url string) []string {
	var names []string
	for _, host := range s {
		if !slices.Contains(host.Datastores, url) {
			names = append(names, host.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (s segment) sharesAny() bool {
	for _, host := range s {
		return slices.ContainsFunc(host.Datastores, func(url string) bool { return len(s.lacking(url)) == 0 })
	}
	return false
}

func sharedDatastores(plan *bootstrap.Plan) bootstrap.Findings {
	fix := "mount one datastore on all of them and let the account see it, or set zones so that each zone has its own"
	if len(plan.Cluster.CSICategories()) > 0 {
		fix = "mount one datastore on all of them, also those that run no node, and let the account see it; " +
			"or give hosts with other datastores a zone tag of their own"
	}
	var findings bootstrap.Findings
	all := segments(plan)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if !all[name].sharesAny() {
			findings = append(findings, checks.DatastoreNotShared.Finding("csi",
				fmt.Sprintf("no datastore is mounted on all the hosts of %s (%s), so the driver has nowhere to put a volume",
					name, term.List(all[name].lacking(""))), fix))
		}
	}
	if len(findings) > 0 || len(all) == 0 {
		return findings
	}
	for _, class := range plan.Cluster.CSI.StorageClasses {
		if class.Datastore != "" {
			findings = append(findings, datastoreName(plan, class)...)
		}
	}
	return findings
}

// datastoreName wants a class's datastore to stand for one URL. [StorageClasses] judges that once the class is built.
func datastoreName(plan *bootstrap.Plan, class bootstrap.StorageClass) bootstrap.Findings {
	refuse := func(message, fix string) bootstrap.Findings {
		return bootstrap.Findings{checks.DatastoreNotShared.Finding(class.Name,
			fmt.Sprintf("the StorageClass's datastore %q %s", class.Datastore, message), fix)}
	}
	urls := lists.SortedSet(lists.Map(plan.DatastoresCalled(class.Datastore), func(d bootstrap.Datastore) string { return d.URL }))
	switch {
	case len(urls) == 0:
		names := lists.Map(datastores(plan), func(d bootstrap.Datastore) string { return d.Name })
		return refuse(notMounted, "use one of: "+term.List(names))
	case len(urls) > 1:
		return refuse("names several datastores: "+term.List(urls), "write the datastore's inventory path, or use a storagePolicy")
	}
	return nil
}

const notMounted = "is not mounted on any node's host, or is not visible to this account"

func datastores(plan *bootstrap.Plan) []bootstrap.Datastore {
	return lists.FlatMap(plan.Topology.VCenters, func(inventory bootstrap.Inventory) []bootstrap.Datastore { return inventory.Datastores })
}
