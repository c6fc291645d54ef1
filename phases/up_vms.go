package phases

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/machines"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/guestinfo"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// How Plan and Up compare the VMs of machines. Until those are made, all else is compared with a forecast of them.

// vmWork is the part of the plan that is vCenter's. Without machines it is empty.
type vmWork struct {
	machines.Work
	facts machines.Facts
	// forecast is nil once the VMs are made. unmade then names those for which that has failed.
	forecast *machines.Forecast
	unmade   []string
	// alone says that nothing else is compared, as when a control plane has to be powered on first.
	alone bool
	// cluster is the API server, if it answers while only the VMs are compared. sought says that this was tried.
	cluster *kube.Client
	sought  bool
	// powerOnFindings outlast the next comparison, which no longer looks at the VMs that are off.
	powerOnFindings bootstrap.Findings
	// logins holds, by the name of each new VM, whom it lets in.
	logins map[string]guestinfo.Login
}

// lookupLimit is how long a name server may take to say where the endpoint is.
const lookupLimit = 5 * time.Second

// loadVMs decides what is to become of the VMs, and has the plan made for them as they will be.
func (r *UpRun) loadVMs(ctx context.Context, cluster *bootstrap.Cluster) error {
	r.vms = vmWork{}
	switch {
	case !cluster.HasMachines() && r.replacing != "":
		return bootstrap.Findings{machines.NoMachines(r.replacing)}.Err()
	case !cluster.HasMachines():
		return nil
	case !r.rc.ReadsVCenter():
		return r.rc.Note(checks.NotChecked.As(bootstrap.SeverityWarning).Finding("machines",
			"a saved topology does not show which VMs there are now, so none is made, started or destroyed", "leave out --topology"))
	}
	topology, site, err := r.rc.Survey(ctx)
	if err != nil {
		return err
	}
	r.vms.facts = machines.Facts{Cluster: cluster, Topology: topology, Site: site, Prune: r.listsRemovals && !r.VMsOnly}
	if r.Objects == "" {
		r.vms.facts.Reserved = endpointAddresses(ctx, cluster)
	}
	if err := r.findReplaced(); err != nil {
		return err
	}
	return r.decideVMs()
}

// endpointAddresses is empty for a name that does not resolve yet.
func endpointAddresses(ctx context.Context, cluster *bootstrap.Cluster) []netip.Addr {
	ctx, cancel := context.WithTimeout(ctx, lookupLimit)
	defer cancel()
	found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", cluster.ControlPlane.Host())
	return lists.Map(found, netip.Addr.Unmap)
}

func (r *UpRun) decideVMs() error {
	v := &r.vms
	v.Work = *machines.Decide(v.facts)
	v.forecast = v.Forecast()
	v.alone = r.VMsOnly || r.Objects == "" && len(v.StoppedControlPlanes()) > 0
	r.rc.UseTopology(v.forecast.Topology)
	if err := r.rc.Note(v.Findings...); err != nil {
		return err
	}
	return v.Unorderable.Err()
}

// checkPlan decides again if the cluster knows that a node which is off has the address of a new VM.
func (r *UpRun) checkPlan(ctx context.Context) (*bootstrap.Plan, bootstrap.Findings, error) {
	v := &r.vms
	plan, findings, err := r.rc.CheckPlan(ctx)
	if err != nil || v.forecast == nil {
		return plan, findings, err
	}
	if known := machines.LastKnownAddresses(plan.Topology); v.Takes(known) {
		v.facts.Reserved = append(v.facts.Reserved, known...)
		if err := r.decideVMs(); err != nil {
			return nil, nil, err
		}
		if plan, findings, err = r.rc.CheckPlan(ctx); err != nil {
			return nil, nil, err
		}
	}
	mended := func(f bootstrap.Finding) bool {
		return f.Check == checks.VMPoweredOff.ID && v.powersOn(f.Subject)
	}
	return plan, slices.DeleteFunc(v.forecast.Weigh(findings), mended), nil
}

func (v *vmWork) powersOn(name string) bool {
	return slices.ContainsFunc(v.Stopped, func(vm *bootstrap.VM) bool { return vm.Name == name })
}

// newVMAnswer is what a VM that is yet to be made will say.
func newVMAnswer() converge.Answer {
	steps := []string{converge.InstallProgram, "install and set up what the template lacks"}
	return converge.Answer{Reached: true, Report: &converge.Report{Stage: converge.Bare, HostSteps: steps}}
}

// compareVMsAlone takes the place of the whole comparison.
func (r *UpRun) compareVMsAlone(ctx context.Context) error {
	r.work, r.addons = &converge.Work{}, addonWork{}
	if !r.VMsOnly {
		const partial = "a control plane is powered off, so only the VMs were compared"
		r.outcome.Add(checks.NotChecked.Finding("cluster", partial, "`kubeadm-vsphere up` powers it on, and then shows and asks for the rest"))
		if r.acting {
			r.rc.Progress.Printf("%s; any other change is shown once it runs", partial)
		}
	}
	if err := r.compareVMs(ctx); err != nil {
		return r.stop(err)
	}
	return nil
}

