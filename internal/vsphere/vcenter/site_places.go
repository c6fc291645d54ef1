package vcenter

import (
	"fmt"
	"slices"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
)

func (r *siteReader) place(placement bootstrap.Placement, networks []string, rule string) Place {
	found, problem := r.tree.compute(placement)
	if problem != "" {
		return Place{Problem: problem, Choices: r.computeChoices(found)}
	}
	datacenter := r.tree.datacenterOf(found.cluster.ref)
	if datacenter == nil || r.folder != nil && datacenter != r.tree.datacenterOf(r.folder.ref) {
		return Place{Problem: "is not in the datacenter of the first folder, in which the VMs are made", Choices: r.clusterPaths()}
	}
	place := Place{Datacenter: datacenter.path, Cluster: found.cluster.asObject(), ResourcePool: found.pool.asObject()}
	place.DRS, place.Rule = r.drs(found.cluster, rule)

	datastore, problem := r.datastore(placement.Datastore, found)
	if problem != "" {
		place.Problem, place.Choices = problem, r.namesLinked(found.hosts, "datastore")
		return place
	}
	place.Datastore, place.FreeMB = datastore.asObject(), r.freeMB(datastore)

	named := map[string][]*entity{}
	for _, written := range networks {
		named[written] = findAll(written, r.networksBeside(found.cluster))
	}
	for _, host := range found.hosts {
		usable := r.isUp(host) && r.canWrite(host, datastore)
		described := PlaceHost{Object: host.asObject(), Usable: usable, Networks: map[string][]Network{}}
		described.NetworkChoices = r.namesLinked([]*entity{host}, "network")
		for written, candidates := range named {
			connected := lists.Filter(candidates, func(network *entity) bool { return r.canConnect(host, network) })
			described.Networks[written] = lists.Map(connected, (*entity).asNetwork)
		}
		place.Hosts = append(place.Hosts, described)
	}
	return place
}

// computeChoices lists the choices for the first part of a placement that was not found.
func (r *siteReader) computeChoices(found compute) []string {
	switch {
	case found.cluster == nil:
		return r.clusterPaths()
	case found.pool == nil:
		return namesOf(r.tree.below(found.cluster, "ResourcePool"))
	}
	return namesOf(r.tree.below(found.cluster, "HostSystem"))
}

// clusterPaths lists the compute clusters in the datacenter in which the VMs are made.
func (r *siteReader) clusterPaths() []string {
	if r.folder == nil {
		return nil
	}
	clusters := r.tree.beside(r.folder, "ClusterComputeResource", "ComputeResource")
	return sortedSet(lists.Map(clusters, func(e *entity) string { return e.path }))
}

// namesLinked names the objects that a property of some hosts lists, as far as the account sees them.
func (r *siteReader) namesLinked(hosts []*entity, property string) []string {
	var linked []*entity
	for _, host := range hosts {
		for _, link := range r.details[host.ref].links(property) {
			if found := r.tree.entities[link]; found != nil {
				linked = append(linked, found)
			}
		}
	}
	return namesOf(linked)
}

// beside lists the objects of some types in the datacenter of another.
func (t *tree) beside(other *entity, kinds ...string) []*entity {
	return t.below(t.datacenterOf(other.ref), kinds...)
}

func (r *siteReader) datastoresBeside(other *entity) []*entity {
	return r.tree.beside(other, "Datastore")
}

func (r *siteReader) networksBeside(other *entity) []*entity {
	return r.tree.beside(other, "Network", "DistributedVirtualPortgroup", "OpaqueNetwork")
}

func (r *siteReader) datastore(written string, at compute) (found *entity, problem string) {
	found, problem = findOne("datastore", written, r.datastoresBeside(at.cluster))
	if pods := findAll(written, r.tree.beside(at.cluster, "StoragePod")); found == nil && len(pods) > 0 {
		members := lists.Map(r.tree.below(pods[0], "Datastore"), func(e *entity) string { return unescape(e.name) })
		return nil, fmt.Sprintf("%s: that is a datastore cluster, and a placement takes one of its datastores (%s)", problem, term.List(members))
	}
	if found != nil && !slices.ContainsFunc(at.hosts, func(host *entity) bool { return r.mounts(host, found) }) {
		return nil, fmt.Sprintf("has no host in this placement that mounts the datastore %q", written)
	}
	return found, problem
}

