package vcenter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

type datastore struct {
	bootstrap.Datastore
	ref ref
}

// readStorage reads the datastores of the members' hosts, and then what the CSI driver's account may do.
func (r *discovery) readStorage(ctx context.Context) error {
	var mounted []ref
	for _, host := range r.hosts(r.machines()) {
		mounted = append(mounted, host.datastores...)
	}
	slices.SortFunc(mounted, func(a, b ref) int { return cmp.Compare(a.Value, b.Value) })
	properties := types.PropertySpec{Type: "Datastore", PathSet: []string{"summary.name", "summary.url", "summary.type", "parent"}}
	datastores, err := readEach(ctx, r.Session, slices.Compact(mounted), properties, func(o object) datastore {
		name := o.text("summary.name")
		path := r.tree.childPath(o.link("parent"), name)
		found := bootstrap.Datastore{Name: unescape(name), Path: path, URL: o.text("summary.url"), Type: o.text("summary.type")}
		return datastore{found, o.ref()}
	})
	if err != nil {
		return fmt.Errorf("read datastores: %w", err)
	}
	datastores = slices.DeleteFunc(datastores, func(d datastore) bool { return d.URL == "" }) // inaccessible, or hidden from the account
	slices.SortStableFunc(datastores, func(a, b datastore) int { return cmp.Compare(a.Path, b.Path) })

	r.datastoreURLs = map[ref]string{}
	for _, d := range datastores {
		r.datastoreURLs[d.ref] = d.URL
		r.result.Datastores = append(r.result.Datastores, d.Datastore)
	}
	r.result.Datastores = slices.Compact(r.result.Datastores)
	return r.readPrivileges(ctx, datastores)
}

// confirmDiskUUIDs looks for disk.EnableUUID among the advanced settings of the
// members whose flag is off. It skips the others, since the settings are large and hold cloud-init's secrets.
func (r *discovery) confirmDiskUUIDs(ctx context.Context) error {
	const settings = "config.extraConfig"
	flagOff := func(m *machine) bool { return !m.DiskUUID && m.UUID != "" && !m.Template }
	return r.readMore(ctx, r.candidates(), flagOff, []string{settings}, func(m *machine, o object) {
		for _, option := range property[types.ArrayOfOptionValue](o, settings).OptionValue {
			if setting := option.GetOptionValue(); strings.EqualFold(setting.Key, "disk.EnableUUID") {
				m.DiskUUID, _ = strconv.ParseBool(strings.ToLower(fmt.Sprint(setting.Value)))
			}
		}
	})
}
