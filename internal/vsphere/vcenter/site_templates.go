package vcenter

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/vmware/govmomi/vapi/library"
	vmtemplates "github.com/vmware/govmomi/vapi/vcenter"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

var templateProperties = []string{
	cpusProperty, memoryProperty, devicesProperty, vAppProperty, "config.version", "network",
	"runtime.host", "runtime.powerState", "runtime.connectionState",
}

// foundTemplate is a template with where it is, or the reason why there is none.
type foundTemplate struct {
	Template
	problem string
	host    ref
	// networks holds the managed object ids of those of its NICs.
	networks []string
}

func (r *siteReader) template(ctx context.Context, written string) (found foundTemplate, err error) {
	libraryName, itemName, inLibrary := (&bootstrap.Machines{Template: written}).LibraryItem()
	if !inLibrary {
		return r.inventoryTemplate(written), nil
	}
	err = r.restLogin.do(ctx, func() (err error) {
		found, err = r.libraryTemplate(ctx, libraryName, itemName)
		return err
	})
	if isGoneOrForbidden(err) {
		err = diag.WithFix(err, "check that the account may read content libraries, and that a proxy on the way passes /rest on to vCenter")
	}
	if err != nil {
		return found, fmt.Errorf("read %s: %w", written, err)
	}
	return found, nil
}

func (r *siteReader) vmAt(written string) *machine {
	entities := lists.Map(r.vms, func(m *machine) *entity { return &entity{path: m.Path} })
	if i := slices.Index(entities, findByPath(written, entities)); i >= 0 {
		return r.vms[i]
	}
	return nil
}

func (r *siteReader) templatePaths() []string {
	templates := lists.Filter(r.vms, func(m *machine) bool { return m.Template })
	return lists.Map(templates, func(m *machine) string { return m.Path })
}

func (r *siteReader) inventoryTemplate(written string) foundTemplate {
	vm := r.vmAt(written)
	if vm == nil || r.details[vm.ref].Obj.Value == "" {
		return foundTemplate{problem: "does not exist, or this account may not see it"}
	}
	details := r.details[vm.ref]
	state := r.tree.machineOf(details)
	if state.Connection != bootstrap.Connected {
		return foundTemplate{problem: fmt.Sprintf("cannot be cloned, since vCenter reports it as %s", cmp.Or(state.Connection, "unknown"))}
	}

	disks := disksAmong(property[types.ArrayOfVirtualDevice](details, devicesProperty).VirtualDevice)
	template := Template{
		Ref:             vm.Ref,
		Running:         !vm.Template && state.Power != bootstrap.PoweredOff,
		CPUs:            int(property[int32](details, cpusProperty)),
		MemoryMB:        int64(property[int32](details, memoryProperty)),
		HardwareVersion: state.HardwareVersion,
		DisksMB:         diskSizesMB(disks, func(disk *types.VirtualDisk) int64 { return cmp.Or(disk.CapacityInBytes, disk.CapacityInKB<<10) }),
	}
	networks := lists.Map(details.links("network"), func(network ref) string { return network.Value })
	return foundTemplate{Template: template, host: state.host, networks: networks}
}

// diskSizesMB rounds up, and is nil unless every disk's size is known.
func diskSizesMB[T any](disks []T, bytes func(T) int64) []int64 {
	sizes := lists.Map(disks, func(disk T) int64 { return (bytes(disk) + 1<<20 - 1) >> 20 })
	if slices.Contains(sizes, 0) {
		return nil
	}
	return sizes
}

func (r *siteReader) libraryTemplate(ctx context.Context, libraryName, itemName string) (foundTemplate, error) {
	items, problem, err := r.findLibraryItems(ctx, libraryName, itemName)
	switch {
	case err != nil || problem != "":
		return foundTemplate{problem: problem}, err
	case len(items) == 0:
		return foundTemplate{problem: fmt.Sprintf("does not exist: the content library has no item %q", itemName)}, nil
	case len(items) > 1:
		return foundTemplate{problem: fmt.Sprintf("is ambiguous: more than one content library %q has such an item", libraryName)}, nil
	}
	item, err := library.NewManager(r.rest).GetLibraryItem(ctx, items[0])
	if err != nil {
		return foundTemplate{}, err
	}
	found := foundTemplate{Template: Template{LibraryItem: item.ID, LibraryType: item.Type}}
	switch item.Type {
	case library.ItemTypeOVF:
		return found, nil // only its descriptor has the sizes, and a download of that is a change in vCenter
	case library.ItemTypeVMTX:
		err := r.describeLibraryVM(ctx, &found)
		return found, err
	}
	return foundTemplate{problem: fmt.Sprintf("is an item of type %q, and neither an OVF template nor a VM template", item.Type)}, nil
}

// findLibraryItems returns ids. vCenter compares both names without regard to case.
func (r *siteReader) findLibraryItems(ctx context.Context, libraryName, itemName string) (items []string, problem string, err error) {
	manager := library.NewManager(r.rest)
	libraries, err := manager.FindLibrary(ctx, library.Find{Name: libraryName})
	if err != nil {
		return nil, "", err
	}
	if len(libraries) == 0 {
		return nil, fmt.Sprintf("does not exist: this account sees no content library %q", libraryName), nil
	}
	for _, id := range libraries {
		found, err := manager.FindLibraryItems(ctx, library.FindItem{LibraryID: id, Name: itemName})
		if err != nil {
			return nil, "", err
		}
		items = append(items, found...)
	}
	return items, "", nil
}

func (r *siteReader) describeLibraryVM(ctx context.Context, found *foundTemplate) error {
	info, err := vmtemplates.NewManager(r.rest).GetLibraryTemplateInfo(ctx, found.LibraryItem)
	if err != nil {
		return err
	}
	found.CPUs, found.MemoryMB = info.CPU.Count, int64(info.Memory.SizeMB)
	// The keys are device keys, as text.
	slices.SortFunc(info.Disks, func(a, b vmtemplates.Disks) int {
		return cmp.Or(cmp.Compare(len(a.Key), len(b.Key)), cmp.Compare(a.Key, b.Key))
	})
	found.DisksMB = diskSizesMB(info.Disks, func(disk vmtemplates.Disks) int64 {
		return int64(cmp.Or(disk.Value, &vmtemplates.DiskInfo{}).Capacity)
	})
	for _, nic := range info.Nics {
		if nic.Value != nil && nic.Value.Network != "" {
			found.networks = lists.Union(found.networks, nic.Value.Network)
		}
	}
	return nil
}
