package phases

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/machines"
)

// removal is a Node that has left cluster.yaml, a VM of this cluster's that has, or both.
type removal struct {
	converge.Node
	// destroy is nil for a VM that is not this tool's to destroy.
	destroy *bootstrap.VM
}

func (r removal) isLive() bool { return r.Object != nil && kube.Ready(r.Object) }

// surplus holds the VMs that are to go with their Nodes.
func (r *UpRun) surplus() []*bootstrap.VM {
	if !r.listsRemovals || r.vms.alone || r.lockedOut != nil {
		return nil
	}
	return r.vms.Surplus
}

// removals leaves out a VM whose Node's removal has been refused.
func (r *UpRun) removals() []removal {
	vmOf := map[*corev1.Node]*bootstrap.VM{}
	var nodeless []removal
	for _, vm := range r.surplus() {
		if object := machines.NodeOn(r.objects, vm); object != nil {
			vmOf[object] = vm
			continue
		}
		worker := bootstrap.Node{Name: vm.Name, Pool: &bootstrap.Pool{Role: bootstrap.RoleWorker}}
		nodeless = append(nodeless, removal{converge.Node{Node: worker}, vm})
	}
	withNode := func(object *corev1.Node) removal { return removal{converge.Unplanned(object), vmOf[object]} }
	return append(lists.Map(r.work.Removals, withNode), nodeless...)
}

func (r *UpRun) destroyChanges() (changes []Change) {
	hint := ""
	if !r.Prune {
		hint = "only `up --prune` destroys it\n"
	}
	for _, leaving := range r.removals() {
		if vm := leaving.destroy; vm != nil {
			changes = append(changes, vmChange(converge.Destroy, vm.Name, machines.DescribeAddresses(vm)+hint))
		}
	}
	return changes
}

// unpruned has one warning for each node that stays. Where its VM would go too, that is the VM's.
func (r *UpRun) unpruned() bootstrap.Findings {
	hasSurplusVM := func(finding bootstrap.Finding) bool {
		return slices.ContainsFunc(r.vms.Surplus, func(vm *bootstrap.VM) bool {
			object := machines.NodeOn(r.objects, vm)
			return object != nil && object.Name == finding.Subject
		})
	}
	return slices.Concat(slices.DeleteFunc(r.work.Unpruned(), hasSurplusVM), r.vms.Unpruned())
}

func (r *UpRun) hasRemovals() bool { return r.Prune && len(r.removals()) > 0 }

// pruneDead comes before the joins, since kubeadm adds no member to an etcd that has a dead one.
func pruneDead(ctx context.Context, r *UpRun) error {
	return r.prune(ctx, slices.DeleteFunc(r.removals(), removal.isLive))
}

// pruneRest also drops the destroyed VMs from the cluster's records, or the next plan would list that.
func pruneRest(ctx context.Context, r *UpRun) error {
	if err := pruneLive(ctx, r); err != nil || len(r.surplus()) == 0 {
		return err
	}
	return updateAddons(ctx, r)
}

// pruneLive comes last, and only once every node of cluster.yaml is Ready to take the pods.
func pruneLive(ctx context.Context, r *UpRun) error {
	live := lists.Filter(r.removals(), removal.isLive)
	if len(live) == 0 {
		return nil
	}
	readiness, err := r.awaitReady(ctx)
	if err != nil {
		return err
	}
	if unready := append(converge.Others(r.plan, readiness.Ready), r.vms.unmade...); len(unready) > 0 {
		r.outcome.Add(converge.Kept(lists.Map(live, func(leaving removal) *corev1.Node { return leaving.Object }), unready)...)
		return nil
	}
	return r.prune(ctx, live)
}

func (r *UpRun) prune(ctx context.Context, removals []removal) error {
	for _, leaving := range removals {
		removing := task{"the removal", "is removed", func(ctx context.Context, node converge.Node) error {
			return withRemoveFix(node.Name, r.remove(ctx, node.Name, leaving.destroy))
		}}
		if leaving.destroy != nil {
			removing.done += ", and its VM is destroyed"
		}
		if err := r.each(ctx, []converge.Node{leaving.Node}, 1, removing); err != nil {
			return err
		}
	}
	return nil
}

// checkRemovals takes out of the plan the removals that would be refused.
// It cannot tell before an upgrade, which may hold the cluster's lock.
func (r *UpRun) checkRemovals(ctx context.Context) error {
	if !r.Prune || len(r.work.Upgrades) > 0 {
		return nil
	}
	for _, leaving := range r.removals() {
		err := withRemoveFix(leaving.Name, r.inspectRemoval(ctx, leaving.Name, leaving.destroy))
		if refusal, refused := errors.AsType[*bootstrap.Refusal](err); refused {
			r.work.Refuse(leaving.Node, refusal.Findings)
			r.vms.Surplus = slices.DeleteFunc(r.vms.Surplus, func(vm *bootstrap.VM) bool { return vm == leaving.destroy })
		} else if err != nil {
			return err
		}
	}
	return nil
}

// remove runs [Remove]. destroy is the node's VM, if that is to go too.
func (r *UpRun) remove(ctx context.Context, name string, destroy *bootstrap.VM) error {
	nested, err := r.newRemoveRun(name, destroy)
	if err != nil {
		return err
	}
	defer nested.Close()
	nested.Events = func(event Event) {
		// This run has asked already.
		if event.Type == PhaseStarted && event.Phase != "confirm" {
			r.board.Set(name, "remove: "+event.Message)
		}
	}
	return Remove().Run(ctx, nested, nil)
}

// inspectRemoval returns the refusal that remove would begin with.
func (r *UpRun) inspectRemoval(ctx context.Context, name string, destroy *bootstrap.VM) error {
	nested, err := r.newRemoveRun(name, destroy)
	if err != nil {
		return err
	}
	defer nested.Close()
	nested.DryRun = true
	return inspectLeaving(ctx, nested)
}

func (r *UpRun) newRemoveRun(name string, destroy *bootstrap.VM) (*RemoveRun, error) {
	// Nobody is asked for a password a second time.
	accounts := map[string]bootstrap.Account{}
	for _, server := range r.plan.Cluster.VCenters {
		account, err := r.rc.Accounts.Reader(r.plan.Cluster, server)
		if err != nil {
			return nil, err
		}
		accounts[server.HostPort()] = account
	}
	nested := &RemoveRun{DeleteEmptyDirData: r.DeleteEmptyDirData, Force: r.Force, Destroy: destroy != nil, vm: destroy}
	nested.Node = name
	nested.Options = Options{Cluster: r.plan.Cluster, RESTConfig: r.rc.AdminConfig(), Accounts: accounts, IgnoreChecks: r.IgnoreChecks}
	return nested, nil
}

// withRemoveFix is for a fix that may name a flag which only remove has, for what a person must vouch for.
func withRemoveFix(name string, err error) error {
	if refusal, refused := errors.AsType[*bootstrap.Refusal](err); refused {
		for i := range refusal.Findings {
			refusal.Findings[i].Fix = "with `kubeadm-vsphere remove " + name + "`: " + refusal.Findings[i].Fix
		}
	}
	return err
}
