package vcenter

import (
	"context"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"
)

// This file holds every SOAP call that changes vCenter, and deploy.go the two REST calls.

var (
	fencerCalls = oneOf("PowerOffVM_Task")
	writerCalls = oneOf(
		"CloneVM_Task", "ReconfigVM_Task", "UpgradeVM_Task", "PowerOnVM_Task", "PowerOffVM_Task", "Destroy_Task",
		"ReconfigureComputeResource_Task",
		`POST /rest/com/vmware/vcenter/ovf/library-item/\S+ deploy`,
		`POST /rest/vcenter/vm-template/library-items/\S+ deploy`,
	)
)

func (s *sender) cloneVM(ctx context.Context, what string, request types.CloneVM_Task) error {
	return s.runTask(ctx, what, request.This, func(ctx context.Context) (ref, error) {
		reply, err := methods.CloneVM_Task(ctx, s.soapWrites, &request)
		if err != nil {
			return ref{}, err
		}
		return reply.Returnval, nil
	})
}

// reconfigureVM fails with ConcurrentAccess if the VM has changed since it was read.
func (s *sender) reconfigureVM(ctx context.Context, what string, vm *vmState, spec types.VirtualMachineConfigSpec) error {
	spec.ChangeVersion = vm.changeVersion
	return s.runTask(ctx, what, vm.ref, func(ctx context.Context) (ref, error) {
		reply, err := methods.ReconfigVM_Task(ctx, s.soapWrites, &types.ReconfigVM_Task{This: vm.ref, Spec: spec})
		if err != nil {
			return ref{}, err
		}
		return reply.Returnval, nil
	})
}

func (s *sender) upgradeVM(ctx context.Context, vm *vmState, version string) error {
	return s.runTask(ctx, "upgrade the hardware of "+vm.Path+" to "+version, vm.ref, func(ctx context.Context) (ref, error) {
		reply, err := methods.UpgradeVM_Task(ctx, s.soapWrites, &types.UpgradeVM_Task{This: vm.ref, Version: version})
		if err != nil {
			return ref{}, err
		}
		return reply.Returnval, nil
	})
}

func (s *sender) powerOnVM(ctx context.Context, vm *vmState) error {
	return s.runTask(ctx, "power on "+vm.Path, vm.ref, func(ctx context.Context) (ref, error) {
		reply, err := methods.PowerOnVM_Task(ctx, s.soapWrites, &types.PowerOnVM_Task{This: vm.ref})
		if err != nil {
			return ref{}, err
		}
		return reply.Returnval, nil
	})
}

func (s *sender) powerOffVM(ctx context.Context, vm *vmState) error {
	return s.runTask(ctx, "power off "+vm.Path, vm.ref, func(ctx context.Context) (ref, error) {
		reply, err := methods.PowerOffVM_Task(ctx, s.soapWrites, &types.PowerOffVM_Task{This: vm.ref})
		if err != nil {
			return ref{}, err
		}
		return reply.Returnval, nil
	})
}

func (s *sender) destroyVM(ctx context.Context, vm *vmState) error {
	return s.runTask(ctx, "destroy "+vm.Path, vm.ref, func(ctx context.Context) (ref, error) {
		reply, err := methods.Destroy_Task(ctx, s.soapWrites, &types.Destroy_Task{This: vm.ref})
		if err != nil {
			return ref{}, err
		}
		return reply.Returnval, nil
	})
}

func (s *sender) changeRules(ctx context.Context, what string, cluster ref, rules []types.ClusterRuleSpec) error {
	// Without Modify, vCenter would reset every setting of the cluster that the spec leaves out.
	request := types.ReconfigureComputeResource_Task{This: cluster, Spec: &types.ClusterConfigSpecEx{RulesSpec: rules}, Modify: true}
	return s.runTask(ctx, what, cluster, func(ctx context.Context) (ref, error) {
		reply, err := methods.ReconfigureComputeResource_Task(ctx, s.soapWrites, &request)
		if err != nil {
			return ref{}, err
		}
		return reply.Returnval, nil
	})
}
