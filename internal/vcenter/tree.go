package vcenter

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// tree holds a vCenter's inventory without its VMs: all that a VM's paths are made of.
type tree struct {
	root     ref
	branches map[ref]*branch
	hasVApps bool
}

// branch is a folder, datacenter, cluster, host, resource pool or vApp.
type branch struct {
	ref    ref
	name   string
	parent ref
	// owner is the resource pool above a vApp, whose parent is its folder or the vApp around it.
	owner ref
	path  string

	// Hosts only.
	version    string
	connection bootstrap.Connection
	datastores []ref
}

func (s *Session) readTree(ctx context.Context, needs needs) (*tree, error) {
	named := []string{"name", "parent"}
	ofHosts := []string{"name", "parent", "runtime.connectionState", "summary.config.product.version"}
	if needs.csi {
		ofHosts = append(ofHosts, "datastore")
	}
	properties := []types.PropertySpec{
		{Type: "Folder", PathSet: named},
		{Type: "Datacenter", PathSet: named},
		{Type: "ComputeResource", PathSet: named},
		{Type: "ResourcePool", PathSet: named},
		{Type: "VirtualApp", PathSet: []string{"parentFolder", "parentVApp"}},
		{Type: "HostSystem", PathSet: ofHosts},
	}
	root := plain(s.vim.ServiceContent.RootFolder)
	branches, err := readBelow(ctx, s, []ref{root}, properties, branchOf)
	if err != nil {
		return nil, err
	}
	t := &tree{root: root, branches: map[ref]*branch{root: {ref: root, path: "/"}}}
	for _, b := range branches {
		t.branches[b.ref] = b
		t.hasVApps = t.hasVApps || b.ref.Type == "VirtualApp"
	}
	for _, b := range branches {
		b.path = t.join(b.ref, byParent)
	}
	return t, nil
}

func branchOf(o object) *branch {
	b := &branch{
		ref:        o.ref(),
		name:       o.text("name"),
		parent:     cmp.Or(o.link("parentVApp"), o.link("parentFolder"), o.link("parent")),
		owner:      cmp.Or(o.link("parent"), o.link("parentVApp")),
		version:    o.text("summary.config.product.version"),
		connection: bootstrap.Connection(property[types.HostSystemConnectionState](o, "runtime.connectionState")),
	}
	for _, datastore := range property[types.ArrayOfManagedObjectReference](o, "datastore").ManagedObjectReference {
		b.datastores = append(b.datastores, plain(datastore))
	}
	return b
}

// ancestry lists an object and those above it, as far as the account sees them.
func (t *tree) ancestry(start ref, above func(*branch) ref) []*branch {
	var line []*branch
	// Pages are no snapshot, so objects that moved meanwhile can form a loop.
	for b := t.branches[start]; b != nil && !slices.Contains(line, b); b = t.branches[above(b)] {
		line = append(line, b)
	}
	return line
}

func (t *tree) join(start ref, above func(*branch) ref) string {
	var joined string
	for _, b := range t.ancestry(start, above) {
		if b.ref != t.root {
			joined = "/" + b.name + joined
		}
	}
	return joined
}

func byParent(b *branch) ref { return b.parent }
func byOwner(b *branch) ref  { return b.owner }

// pathOf is empty for an object that the account does not see.
func (t *tree) pathOf(r ref) string {
	if b := t.branches[r]; b != nil {
		return b.path
	}
	return ""
}

// childPath does not clean the path as path.Join does, since ".." is a legal name.
func (t *tree) childPath(parent ref, name string) string {
	return strings.TrimSuffix(t.pathOf(parent), "/") + "/" + name
}

func (t *tree) datacenterOf(r ref) *branch {
	for _, b := range t.ancestry(r, byParent) {
		if b.ref.Type == "Datacenter" {
			return b
		}
	}
	return nil
}

// where returns the matching branches, sorted by path.
func (t *tree) where(matches func(*branch) bool) []*branch {
	var found []*branch
	for _, b := range t.branches {
		if matches(b) {
			found = append(found, b)
		}
	}
	slices.SortFunc(found, func(a, b *branch) int {
		return cmp.Or(cmp.Compare(a.path, b.path), cmp.Compare(a.ref.Value, b.ref.Value))
	})
	return found
}

// folder finds a VM folder or vApp by its path.
func (t *tree) folder(written string) *branch {
	return pick(written, t.where(func(b *branch) bool {
		if b.ref.Type != "Folder" && b.ref.Type != "VirtualApp" {
			return false
		}
		dc := t.datacenterOf(b.ref)
		return dc != nil && strings.HasPrefix(b.path+"/", dc.path+"/vm/")
	}))
}

// datacenter finds one as the cloud provider's setting names it: by path, reference or name.
func (t *tree) datacenter(written string) *branch {
	all := t.datacenters()
	if found := pick(written, all); found != nil {
		return found
	}
	return only(all, func(b *branch) bool { return written == b.ref.String() || unescape(written) == unescape(b.name) })
}

func (t *tree) datacenters() []*branch {
	return t.where(func(b *branch) bool { return b.ref.Type == "Datacenter" })
}

// pick finds a path as people write it: with spare slashes, and with a name's
// special characters as vCenter escapes them or, if that is unambiguous, as it displays them.
func pick(written string, among []*branch) *branch {
	written = path.Clean("/" + written)
	return cmp.Or(
		only(among, func(b *branch) bool { return b.path == written }),
		only(among, func(b *branch) bool { return b.path == lowerEscapes.Replace(written) }),
		only(among, func(b *branch) bool { return unescape(b.path) == written }),
	)
}

func only(among []*branch, matches func(*branch) bool) *branch {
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
