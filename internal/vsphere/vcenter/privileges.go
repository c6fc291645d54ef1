package vcenter

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// role is what an account needs on one kind of object, beyond reading it.
type role struct {
	name       string
	privileges []string
}

var (
	rootRole      = role{"kubeadm-vsphere-search", []string{"Cns.Searchable", "StorageProfile.View"}}
	datastoreRole = role{"kubeadm-vsphere-datastore", []string{"Datastore.FileManagement"}}
	vmRole        = role{"kubeadm-vsphere-vm", []string{"VirtualMachine.Config.AddExistingDisk", "VirtualMachine.Config.AddRemoveDevice"}}
	readOnly      = role{"ReadOnly", []string{"System.Read"}}
	// datacenterRole stands for two, since an account has one role on an object.
	datacenterRole = role{"kubeadm-vsphere-datacenter", slices.Concat(datastoreRole.privileges, vmRole.privileges)}
	// policyRole lets this tool's own account look up storage policies.
	policyRole = role{"kubeadm-vsphere-policies", []string{"StorageProfile.View"}}
)

// privilegeQuery asks whether a user has a role on some objects. objects maps them to their paths.
type privilegeQuery struct {
	role    role
	objects map[ref]string
}

// readPrivileges asks as the CSI driver does, by user name, which needs no login as that user.
func (r *discovery) readPrivileges(ctx context.Context, datastores []datastore) error {
	if r.addon.User == "" {
		return nil
	}
	missing, err := r.missingPrivilegesOf(ctx, r.addon, r.privilegeQueries(datastores))
	if err != nil {
		return fmt.Errorf("read the privileges of %s: %w", r.addon.User, err)
	}
	slices.SortFunc(missing, func(a, b bootstrap.MissingPrivileges) int { return cmp.Compare(a.Object, b.Object) })
	r.result.AddonUser = r.addon.User
	r.result.MissingPrivileges = slices.CompactFunc(missing, func(a, b bootstrap.MissingPrivileges) bool { return a.Object == b.Object })
	return nil
}

func (r *discovery) privilegeQueries(datastores []datastore) []privilegeQuery {
	vms, hosts, stores := map[ref]string{}, map[ref]string{}, map[ref]string{}
	for _, m := range r.candidates() {
		if m.UUID != "" && !m.Template && !m.Placeholder {
			vms[m.ref] = m.Path
		}
	}
	for _, m := range r.planned {
		if folder := r.tree.pathOf(m.parent); folder != "" {
			vms[m.parent] = folder // a new VM has the permissions of its folder
		}
	}
	for _, host := range r.hosts(r.candidates()) {
		hosts[host.ref] = host.path
	}
	for _, d := range datastores {
		stores[d.ref] = d.Path
	}
	return []privilegeQuery{{rootRole, map[ref]string{r.tree.root: "/"}}, {vmRole, vms}, {readOnly, hosts}, {datastoreRole, stores}}
}

// missingPrivilegesOf logs in as the account only if this one may not read another's privileges.
func (s *Session) missingPrivilegesOf(
	ctx context.Context, account bootstrap.Account, queries []privilegeQuery,
) ([]bootstrap.MissingPrivileges, error) {
	missing, err := s.missingPrivileges(ctx, account.User, queries)
	if !fault.Is(err, &types.NoPermission{}) || account.User == s.account.User {
		return missing, err
	}
	other, err := connect(ctx, s.server, s.proxy, s.trust, account)
	if err != nil {
		return nil, err
	}
	defer other.Close()
	return other.missingPrivileges(ctx, account.User, queries)
}

func (s *Session) missingPrivileges(
	ctx context.Context, user string, queries []privilegeQuery,
) (missing []bootstrap.MissingPrivileges, err error) {
	if user == s.account.User && !strings.ContainsAny(user, `@\`) {
		s.mu.Lock()
		user = s.user // a name without a domain can log in, but matches no user in this call
		s.mu.Unlock()
	}
	for _, q := range queries {
		var answers []types.EntityPrivilege
		err := s.vimLogin.do(ctx, func() (err error) {
			answers, err = s.queryPrivileges(ctx, user, q)
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, answer := range answers {
			lacking := bootstrap.MissingPrivileges{Object: q.objects[normalizeRef(answer.Entity)]}
			for _, privilege := range answer.PrivAvailability {
				if !privilege.IsGranted {
					lacking.Privileges = append(lacking.Privileges, privilege.PrivId)
				}
			}
			if len(lacking.Privileges) > 0 {
				missing = append(missing, lacking)
			}
		}
	}
	return missing, nil
}

// queryPrivileges makes the call. If an object has been deleted meanwhile, it drops that and retries.
func (s *Session) queryPrivileges(ctx context.Context, user string, q privilegeQuery) (answers []types.EntityPrivilege, err error) {
	err = retryIfStale(func() error {
		if len(q.objects) == 0 {
			return nil
		}
		reply, err := methods.HasUserPrivilegeOnEntities(ctx, s.vim, &types.HasUserPrivilegeOnEntities{
			This: *s.vim.ServiceContent.AuthorizationManager, UserName: user,
			Entities: slices.Collect(maps.Keys(q.objects)), PrivId: q.role.privileges,
		})
		var gone *types.ManagedObjectNotFound
		if _, ok := fault.As(err, &gone); ok {
			delete(q.objects, normalizeRef(gone.Obj))
		}
		if err == nil {
			answers = reply.Returnval
		}
		return err
	})
	return answers, err
}
