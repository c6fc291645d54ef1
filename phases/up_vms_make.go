package phases

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/machines"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/guestinfo"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// How Up makes and starts VMs, and then compares again with what is really there.

func (r *UpRun) hasStoppedControlPlanes() bool { return r.vms.alone && !r.VMsOnly }

// hasVMs waits while expired certificates hide the cluster, against which the work on the VMs is checked.
func (r *UpRun) hasVMs() bool { return r.lockedOut == nil && len(r.vms.changes()) > 0 }

// wakeControlPlanes comes first, since nothing else can be compared without them.
func wakeControlPlanes(ctx context.Context, r *UpRun) error {
	making, err := r.newMaking(ctx)
	if err != nil {
		return err
	}
	if err := making.powerOn(ctx, r.vms.StoppedControlPlanes()); err != nil {
		return err
	}
	if err := r.loadVMs(ctx, r.plan.Cluster); err != nil {
		return err
	}
	if r.vms.alone {
		return diag.WithFix(errors.New("a control plane is powered off again"), "look at its events in vCenter, and run this again")
	}
	return making.compareRunning(ctx, wait.DefaultLimit)
}

func makeVMs(ctx context.Context, r *UpRun) error {
	making, err := r.newMaking(ctx)
	if err != nil {
		return err
	}
	// An earlier run's clones end first, since they may have addresses that this plan has given to others.
	isBegun := func(vm machines.NewVM) bool { return vm.Begun }
	if err := making.eachNew(ctx, lists.Filter(r.vms.New, isBegun), making.clone); err != nil {
		return err
	}
	if err := making.eachNew(ctx, slices.DeleteFunc(slices.Clone(r.vms.New), isBegun), making.clone); err != nil {
		return err
	}
	making.keepApart(ctx) // before the first start, at which DRS may move a VM
	if err := making.eachNew(ctx, r.vms.New, making.start); err != nil {
		return err
	}
	if err := making.powerOn(ctx, r.vms.Stopped); err != nil {
		return err
	}
	if r.VMsOnly {
		r.outcome.Add(making.findings...)
		return r.rc.Note(r.outcome.Take()...)
	}
	if err := r.loadMadeVMs(ctx); err != nil {
		return err
	}
	return making.compareRunning(ctx, 0)
}

// loadMadeVMs has the plan made for the VMs that run, and leaves of the work only what is to be destroyed.
func (r *UpRun) loadMadeVMs(ctx context.Context) (err error) {
	facts := r.vms.facts
	facts.Replace = nil
	if facts.Topology, facts.Site, err = r.rc.Survey(ctx); err != nil {
		return err
	}
	work := machines.Decide(facts)
	r.rc.UseTopology(work.Present())
	unmade := lists.Map(work.New, func(vm machines.NewVM) string { return vm.Name })
	work.New, work.Stopped, work.Rules = nil, nil, nil
	r.vms = vmWork{Work: *work, facts: facts, unmade: unmade}
	return nil
}

// making is one round of changes to VMs.
type making struct {
	*UpRun
	writer *vcenter.Writer

	mu sync.Mutex
	// started and failed hold names of VMs, and findings says what became of them.
	started, failed []string
	findings        bootstrap.Findings
}

func (r *UpRun) newMaking(ctx context.Context) (*making, error) {
	writer, err := r.rc.Writer(ctx)
	return &making{UpRun: r, writer: writer, findings: r.vms.powerOnFindings}, err
}