func (r *siteReader) mounts(host, datastore *entity) bool {
	return slices.Contains(r.details[host.ref].links("datastore"), datastore.ref)
}

// canWrite reports whether a host could put a new VM onto a datastore now.
func (r *siteReader) canWrite(host, datastore *entity) bool {
	details := r.details[datastore.ref]
	summary := property[types.DatastoreSummary](details, "summary")
	inService := summary.Accessible && (summary.MaintenanceMode == "" || summary.MaintenanceMode == "normal")
	isFalse := func(flag *bool) bool { return flag != nil && !*flag }
	isBroken := func(mount types.DatastoreHostMount) bool {
		info := mount.MountInfo
		return normalizeRef(mount.Key) == host.ref && (isFalse(info.Mounted) || isFalse(info.Accessible) || info.AccessMode == "readOnly")
	}
	mounts := property[types.ArrayOfDatastoreHostMount](details, "host").DatastoreHostMount
	return inService && r.mounts(host, datastore) && !slices.ContainsFunc(mounts, isBroken)
}

// freeMB takes a capacity of 0 for no report. vCenter vouches for neither figure while the datastore is inaccessible.
func (r *siteReader) freeMB(datastore *entity) *int64 {
	summary := property[types.DatastoreSummary](r.details[datastore.ref], "summary")
	if !summary.Accessible || summary.Capacity == 0 {
		return nil
	}
	return new(summary.FreeSpace >> 20)
}

func (r *siteReader) isUp(host *entity) bool {
	details := r.details[host.ref]
	power := property[types.HostSystemPowerState](details, "runtime.powerState")
	on := power == "" || power == types.HostSystemPowerStatePoweredOn
	return host.connection == bootstrap.Connected && on && !property[bool](details, "runtime.inMaintenanceMode")
}

// canConnect reports whether a VM on a host can have a NIC on a network.
func (r *siteReader) canConnect(host, network *entity) bool {
	details := r.details[network.ref]
	listed := slices.Contains(r.details[host.ref].links("network"), network.ref) || slices.Contains(details.links("host"), host.ref)
	return (listed || r.hostsUnreported(network)) && !property[bool](details, "config.uplink")
}

func (e *entity) asNetwork() Network { return Network{Object: e.asObject(), Name: unescape(e.name)} }

// hostsUnreported is true of a standard port group that names no host, and that no host names. Such a
// port group exists only on hosts, so the list is unknown rather than empty, and rules none out.
func (r *siteReader) hostsUnreported(network *entity) bool {
	if network.ref.Type != "Network" || len(r.details[network.ref].links("host")) > 0 {
		return false
	}
	for other, details := range r.details {
		if other.Type == "HostSystem" && slices.Contains(details.links("network"), network.ref) {
			return false
		}
	}
	return true
}

// drs returns [Place.DRS] and [Place.Rule]. A host outside of a cluster has neither.
func (r *siteReader) drs(cluster *entity, ruleName string) (enabled bool, vms []string) {
	config := property[types.ClusterConfigInfoEx](r.details[cluster.ref], "configurationEx")
	for _, rule := range config.Rule {
		info := rule.GetClusterRuleInfo()
		if info.Name != ruleName {
			continue
		}
		vms = []string{}
		if apart, ok := rule.(*types.ClusterAntiAffinityRuleSpec); ok && isEnabled(apart) {
			vms = append(vms, sortedSet(lists.Map(apart.Vm, func(vm ref) string { return vm.Value }))...)
		}
	}
	return config.DrsConfig.Enabled != nil && *config.DrsConfig.Enabled, vms
}
