package plancheck

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

// segment is the hosts of nodes between which a volume must be able to move: all, or those of one topology.
type segment map[string]bootstrap.Host

func segments(plan *bootstrap.Plan) map[string]segment {
	hosts := map[string]bootstrap.Host{}
	for _, inventory := range plan.Topology.VCenters {
		for _, host := range inventory.Hosts {
			hosts[inventory.Server+host.Path] = host
		}
	}
	categories := plan.Cluster.CSICategories()
	found := map[string]segment{}
	for _, node := range members(plan) {
		key := node.Inventory.Server + node.VM.Host
		host, known := hosts[key]
		tags := node.Inventory.CSITopology(node.VM, categories)
		if !known || len(tags) < len(categories) {
			continue // reported as a missing zone
		}
		name := "the cluster"
		if len(categories) > 0 {
			name = strings.Join(lists.Map(categories, func(category string) string { return tags[category] }), "/")
		}
		if found[name] == nil {
			found[name] = segment{}
		}
		found[name][key] = host
	}
	return found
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
	var findings bootstrap.Findings
	all := segments(plan)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if !all[name].sharesAny() {
			findings = append(findings, checks.DatastoreNotShared.Finding("csi",
				fmt.Sprintf("no datastore is mounted on all the hosts of %s (%s), so the driver has nowhere to put a volume",
					name, term.List(all[name].lacking(""))),
				"mount one datastore on all of them and let the account see it, or set zones so that each zone has its own"))
		}
	}
	if len(findings) > 0 || len(all) == 0 {
		return findings
	}
	for _, class := range plan.Cluster.CSI.StorageClasses {
		if class.Datastore != "" {
			findings = append(findings, classDatastore(plan, class, all)...)
		}
	}
	return findings
}

// classDatastore wants a class's datastore to be on every host of at least one segment.
func classDatastore(plan *bootstrap.Plan, class bootstrap.StorageClass, all map[string]segment) bootstrap.Findings {
	var urls, names []string
	for _, inventory := range plan.Topology.VCenters {
		for _, datastore := range inventory.Datastores {
			names = append(names, datastore.Name)
			if (datastore.Name == class.Datastore || datastore.Path == class.Datastore) && !slices.Contains(urls, datastore.URL) {
				urls = append(urls, datastore.URL)
			}
		}
	}
	refuse := func(message, fix string) bootstrap.Findings {
		return bootstrap.Findings{checks.DatastoreNotShared.Finding(class.Name,
			fmt.Sprintf("the StorageClass's datastore %q %s", class.Datastore, message), fix)}
	}
	switch {
	case len(urls) == 0:
		return refuse("is not mounted on any node's host, or is not visible to this account", "use one of: "+term.List(names))
	case len(urls) > 1:
		return refuse("names several datastores: "+term.List(urls), "write the datastore's inventory path, or use a storagePolicy")
	}
	var lacking []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		hosts := all[name].lacking(urls[0])
		if len(hosts) == 0 {
			return nil
		}
		lacking = append(lacking, hosts...)
	}
	return refuse("is not mounted on "+term.List(lacking), "mount it there, or choose a datastore that all the nodes' hosts share")
}