// step keeps a worker's failure for the end of the run. A control plane's ends it.
func (m *making) step(ctx context.Context, name string, do func() error) error {
	m.mu.Lock()
	failed := slices.Contains(m.failed, name)
	m.mu.Unlock()
	if failed {
		return nil
	}
	err := do()
	switch {
	case err == nil, errors.Is(err, errOtherAddresses):
		return err
	case ctx.Err() != nil:
		return diag.WithFix(fmt.Errorf("%s: its VM was not seen running: %w", name, context.Cause(ctx)),
			"a task that had begun in vCenter goes on to its end; run `kubeadm-vsphere up` again, which finds the VM and resumes")
	}
	m.board.Done(name, "its VM has failed")
	failure := converge.Failure(name, "the work on its VM", err)
	if m.plan.Cluster.PoolOf(name).Role == bootstrap.RoleControlPlane {
		return stopsTheRun(failure)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failed, m.findings = append(m.failed, name), append(m.findings, failure...)
	return nil
}

func (m *making) eachNew(ctx context.Context, vms []machines.NewVM, do func(context.Context, machines.NewVM) error) error {
	return sideBySide(ctx, vms, m.parallel(), func(ctx context.Context, vm machines.NewVM) error {
		return m.step(ctx, vm.Name, func() error { return do(ctx, vm) })
	})
}

var errOtherAddresses = diag.WithFix(errors.New("an earlier run has cloned it with other addresses than this plan shows"),
	"run `kubeadm-vsphere up` again, which plans around them")

func (m *making) clone(ctx context.Context, vm machines.NewVM) error {
	if vm.Cloned == nil {
		m.board.Set(vm.Name, "cloning "+vm.Mark.Template)
		if err := m.writer.Clone(ctx, vm.Order); err != nil {
			return err
		}
	}
	m.board.Set(vm.Name, "setting its host name, network and key")
	err := m.writer.Configure(ctx, vm.Mark.InstanceUUID, func(mark bootstrap.Mark, macs []string) (map[string]string, error) {
		if !slices.EqualFunc(mark.NICs, vm.Mark.NICs, func(a, b bootstrap.MarkedNIC) bool { return a.Address == b.Address }) {
			return nil, fmt.Errorf("%s: %w", vm.Name, errOtherAddresses)
		}
		return guestinfo.Keys(vm.Name, mark, macs, m.vms.logins[vm.Name])
	})
	if err == nil {
		m.board.Done(vm.Name, "is cloned")
	}
	return err
}

// start takes the host key last, since that is what makes the VM count as finished.
func (m *making) start(ctx context.Context, vm machines.NewVM) error {
	if err := m.boot(ctx, vm.Name, vm.Mark.InstanceUUID); err != nil {
		return err
	}
	m.board.Set(vm.Name, "waiting for its SSH host key")
	if err := m.writer.TakeHostKey(ctx, vm.Mark.InstanceUUID); err != nil {
		return err
	}
	m.noteStarted(vm.Name)
	return nil
}

func (m *making) boot(ctx context.Context, name, instanceUUID string) error {
	m.board.Set(name, "powering on, and waiting for its addresses")
	if err := m.writer.PowerOn(ctx, instanceUUID); err != nil {
		return err
	}
	return m.writer.AwaitGuest(ctx, instanceUUID)
}

func (m *making) noteStarted(name string) {
	m.board.Done(name, "its VM runs")
	m.mu.Lock()
	defer m.mu.Unlock()
	m.started = append(m.started, name)
}

// powerOn judges each VM again, since a watcher may have taken its node out of service while the question stood.
func (m *making) powerOn(ctx context.Context, vms []*bootstrap.VM) error {
	var judging sync.Mutex // the run context finds the cluster for one caller at a time
	return sideBySide(ctx, vms, m.parallel(), func(ctx context.Context, vm *bootstrap.VM) error {
		return m.step(ctx, vm.Name, func() error {
			foreign, err := m.writer.ForeignDisks(ctx, vm.InstanceUUID)
			if err != nil {
				return err
			}
			judging.Lock()
			findings := m.checkPowerOn(ctx, vm, lists.Filter(foreign, func(disk bootstrap.Disk) bool { return disk.ID != "" }))
			judging.Unlock()
			if err := findings.Err(); err != nil {
				return err
			}
			if err := m.boot(ctx, vm.Name, vm.InstanceUUID); err != nil {
				return err
			}
			m.noteStarted(vm.Name)
			return nil
		})
	})
}

// keepApart only warns of a failure: the control planes were made on different hosts, and the next run tries again.
func (m *making) keepApart(ctx context.Context) {
	for _, rule := range m.vms.Rules {
		if err := m.writer.KeepApart(ctx, rule.Cluster, rule.InstanceUUIDs); err != nil {
			m.findings = append(m.findings, checks.AntiAffinityOff.As(bootstrap.SeverityWarning).Finding(rule.Cluster.Path,
				"its DRS rule for the control planes was not brought up to date: "+err.Error(),
				cmp.Or(diag.Fix(err), "run `kubeadm-vsphere up` again")))
		}
	}
}