// compareVMs holds the work on the VMs against the cluster, and finds all else that could stop it half way.
func (r *UpRun) compareVMs(ctx context.Context) error {
	v := &r.vms
	if v.forecast == nil {
		return nil
	}
	if !v.alone {
		if err := r.rc.Note(v.CheckCluster(r.objects)...); err != nil {
			return err
		}
	}
	if err := r.checkPowerOns(ctx); err != nil || r.Objects != "" {
		return err
	}
	// A VM whose node has been refused, as for the name of a Node that is still there, would be of no use.
	for _, vm := range v.New {
		refused := func(f bootstrap.Finding) bool { return f.Subject == vm.Name && f.Severity == bootstrap.SeverityError }
		if err := r.rc.Note(lists.Filter(r.work.Skipped, refused)...); err != nil {
			return err
		}
	}
	return r.findLogins(ctx)
}

// findLogins only warns a run that makes nothing, such as a pipeline's that has no key.
func (r *UpRun) findLogins(ctx context.Context) error {
	r.vms.logins = map[string]guestinfo.Login{}
	for _, vm := range r.vms.New {
		login, err := remote.LoginFor(ctx, r.plan.Cluster, vm.Name, r.nodeAddress(vm))
		if err != nil && !r.acting && ctx.Err() == nil {
			return r.rc.Note(checks.HostUnreachable.As(bootstrap.SeverityWarning).Finding(vm.Name,
				"could not be made from here: "+err.Error(), diag.Fix(err)))
		} else if err != nil {
			return err
		}
		r.vms.logins[vm.Name] = login
	}
	return nil
}

// nodeAddress is the one that SSH will go to. It is not valid if it is to be leased.
func (r *UpRun) nodeAddress(vm machines.NewVM) netip.Addr {
	i := slices.IndexFunc(r.plan.Nodes, func(node bootstrap.Node) bool { return node.VM.Name == vm.Name })
	for _, nic := range vm.Mark.NICs {
		if i >= 0 && nic.Address.Addr() == r.plan.Nodes[i].IPs[0] {
			return nic.Address.Addr()
		}
	}
	return netip.Addr{}
}

// checkPowerOns takes the refused ones out of the work. A worker's waits until the control planes are up.
func (r *UpRun) checkPowerOns(ctx context.Context) error {
	v := &r.vms
	controlPlanes := v.StoppedControlPlanes()
	for _, vm := range slices.Clone(v.Stopped) {
		isControlPlane := slices.Contains(controlPlanes, vm)
		if v.alone && !isControlPlane && !r.VMsOnly {
			continue
		}
		findings := r.checkPowerOn(ctx, vm, vm.Disks)
		if findings.Err() != nil {
			v.Stopped = slices.DeleteFunc(v.Stopped, func(other *bootstrap.VM) bool { return other == vm })
		}
		if isControlPlane && findings.Err() != nil {
			return findings.Err()
		}
		v.powerOnFindings = append(v.powerOnFindings, findings...)
		r.outcome.Add(findings...)
	}
	return nil
}

// checkPowerOn goes by the cluster as it is now.
func (r *UpRun) checkPowerOn(ctx context.Context, vm *bootstrap.VM, volumes []bootstrap.Disk) bootstrap.Findings {
	objects, client := r.objects, r.client
	if r.vms.alone {
		client, _ = r.clusterIfUp(ctx) // without one there is no client
	}
	if client != nil {
		objects, _ = client.Read(ctx, machines.PowerOnKinds()...) // a cluster that cannot be read is judged as such
		if objects != nil && objects.Unread(machines.PowerOnKinds()...) != nil {
			objects = nil
		}
	}
	if objects != nil && len(objects.Nodes) == 0 {
		objects = nil // a partial dump
	}
	return machines.CheckPowerOn(vm, volumes, objects)
}

// clusterIfUp tries once, since an API server without a quorum takes long to fail.
func (r *UpRun) clusterIfUp(ctx context.Context) (*kube.Client, error) {
	if v := &r.vms; !v.sought {
		v.sought = true
		v.cluster, _ = r.rc.AdminCluster(ctx) // the VMs must be started whatever is wrong with it
	}
	if r.vms.cluster == nil {
		return nil, run.ErrNoCluster
	}
	return r.vms.cluster, nil
}

func vmChange(action, name, diff string) Change {
	return Change{Area: converge.AreaVM, Action: action, Subject: name, Diff: diff}
}

// changes lists what comes before the work on the nodes.
func (v *vmWork) changes() (changes []Change) {
	if replaced := v.Replaced(); replaced != nil {
		changes = append(changes, vmChange(converge.Destroy, replaced.Name, machines.DescribeAddresses(replaced)))
	}
	for _, vm := range v.New {
		changes = append(changes, vmChange(converge.Create, vm.Name, vm.Describe()))
	}
	for _, rule := range v.Rules {
		changes = append(changes, vmChange(converge.Update, vcenter.RuleName(v.facts.Cluster), rule.Describe()))
	}
	for _, vm := range v.Stopped {
		changes = append(changes, vmChange(converge.PowerOn, vm.Name, machines.DescribeAddresses(vm)))
	}
	return changes
}

// masked keeps a forecast's guesses out of a list of changes.
func (v *vmWork) masked(changes []Change) []Change {
	return lists.Map(changes, func(change Change) Change {
		if v.forecast != nil && change.Area != converge.AreaVM {
			change.Diff = v.forecast.Mask(change.Diff)
		}
		return change
	})
}
