package vcenter

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
)

// Site reads what the cluster's machines name, and whether user may make and destroy VMs there. The session must be
// the first vCenter's. What is missing there is part of the result, and no error.
func (s *Session) Site(ctx context.Context, cluster *bootstrap.Cluster, user bootstrap.Account) (*Site, error) {
	ctx, cancel := wait.WithDefaultTimeout(ctx, wait.DefaultLimit)
	defer cancel()
	site, err := s.readSite(ctx, cluster, user)
	return site, wrapError(ctx, s.server, err)
}

func (s *Session) readSite(ctx context.Context, cluster *bootstrap.Cluster, user bootstrap.Account) (*Site, error) {
	r, err := s.newSiteReader(ctx, cluster.MachineFolder())
	if err != nil {
		return nil, err
	}
	var templates, networks []string
	for _, pool := range cluster.Pools {
		if pool.Machines != nil {
			templates = lists.Union(templates, pool.Machines.Template)
			networks = lists.Union(networks, lists.Map(pool.Machines.Networks, func(n bootstrap.MachineNetwork) string { return n.Name })...)
		}
	}
	placements := placementsOf(cluster)
	if err := r.readDetails(ctx, r.objectsNamed(templates, placements, networks)); err != nil {
		return nil, err
	}

	site := &Site{
		Templates: map[string]Template{}, TemplateProblems: map[string]string{}, Places: map[bootstrap.Placement]Place{},
		Held: r.held(), Instances: r.instances(), Made: r.made(cluster), Taken: r.taken(), TemplateChoices: r.templatePaths(),
	}
	if site.Unmarked, err = r.unmarked(ctx, cluster); err != nil {
		return nil, err
	}
	for _, written := range templates {
		found, err := r.template(ctx, written)
		switch {
		case err != nil:
			return nil, err
		case found.problem != "":
			site.TemplateProblems[written] = found.problem
		default:
			site.Templates[written] = found.Template
		}
	}
	for _, placement := range placements {
		site.Places[placement] = r.place(placement, networks, RuleName(cluster))
	}
	if err := r.readPrivileges(ctx, cluster, user, site); err != nil {
		return nil, err
	}
	return site, nil
}

// siteReader reads the names of all that a vCenter has, and then the details of some of it.
type siteReader struct {
	*Session
	// tree has the datastores and networks too.
	tree *tree
	// vms holds every VM, sorted by path, with little more than its identity, addresses and mark.
	vms []*machine
	// folder is where VMs are made. It is nil if it does not exist, which a discovery reports.
	folder  *entity
	details map[ref]object
}

func (s *Session) newSiteReader(ctx context.Context, folder string) (*siteReader, error) {
	named := []string{"name", "parent"}
	properties := append(treeProperties(readOptions{}),
		types.PropertySpec{Type: "Datastore", PathSet: named}, types.PropertySpec{Type: "Network", PathSet: named})
	entities, err := readBelow(ctx, s, []ref{s.root()}, properties, entityOf)
	if err != nil {
		return nil, fmt.Errorf("read hosts, datastores and networks: %w", err)
	}
	r := &siteReader{Session: s, tree: newTree(s.root(), entities), details: map[ref]object{}}
	r.folder = r.tree.folder(folder)

	paths := []string{
		"name", "parent", "parentVApp", "summary.config.instanceUuid", "summary.config.template",
		firstAddressProperty, nicsProperty, markProperty,
	}
	r.vms, err = readBelow(ctx, s, []ref{s.root()}, []types.PropertySpec{{Type: "VirtualMachine", PathSet: paths}}, func(o object) *machine {
		m := r.tree.machineOf(o)
		// Some releases of VMware Tools report this address and no NICs.
		m.NICs = append(m.NICs, bootstrap.NIC{Addresses: []bootstrap.Address{{IP: parseIP(o.text(firstAddressProperty))}}})
		return m
	})
	if err != nil {
		return nil, fmt.Errorf("read the addresses of all VMs: %w", err)
	}
	slices.SortFunc(r.vms, byPath)
	return r, nil
}

