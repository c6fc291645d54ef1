package vcenter

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// tree holds a vCenter's inventory without its VMs. The VMs' paths are built from it.
type tree struct {
	root     ref
	entities map[ref]*entity
	hasVApps bool
}

// entity is a folder, datacenter, cluster, host, resource pool or vApp.
type entity struct {
	ref    ref
	name   string
	parent ref
	// owner differs from parent only for a vApp: owner is its resource pool, and parent its folder.
	owner ref
	path  string

	// Hosts only.
	version       string
	connection    bootstrap.Connection
	datastores    []ref
	inMaintenance bool
}

func treeProperties(options readOptions) []types.PropertySpec {
	named := []string{"name", "parent"}
	ofHosts := []string{"name", "parent", "runtime.connectionState", "summary.config.product.version"}
	if options.csi {
		ofHosts = append(ofHosts, "datastore")
	}
	if len(options.csiCategories) > 0 {
		ofHosts = append(ofHosts, "runtime.inMaintenanceMode")
	}
	return []types.PropertySpec{
		{Type: "Folder", PathSet: named},
		{Type: "Datacenter", PathSet: named},
		{Type: "ComputeResource", PathSet: named},
		{Type: "ResourcePool", PathSet: named},
		{Type: "VirtualApp", PathSet: []string{"parentFolder", "parentVApp"}},
		{Type: "HostSystem", PathSet: ofHosts},
	}
}

func (s *Session) root() ref { return normalizeRef(s.vim.ServiceContent.RootFolder) }

func (s *Session) readTree(ctx context.Context, options readOptions) (*tree, error) {
	entities, err := readBelow(ctx, s, []ref{s.root()}, treeProperties(options), entityOf)
	if err != nil {
		return nil, fmt.Errorf("read folders and hosts: %w", err)
	}
	return newTree(s.root(), entities), nil
}

func newTree(root ref, entities []*entity) *tree {
	t := &tree{root: root, entities: map[ref]*entity{root: {ref: root, path: "/"}}}
	for _, e := range entities {
		t.entities[e.ref] = e
		t.hasVApps = t.hasVApps || e.ref.Type == "VirtualApp"
	}
	for _, e := range entities {
		e.path = t.join(e.ref, byParent)
	}
	return t
}

func entityOf(o object) *entity {
	return &entity{
		ref:           o.ref(),
		name:          o.text("name"),
		parent:        cmp.Or(o.link("parentVApp"), o.link("parentFolder"), o.link("parent")),
		owner:         cmp.Or(o.link("parent"), o.link("parentVApp")),
		version:       o.text("summary.config.product.version"),
		connection:    bootstrap.Connection(property[types.HostSystemConnectionState](o, "runtime.connectionState")),
		datastores:    o.links("datastore"),
		inMaintenance: property[bool](o, "runtime.inMaintenanceMode"),
	}
}

// ancestors lists an object and those above it, as far as the account sees them.
func (t *tree) ancestors(start ref, above func(*entity) ref) []*entity {
	var line []*entity
	// Pages are not a snapshot, so objects that moved meanwhile can form a loop.
	for e := t.entities[start]; e != nil && !slices.Contains(line, e); e = t.entities[above(e)] {
		line = append(line, e)
	}
	return line
}

func (t *tree) join(start ref, above func(*entity) ref) string {
	var joined string
	for _, e := range t.ancestors(start, above) {
		if e.ref != t.root {
			joined = "/" + e.name + joined
		}
	}
	return joined
}

func byParent(e *entity) ref { return e.parent }
func byOwner(e *entity) ref  { return e.owner }

// pathOf is empty for an object that the account does not see.
func (t *tree) pathOf(r ref) string {
	if e := t.entities[r]; e != nil {
		return e.path
	}
	return ""
}

// childPath does not clean the path as path.Join does, since ".." is a legal name.
func (t *tree) childPath(parent ref, name string) string {
	return strings.TrimSuffix(t.pathOf(parent), "/") + "/" + name
}

func (t *tree) datacenterOf(r ref) *entity {
	for _, e := range t.ancestors(r, byParent) {
		if e.ref.Type == "Datacenter" {
			return e
		}
	}
	return nil
}

// where returns the matching entities, sorted by path.
func (t *tree) where(matches func(*entity) bool) []*entity {
	var found []*entity
	for _, e := range t.entities {
		if matches(e) {
			found = append(found, e)
		}
	}
	slices.SortFunc(found, func(a, b *entity) int {
		return cmp.Or(cmp.Compare(a.path, b.path), cmp.Compare(a.ref.Value, b.ref.Value))
	})
	return found
}

// folder finds a VM folder or vApp by its path.
func (t *tree) folder(written string) *entity {
	return findByPath(written, t.where(func(e *entity) bool {
		if e.ref.Type != "Folder" && e.ref.Type != "VirtualApp" {
			return false
		}
		dc := t.datacenterOf(e.ref)
		return dc != nil && strings.HasPrefix(e.path+"/", dc.path+"/vm/")
	}))
}

// datacenter finds a datacenter by path, reference or name, as the cloud provider does.
func (t *tree) datacenter(written string) *entity {
	all := t.datacenters()
	if found := findByPath(written, all); found != nil {
		return found
	}
	return findUnique(all, func(e *entity) bool { return written == e.ref.String() || unescape(written) == unescape(e.name) })
}

func (t *tree) datacenters() []*entity {
	return t.where(func(e *entity) bool { return e.ref.Type == "Datacenter" })
}

// findByPath finds a path as people write it: with spare slashes, and with a name's
// special characters as vCenter escapes them or, if that is unambiguous, as it displays them.
func findByPath(written string, among []*entity) *entity {
	written = path.Clean("/" + written)
	return cmp.Or(
		findUnique(among, func(e *entity) bool { return e.path == written }),
		findUnique(among, func(e *entity) bool { return e.path == lowerEscapes.Replace(written) }),
		findUnique(among, func(e *entity) bool { return unescape(e.path) == written }),
	)
}

// SamePath reports whether what a person wrote can mean an inventory path.
func SamePath(path, written string) bool { return findByPath(written, []*entity{{path: path}}) != nil }

func findUnique(among []*entity, matches func(*entity) bool) *entity {
	i := slices.IndexFunc(among, matches)
	if i < 0 || slices.ContainsFunc(among[i+1:], matches) {
		return nil
	}
	return among[i]
}

var (
	lowerEscapes = strings.NewReplacer("%2F", "%2f", "%5C", "%5c")
	escapes      = strings.NewReplacer("%2f", "/", "%2F", "/", "%5c", `\`, "%5C", `\`, "%25", "%")
)

// unescape turns a name of the API into the one that vCenter displays.
func unescape(name string) string { return escapes.Replace(name) }
