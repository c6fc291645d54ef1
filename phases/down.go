package phases

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/machines"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// Down destroys the VMs that this tool has made for a cluster, and keeps every disk that was attached to them.
// It needs no API server and no SSH. Running it again resumes.
func Down() Workflow[*DownRun] {
	return Workflow[*DownRun]{
		{Name: "inspect", Summary: "Find the cluster's VMs, and the disks attached to them", Required: true, Run: inspectTeardown},
		{Name: "confirm", Summary: "Say what is lost, and ask", Required: true, Run: confirmTeardown},
		// All are off before the first detach, so that no CSI driver attaches a volume again.
		downStep("power-off", "Power off every VM", powerOffAll),
		downStep("destroy", "Detach the disks that are kept, and destroy the VMs", destroyAll),
	}.guarded()
}

func downStep(name, summary string, step func(context.Context, *DownRun) error) Phase[*DownRun] {
	return Phase[*DownRun]{Name: name, Summary: summary, Run: step, When: func(r *DownRun) bool { return r.Result.Changed }}
}

// DownRun is one run of [Down]. Close it afterwards.
type DownRun struct {
	Options
	// Confirm is the cluster's name, in place of a person who types it.
	Confirm string

	// The run fills in the rest.

	// Result is nil until all checks have passed.
	Result   *DownResult
	Findings bootstrap.Findings

	frame
	cluster  *bootstrap.Cluster
	teardown *machines.Teardown
	writer   *vcenter.Writer
	// keeping guards Result.Kept.
	keeping sync.Mutex
}

// DownResult says what [Down] destroys, and what it keeps.
type DownResult struct {
	Changes []Change `json:"changes"`
	// Kept lists the disks that were attached to the VMs. They are detached, and their files stay.
	Kept []KeptDisk `json:"kept"`
	// Changed says that the changes have begun, and Finished that all are made.
	Changed  bool `json:"changed"`
	Finished bool `json:"finished"`
}

// KeptDisk is a disk that a VM was not made with.
type KeptDisk struct {
	VM   string `json:"vm"`
	File string `json:"file"`
	// ID is that of a first-class disk, and so the volume handle of its PersistentVolume.
	ID string `json:"id,omitempty"`
}

// Pending reports whether a dry run has met anything that a real run would change.
func (r *DownRun) Pending() bool { return r.Result != nil && len(r.Result.Changes) > 0 }

func inspectTeardown(ctx context.Context, r *DownRun) (err error) {
	rc := r.start(r.Options, &r.Findings)
	r.Result = nil
	if !rc.ReadsVCenter() {
		return errSavedTopology
	}
	if r.cluster, err = rc.Config(); err != nil {
		return err
	}
	if err := checkConfirmed(rc, r.Confirm, r.cluster); err != nil {
		return err
	}
	if !r.cluster.HasMachines() {
		return bootstrap.Findings{machines.NoMachines(r.cluster.Name)}.Err()
	}
	topology, site, err := rc.Survey(ctx)
	if err != nil {
		return err
	}
	r.teardown = machines.DecideTeardown(r.cluster, topology, site)
	if err := rc.Note(r.teardown.Findings...); err != nil {
		return err
	}
	if len(r.teardown.VMs)+len(r.teardown.Rules) > 0 {
		if r.writer, err = rc.Writer(ctx); err != nil {
			return err
		}
	}
	return r.listTeardown(ctx)
}

func (r *DownRun) listTeardown(ctx context.Context) error {
	result := &DownResult{Changes: []Change{}, Kept: []KeptDisk{}}
	for _, computeCluster := range r.teardown.Rules {
		result.Changes = append(result.Changes,
			vmChange(converge.Update, vcenter.RuleName(r.cluster), machines.Rule{Cluster: computeCluster}.Describe()))
	}
	for _, vm := range r.teardown.VMs {
		disks, err := r.writer.ForeignDisks(ctx, vm.InstanceUUID)
		if err != nil {
			return err
		}
		diff := lists.Map(disks, func(disk bootstrap.Disk) string { return "detach and keep " + disk.File + "\n" })
		result.Changes = append(result.Changes, vmChange(converge.Destroy, vm.Name, machines.DescribeAddresses(&vm)+strings.Join(diff, "")))
		result.Kept = append(result.Kept, keptDisks(vm, disks)...)
	}
	r.Result = result
	return nil
}

func keptDisks(vm bootstrap.VM, disks []bootstrap.Disk) []KeptDisk {
	return lists.Map(disks, func(disk bootstrap.Disk) KeptDisk { return KeptDisk{VM: vm.Name, File: disk.File, ID: disk.ID} })
}

func confirmTeardown(_ context.Context, r *DownRun) error {
	if !r.Pending() {
		r.Result.Finished = !r.DryRun
		return nil
	}
	r.rc.Preview(converge.Describe(r.Result.Changes))
	question := fmt.Sprintf("This destroys %s for good, with etcd's data, local volumes, and any backup that is only on them.",
		term.Count(len(r.teardown.VMs), "VM"))
	if err := confirmByName(r.rc, r.Confirm, r.cluster, question); err != nil {
		return err
	}
	r.Result.Changed = !r.DryRun
	return nil
}

func powerOffAll(ctx context.Context, r *DownRun) error {
	return r.eachVM(ctx, "is powered off", func(ctx context.Context, vm bootstrap.VM) error {
		return r.writer.PowerOff(ctx, vm.InstanceUUID)
	})
}

func destroyAll(ctx context.Context, r *DownRun) error {
	for _, computeCluster := range r.teardown.Rules {
		// The VMs are off by now, so a rule that stays must not keep them.
		if err := r.writer.KeepApart(ctx, computeCluster, nil); err != nil {
			left := checks.AntiAffinityOff.As(bootstrap.SeverityWarning).Finding(computeCluster.Path,
				"its DRS rule for the control planes was not removed: "+err.Error(), "if it is this cluster's, delete it in vCenter")
			if err := r.rc.Note(left); err != nil {
				return err
			}
		}
	}
	err := r.eachVM(ctx, "is destroyed", func(ctx context.Context, vm bootstrap.VM) error {
		detached, err := r.writer.DetachForeignDisks(ctx, vm.InstanceUUID)
		r.keeping.Lock()
		r.Result.Kept = lists.Union(r.Result.Kept, keptDisks(vm, detached)...)
		r.keeping.Unlock()
		if err != nil {
			return err
		}
		return r.writer.Destroy(ctx, vm.InstanceUUID)
	})
	r.Result.Finished = err == nil
	return err
}

func (r *DownRun) eachVM(ctx context.Context, done string, do func(context.Context, bootstrap.VM) error) error {
	board := r.rc.Progress.Board()
	defer board.Close()
	return sideBySide(ctx, r.teardown.VMs, defaultParallel, func(ctx context.Context, vm bootstrap.VM) error {
		if err := do(ctx, vm); err != nil {
			if diag.Fix(err) == "" {
				err = diag.WithFix(err, "mend the cause, and run `kubeadm-vsphere down` again")
			}
			return fmt.Errorf("%s: %w", vm.Name, err)
		}
		board.Done(vm.Name, done)
		return nil
	})
}