// objectsNamed lists the objects whose details it takes to describe these.
func (r *siteReader) objectsNamed(templates []string, placements []bootstrap.Placement, networks []string) []ref {
	var refs []ref
	for _, written := range templates {
		if vm := r.vmAt(written); vm != nil {
			refs = append(refs, vm.ref)
		}
	}
	for _, placement := range placements {
		found, problem := r.tree.compute(placement)
		if problem != "" {
			continue
		}
		entities := slices.Concat(found.hosts, []*entity{found.cluster}, findAll(placement.Datastore, r.datastoresBeside(found.cluster)))
		for _, written := range networks {
			entities = append(entities, findAll(written, r.networksBeside(found.cluster))...)
		}
		refs = append(refs, refsOf(entities)...)
	}
	return refs
}

// readDetails reads objects of several types in one call.
func (r *siteReader) readDetails(ctx context.Context, refs []ref) error {
	filter := types.PropertyFilterSpec{ReportMissingObjectsInResults: new(true), PropSet: []types.PropertySpec{
		{Type: "VirtualMachine", PathSet: templateProperties},
		{Type: "ComputeResource", PathSet: []string{"configurationEx"}},
		{Type: "HostSystem", PathSet: []string{"datastore", "network", "runtime.inMaintenanceMode", "runtime.powerState"}},
		{Type: "Datastore", PathSet: []string{"summary", "host"}},
		{Type: "Network", PathSet: []string{"host"}},
		{Type: "DistributedVirtualPortgroup", PathSet: []string{"config.uplink"}},
	}}
	asked := map[ref]bool{}
	for _, wanted := range refs {
		asked[wanted] = true
	}
	for wanted := range asked {
		filter.ObjectSet = append(filter.ObjectSet, types.ObjectSpec{Obj: wanted})
	}
	objects, err := read(ctx, r.Session, func(o object) object { return o }, func() (types.PropertyFilterSpec, error) { return filter, nil })
	if err != nil {
		return fmt.Errorf("read templates and placements: %w", err)
	}
	for _, o := range objects {
		r.details[o.ref()] = o
	}
	return nil
}

// held counts a mark that is another cluster's, or a copy, too: that VM takes its address when it is powered on. A template never is.
func (r *siteReader) held() map[netip.Addr]string {
	held := map[netip.Addr]string{}
	for _, m := range r.vms {
		var addresses []netip.Addr
		for _, nic := range m.NICs {
			addresses = append(addresses, lists.Map(nic.Addresses, func(a bootstrap.Address) netip.Addr { return a.IP })...)
		}
		if m.Mark != nil {
			addresses = append(addresses, lists.Map(m.Mark.NICs, func(nic bootstrap.MarkedNIC) netip.Addr { return nic.Address.Addr() })...)
		}
		for _, address := range addresses {
			if address.IsValid() && !m.Template && held[address] == "" {
				held[address] = m.Path
			}
		}
	}
	return held
}

func (r *siteReader) instances() map[string]string {
	instances := map[string]string{}
	for _, m := range r.vms {
		if m.InstanceUUID != "" {
			instances[m.InstanceUUID] = m.Path
		}
	}
	return instances
}

func (r *siteReader) made(cluster *bootstrap.Cluster) (paths []string) {
	for _, m := range r.vms {
		if cluster.Made(&m.VM) && !cluster.Unfinished(&m.VM) {
			paths = append(paths, m.Path)
		}
	}
	return paths
}

func (r *siteReader) taken() []string {
	if r.folder == nil {
		return nil
	}
	var names []string
	for _, m := range r.vms {
		if m.parent == r.folder.ref {
			names = append(names, m.Name)
		}
	}
	for _, e := range r.tree.where(func(e *entity) bool { return e.parent == r.folder.ref }) {
		names = append(names, unescape(e.name))
	}
	return sortedSet(names)
}

func refsOf(entities []*entity) []ref {
	return lists.Map(entities, func(e *entity) ref { return e.ref })
}

func namesOf(entities []*entity) []string {
	return sortedSet(lists.Map(entities, func(e *entity) string { return unescape(e.name) }))
}

func (e *entity) asObject() Object { return Object{Path: e.path, Type: e.ref.Type, Ref: e.ref.Value} }
