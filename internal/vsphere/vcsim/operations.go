package vcsim

import (
	"slices"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
)

// fault is vCenter's reason to refuse a call, or nil.
type fault = types.BaseMethodFault

// operations answers the calls that change VMs and clusters. The simulator finds its methods by name.
// Every task but a clone has ended when its call returns.
type operations struct{ server *Server }

// operationIDs maps each of those methods to the end of its task's description id.
var operationIDs = map[string]string{
	"CloneVM_Task": "clone", "ReconfigVM_Task": "reconfigure", "UpgradeVM_Task": "upgradeVirtualHardware", "Destroy_Task": "destroy",
	"PowerOnVM_Task": "powerOn", "PowerOffVM_Task": "powerOff", "ReconfigureComputeResource_Task": "reconfigureEx",
}

func (*operations) Reference() ref { return ref{Type: "Operations", Value: "operations"} }

// Lock and Unlock do nothing, since each call takes the server's lock.
func (*operations) Lock()   {}
func (*operations) Unlock() {}

func (o *operations) CloneVMTask(ctx *simulator.Context, r *types.CloneVM_Task) soap.HasFault {
	var clone *machine
	refusal := o.server.as(ctx.Session.UserName, func(c call) (refusal fault) {
		clone, refusal = c.clone(r)
		return refusal
	})
	if refusal != nil {
		task, refused := o.ended(ctx, "CloneVM_Task", r.This, refusal)
		return &methods.CloneVM_TaskBody{Res: orNil(refused, types.CloneVM_TaskResponse{Returnval: task}), Fault_: refused}
	}
	task := o.server.startTask(ctx.Session.UserName, "CloneVM_Task", r.This)
	go func() { o.server.endTask(task, clone.Self, o.server.finishClone(clone, r.Spec.PowerOn)) }()
	return &methods.CloneVM_TaskBody{Res: &types.CloneVM_TaskResponse{Returnval: task.Self}}
}

func (o *operations) ReconfigVMTask(ctx *simulator.Context, r *types.ReconfigVM_Task) soap.HasFault {
	outcome := o.server.as(ctx.Session.UserName, func(c call) fault { return c.reconfigure(r) })
	task, refused := o.ended(ctx, "ReconfigVM_Task", r.This, outcome)
	return &methods.ReconfigVM_TaskBody{Res: orNil(refused, types.ReconfigVM_TaskResponse{Returnval: task}), Fault_: refused}
}

func (o *operations) UpgradeVMTask(ctx *simulator.Context, r *types.UpgradeVM_Task) soap.HasFault {
	outcome := o.server.as(ctx.Session.UserName, func(c call) fault { return c.upgrade(r) })
	task, refused := o.ended(ctx, "UpgradeVM_Task", r.This, outcome)
	return &methods.UpgradeVM_TaskBody{Res: orNil(refused, types.UpgradeVM_TaskResponse{Returnval: task}), Fault_: refused}
}

func (o *operations) PowerOnVMTask(ctx *simulator.Context, r *types.PowerOnVM_Task) soap.HasFault {
	task, refused := o.ended(ctx, "PowerOnVM_Task", r.This, o.server.powerOn(ctx.Session.UserName, r.This))
	return &methods.PowerOnVM_TaskBody{Res: orNil(refused, types.PowerOnVM_TaskResponse{Returnval: task}), Fault_: refused}
}

func (o *operations) PowerOffVMTask(ctx *simulator.Context, r *types.PowerOffVM_Task) soap.HasFault {
	task, refused := o.ended(ctx, "PowerOffVM_Task", r.This, o.server.powerOff(ctx.Session.UserName, r.This))
	return &methods.PowerOffVM_TaskBody{Res: orNil(refused, types.PowerOffVM_TaskResponse{Returnval: task}), Fault_: refused}
}

func (o *operations) DestroyTask(ctx *simulator.Context, r *types.Destroy_Task) soap.HasFault {
	task, refused := o.ended(ctx, "Destroy_Task", r.This, o.server.destroy(ctx.Session.UserName, r.This))
	return &methods.Destroy_TaskBody{Res: orNil(refused, types.Destroy_TaskResponse{Returnval: task}), Fault_: refused}
}

func (o *operations) ReconfigureComputeResourceTask(ctx *simulator.Context, r *types.ReconfigureComputeResource_Task) soap.HasFault {
	outcome := o.server.as(ctx.Session.UserName, func(c call) fault { return c.reconfigureCluster(r) })
	task, refused := o.ended(ctx, "ReconfigureComputeResource_Task", r.This, outcome)
	response := types.ReconfigureComputeResource_TaskResponse{Returnval: task}
	return &methods.ReconfigureComputeResource_TaskBody{Res: orNil(refused, response), Fault_: refused}
}

// ended returns a task with that outcome. For a missing object or privilege vCenter makes no task, and refuses the call itself.
func (o *operations) ended(ctx *simulator.Context, method string, entity ref, outcome fault) (task ref, refused *soap.Fault) {
	switch outcome.(type) {
	case *types.NoPermission, *types.ManagedObjectNotFound:
		return ref{}, simulator.Fault(messageOf(outcome), outcome)
	}
	started := o.server.startTask(ctx.Session.UserName, method, entity)
	o.server.endTask(started, nil, outcome)
	return started.Self, nil
}

func orNil[Response any](refused *soap.Fault, response Response) *Response {
	if refused != nil {
		return nil
	}
	return &response
}

// call is an account at work on the inventory, with the server's lock held.
type call struct {
	*inventory
	account Account
}

func (s *Server) as(user string, work func(call) fault) fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := call{inventory: s.inventory}
	if i := slices.IndexFunc(s.accounts, func(a Account) bool { return a.User == user }); i >= 0 {
		c.account = s.accounts[i]
	}
	return work(c)
}

// needs refuses an account that lacks one of the privileges on the object at a path.
func (c call) needs(object string, privileges ...string) fault {
	for _, privilege := range privileges {
		if c.account.denies(object, privilege) {
			return &types.NoPermission{Object: new(c.objects[object].Reference()), PrivilegeId: privilege}
		}
	}
	return nil
}

// reach returns a VM that can be worked on with those privileges.
func (c call) reach(vm ref, privileges ...string) (*machine, fault) {
	m := c.machine(vm)
	if m == nil {
		return nil, &types.ManagedObjectNotFound{Obj: vm}
	}
	if refusal := c.needs(c.paths[m.Self], privileges...); refusal != nil {
		return nil, refusal
	}
	switch {
	case m.spec.HalfMade:
		return nil, &types.InvalidState{}
	case m.host.Runtime.ConnectionState != types.HostSystemConnectionStateConnected:
		return nil, &types.HostNotConnected{}
	}
	return m, nil
}

func find[T mo.Entity](inv *inventory, reference ref) (T, fault) {
	object, ok := inv.objects[inv.paths[key(reference)]].(T)
	if !ok {
		return object, &types.ManagedObjectNotFound{Obj: reference}
	}
	return object, nil
}

// systemError is the fault for an error of the simulator or of a guest's stand-in.
func systemError(err error) fault {
	if err == nil {
		return nil
	}
	return &types.SystemError{Reason: err.Error()}
}
