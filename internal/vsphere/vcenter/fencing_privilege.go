package vcenter

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
)

// PowerOffRights is what the sessions' own accounts may do to some VMs.
type PowerOffRights struct {
	// Denied holds the paths of those that they may not power off, and Unseen the BIOS UUIDs that they do not find.
	Denied, Unseen []string
}

// PowerOffRights looks the VMs up by BIOS UUID, and asks for the privilege. It changes nothing.
func (all Sessions) PowerOffRights(ctx context.Context, uuids ...string) (rights PowerOffRights, _ error) {
	if len(uuids) == 0 {
		return rights, nil
	}
	ctx, cancel := wait.WithDefaultTimeout(ctx, wait.DefaultLimit)
	defer cancel()
	found, err := all.Find(ctx, uuids...)
	if err != nil {
		return rights, err
	}
	seen := map[string]bool{}
	for i, session := range all {
		query := privilegeQuery{fencingRole, map[ref]string{}}
		for _, vm := range found.VCenters[i].Others {
			if !vm.Template && !vm.Placeholder {
				query.objects[ref{Type: "VirtualMachine", Value: vm.Ref}] = vm.Path
				seen[vm.UUID], seen[bootstrap.SwapUUID(vm.UUID)] = true, true
			}
		}
		missing, err := session.missingPrivileges(ctx, session.account.User, []privilegeQuery{query})
		if err != nil {
			return rights, wrapError(ctx, session.server, fmt.Errorf("read the privileges of %s: %w", session.account.User, err))
		}
		for _, lacking := range missing {
			rights.Denied = append(rights.Denied, lacking.Object)
		}
	}
	slices.Sort(rights.Denied)
	rights.Unseen = slices.DeleteFunc(slices.Clone(uuids), func(uuid string) bool { return seen[uuid] })
	return rights, nil
}
