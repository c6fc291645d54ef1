package vcenter

import (
	"context"
	"fmt"
	"strings"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// A deployment from a content library takes neither an instance UUID nor advanced settings. So until the VM has
// its mark, it is claimed by its notes, which a guest cannot write. They hold its name, which voids them on a clone.
// The change that sets the mark replaces them, since an OVF export keeps the notes and drops the mark.

const notesProperty = "config.annotation"

// claimPrefix is followed by the chosen instance UUID. Later releases must go on reading these words.
func claimPrefix(cluster *bootstrap.Cluster, name string) string {
	const words = "kubeadm-vsphere claim v1: %s of the cluster %s at %s, instance UUID "
	return fmt.Sprintf(words, name, cluster.Name, cluster.ControlPlane.Endpoint)
}

// claimedUUID returns the instance UUID that was chosen for a VM in the cluster's machine folder
// which still awaits its mark, and nothing for any other. A mark that it has is then the template's.
func claimedUUID(cluster *bootstrap.Cluster, vm *bootstrap.VM, notes string) string {
	chosen, claimed := strings.CutPrefix(notes, claimPrefix(cluster, vm.Name))
	if !claimed || bootstrap.SwapUUID(chosen) == "" || vm.Template || vm.Placeholder {
		return ""
	}
	if vm.Mark != nil && strings.EqualFold(vm.Mark.InstanceUUID, vm.InstanceUUID) {
		return "" // the mark is its own, so the notes are the template's
	}
	return strings.ToLower(chosen)
}

func (w *Writer) claimOn(vm *vmState) string {
	if vm.parent != w.home || vm.unread != "" {
		return ""
	}
	return claimedUUID(w.cluster, &vm.VM, vm.notes)
}

// resident is a VM directly in the folder in which VMs are made.
type resident struct {
	ref  ref
	name string
	// claimed is as from claimedUUID.
	claimed string
}

func (s *Session) readResidents(ctx context.Context, cluster *bootstrap.Cluster, folder ref) ([]resident, error) {
	paths := []string{"name", "summary.config.instanceUuid", "summary.config.template", notesProperty, markProperty}
	filter := types.PropertyFilterSpec{
		PropSet: []types.PropertySpec{{Type: "VirtualMachine", PathSet: paths}},
		ObjectSet: []types.ObjectSpec{{
			Obj: folder, Skip: new(true), SelectSet: []types.BaseSelectionSpec{&types.TraversalSpec{Type: "Folder", Path: "childEntity"}},
		}},
	}
	residentOf := func(o object) resident {
		vm := bootstrap.VM{
			Name: unescape(o.text("name")), InstanceUUID: o.text("summary.config.instanceUuid"),
			Template: property[bool](o, "summary.config.template"), Mark: markOf(o),
		}
		return resident{ref: o.ref(), name: vm.Name, claimed: claimedUUID(cluster, &vm, o.text(notesProperty))}
	}
	return read(ctx, s, residentOf, func() (types.PropertyFilterSpec, error) { return filter, nil })
}

// unmarked returns [Site.Unmarked].
func (r *siteReader) unmarked(ctx context.Context, cluster *bootstrap.Cluster) (map[string]string, error) {
	if r.folder == nil || r.folder.ref.Type != "Folder" {
		return nil, nil
	}
	residents, err := r.readResidents(ctx, cluster, r.folder.ref)
	if err != nil {
		return nil, fmt.Errorf("read the VMs of %s: %w", r.folder.path, err)
	}
	unmarked := map[string]string{}
	for _, vm := range residents {
		if vm.claimed != "" {
			unmarked[vm.name] = vm.claimed
		}
	}
	return unmarked, nil
}

func (w *Writer) residents(ctx context.Context) ([]resident, error) {
	if w.home == (ref{}) {
		return nil, nil
	}
	residents, err := w.sender.session.readResidents(ctx, w.cluster, w.home)
	return residents, w.sender.readError(ctx, err)
}

func (w *Writer) searchClaims(ctx context.Context, instanceUUID string) (found []ref, _ error) {
	residents, err := w.residents(ctx)
	for _, r := range residents {
		if strings.EqualFold(r.claimed, instanceUUID) {
			found = append(found, r.ref)
		}
	}
	return found, err
}
