package vcsim

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
)

const defaultPage, largestPage = 100, 1000

// mimicVCenter changes the calls that the simulator answers more leniently than vCenter.
func (s *Server) mimicVCenter(ctx *simulator.Context, method *simulator.Method) (mo.Reference, types.BaseMethodFault) {
	s.recordSOAP(ctx, method)
	if operationIDs[method.Name] != "" {
		method.This = (&operations{}).Reference()
	}
	switch request := method.Body.(type) {
	case *types.RetrievePropertiesEx:
		request.Options.MaxObjects = min(cmp.Or(request.Options.MaxObjects, defaultPage), largestPage)
	case *types.FindByUuid, *types.FindAllByUuid, *types.FindAllByDnsName, *types.HasUserPrivilegeOnEntities:
		method.This = (&corrections{}).Reference()
	case *types.Login:
		if !s.validLogin(request) {
			return &corrections{s}, nil
		}
	case *types.SetEntityPermissions:
		return nil, permissionFault(ctx.Map, request.Entity)
	case *types.RemoveEntityPermission:
		return nil, permissionFault(ctx.Map, request.Entity)
	}
	return nil, nil
}

// permissionFault says why an entity's permissions cannot be changed, or is nil.
func permissionFault(registry *simulator.Registry, entity ref) types.BaseMethodFault {
	switch object := registry.Get(key(entity)); {
	case object == nil:
		return &types.ManagedObjectNotFound{Obj: entity}
	case inheritsPermissions(object):
		return &types.InvalidArgument{InvalidProperty: "entity"}
	}
	return nil
}

// inheritsPermissions is true of a datacenter's own folders and of a root resource pool, which take no permission.
func inheritsPermissions(object mo.Reference) bool {
	switch object := object.(type) {
	case *simulator.Folder:
		return object.Parent != nil && object.Parent.Type == "Datacenter"
	case *simulator.ResourcePool:
		return object.Parent != nil && *object.Parent == object.Owner
	}
	return false
}

// corrections answers searches for VMs, questions about privileges and bad logins. The simulator finds its methods by name.
type corrections struct{ server *Server }

func (*corrections) Reference() ref { return ref{Type: "Corrections", Value: "corrections"} }

// Lock and Unlock let calls run side by side, since none changes anything.
func (*corrections) Lock()   {}
func (*corrections) Unlock() {}

// Login rejects one in vCenter's words, which the addons put into their logs and this project looks for there.
func (*corrections) Login(*types.Login) soap.HasFault {
	const message = "Cannot complete login due to an incorrect user name or password."
	return &methods.LoginBody{Fault_: simulator.Fault(message, &types.InvalidLogin{})}
}

func (c *corrections) FindAllByUuid(r *types.FindAllByUuid) soap.HasFault {
	inventory := c.server.inventory
	found := c.search(r.Datacenter, inventory.byUUID[strings.ToLower(r.Uuid)], func(*machine) bool { return true })
	if r.InstanceUuid != nil && *r.InstanceUuid {
		found = c.search(r.Datacenter, inventory.machines, func(m *machine) bool {
			return !m.spec.HalfMade && strings.EqualFold(m.spec.InstanceUUID, r.Uuid)
		})
	}
	return &methods.FindAllByUuidBody{Res: &types.FindAllByUuidResponse{Returnval: found}}
}

func (c *corrections) FindAllByDnsName(r *types.FindAllByDnsName) soap.HasFault {
	found := c.search(r.Datacenter, c.server.inventory.machines, func(m *machine) bool {
		return r.DnsName != "" && strings.EqualFold(m.Guest.HostName, r.DnsName)
	})
	return &methods.FindAllByDnsNameBody{Res: &types.FindAllByDnsNameResponse{Returnval: found}}
}

func (c *corrections) FindByUuid(r *types.FindByUuid) soap.HasFault {
	response := &types.FindByUuidResponse{}
	if all := c.FindAllByUuid((*types.FindAllByUuid)(r)).(*methods.FindAllByUuidBody); len(all.Res.Returnval) > 0 {
		response.Returnval = &all.Res.Returnval[0]
	}
	return &methods.FindByUuidBody{Res: response}
}

func (c *corrections) search(datacenter *ref, among []*machine, matches func(*machine) bool) []ref {
	var found []ref
	for _, m := range among {
		if (datacenter == nil || datacenter.Value == m.datacenter.Value) && matches(m) {
			found = append(found, m.Self)
		}
	}
	return found
}

func (c *corrections) HasUserPrivilegeOnEntities(r *types.HasUserPrivilegeOnEntities) soap.HasFault {
	if len(r.Entities) == 0 {
		return &methods.HasUserPrivilegeOnEntitiesBody{Fault_: simulator.Fault("no entities were given", &types.InvalidRequest{})}
	}
	i := slices.IndexFunc(c.server.accounts, func(a Account) bool { return a.User == r.UserName })
	response := &types.HasUserPrivilegeOnEntitiesResponse{}
	for _, entity := range r.Entities {
		object, exists := c.server.inventory.paths[key(entity)]
		if !exists {
			return &methods.HasUserPrivilegeOnEntitiesBody{Fault_: simulator.Fault("", &types.ManagedObjectNotFound{Obj: entity})}
		}
		answer := types.EntityPrivilege{Entity: entity}
		for _, id := range r.PrivId {
			granted := i >= 0 && !c.server.accounts[i].denies(object, id)
			answer.PrivAvailability = append(answer.PrivAvailability, types.PrivilegeAvailability{PrivId: id, IsGranted: granted})
		}
		response.Returnval = append(response.Returnval, answer)
	}
	return &methods.HasUserPrivilegeOnEntitiesBody{Res: response}
}

func (a Account) denies(object, privilege string) bool {
	return slices.Contains(a.Denied[object], privilege) || object != "/" && a.denies(path.Dir(object), privilege)
}
