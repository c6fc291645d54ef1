package phases

import (
	"context"
	"errors"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/machines"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// What Remove does beyond the removal when it is to destroy the VM.

// findOwnVM refuses any VM but this cluster's. It also finds access to the cluster, as up does.
func (r *RemoveRun) findOwnVM(ctx context.Context) error {
	cluster, err := r.rc.Config()
	switch {
	case err != nil || r.vm != nil:
		return err
	case r.VMDeleted:
		return diag.Inputf("--vm-deleted says that there is no VM to destroy; leave out --destroy")
	case !r.rc.ReadsVCenter():
		return errSavedTopology
	case !cluster.HasMachines():
		return bootstrap.Findings{machines.NoMachines(r.Node)}.Err()
	}
	topology, site, err := r.rc.Survey(ctx)
	if err != nil {
		return err
	}
	vm := machines.VMOf(cluster, topology, r.Node)
	switch {
	case vm == nil:
		return bootstrap.Findings{machines.NoVM(r.Node)}.Err()
	case !cluster.Made(vm):
		return bootstrap.Findings{machines.NotOurs(cluster, vm, "destroyed", "leave out --destroy, and destroy it yourself afterwards")}.Err()
	}
	r.vm = vm
	if err := r.rc.Note(machines.CheckPrivileges(site, vcenter.ToDestroy)...); err != nil || r.Objects != "" {
		return err
	}
	r.rc.UseTopology(topology)
	_, err = r.rc.AdminCluster(ctx)
	return err
}

// inspectDestruction finds now what would keep the VM from being destroyed once its node is gone.
func (r *RemoveRun) inspectDestruction(ctx context.Context) error {
	verdict := r.removal.Verdict
	foreign := r.vm.Disks
	var findings bootstrap.Findings
	if r.Objects == "" {
		cluster := r.rc.LoadedConfig()
		findings = machines.CheckEndpoint(cluster, r.vm, endpointAddresses(ctx, cluster))
		writer, err := r.rc.Writer(ctx)
		if err != nil {
			return err
		}
		if foreign, err = writer.ForeignDisks(ctx, r.vm.InstanceUUID); err != nil {
			return err
		}
	}
	findings = append(findings, machines.CheckDestroy(r.vm, foreign, verdict.Cluster)...)
	if err := findings.Err(); err != nil {
		verdict.Actions = nil
		return err
	}
	verdict.Add("destroy-vm", r.vm.Path)
	return nil
}

func destroyVM(ctx context.Context, r *RemoveRun) error {
	if r.DryRun {
		r.rc.Gate.Expect("power off and destroy the VM " + r.vm.Path)
		return nil
	}
	if !r.safe {
		return diag.WithFix(errors.New("the VM is destroyed only after the phase verify"), "run `kubeadm-vsphere remove` with all its phases")
	}
	r.removal.Unlock() // now, since the way to the API server may lead through this VM
	writer, err := r.rc.Writer(ctx)
	if err != nil {
		return err
	}
	if err := writer.PowerOff(ctx, r.vm.InstanceUUID); err != nil {
		return err
	}
	if err := writer.Destroy(ctx, r.vm.InstanceUUID); err != nil {
		return err
	}
	r.destroyed = true
	return nil
}
