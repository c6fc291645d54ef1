package phases

import (
	"context"
	"fmt"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/machines"
)

// Replace takes a node out of the cluster as [Remove] does, destroys its VM, and goes on as [Up], which makes it anew.
// After the VM is destroyed, [Up] resumes it.
func Replace(node string) Workflow[*UpRun] {
	return slices.Concat(planning(goal{change: true, replace: node}), Workflow[*UpRun]{
		{Name: "inspect", Summary: "Check that the node can go, and that nothing else is pending", Required: true, Run: inspectReplaced},
		{Name: "confirm", Summary: "Show the changes, and ask", Required: true, Run: confirmChanges},
		upStep("destroy", "Drain and remove the node, and destroy its VM", destroyReplaced, (*UpRun).hasReplaced),
	}, changing()).guarded()
}

// findReplaced leaves the facts as they are if an earlier run has destroyed the VM.
func (r *UpRun) findReplaced() error {
	facts := &r.vms.facts
	if r.replacing == "" {
		return nil
	}
	vm := machines.VMOf(facts.Cluster, facts.Topology, r.replacing)
	if vm != nil && !facts.Cluster.Unfinished(vm) {
		facts.Replace = vm
		return machines.CheckReplace(facts.Cluster, facts.Topology, vm).Err()
	}
	if vm == nil && !machines.Decide(*facts).IsNew(r.replacing) {
		return diag.Problems{{
			Message: fmt.Sprintf("no VM in the cluster's folders is the node %q", r.replacing),
			Fix:     "give a name that `kubeadm-vsphere status` shows",
		}}
	}
	return nil
}

func (r *UpRun) hasReplaced() bool { return r.vms.Replaced() != nil }

// isOfOldNode is true of the finding that the Node which is about to go is not the new VM's.
func (r *UpRun) isOfOldNode(f bootstrap.Finding) bool {
	return f.Check == checks.ProviderIDWrong.ID && f.Subject == r.replacing
}

func inspectReplaced(ctx context.Context, r *UpRun) error {
	// The new node needs its host prepared, its place in the addons and the backups, and nothing else.
	own := []string{r.replacing}
	if r.hasReplaced() {
		own = append(own, r.vms.Replaced().Name)
	}
	others := lists.Filter(r.changes(), func(c Change) bool {
		upkeep := c.Action == converge.Update && (c.Area == converge.AreaNode || c.Area == converge.AreaVM)
		return !slices.Contains(own, c.Subject) && c.Area != converge.AreaHost && c.Area != converge.AreaAddon && !upkeep
	})
	if len(others) > 0 {
		listed := lists.Map(others, func(c Change) string { return fmt.Sprint(c.Area, " ", c.Action, " ", c.Subject) })
		return r.stop(bootstrap.Findings{checks.ChangePending.As(bootstrap.SeverityError).Finding(r.replacing,
			"is not replaced while other changes are pending: "+term.List(listed),
			"run `kubeadm-vsphere up` first; if this node keeps that from working, run `kubeadm-vsphere remove "+
				r.replacing+" --destroy`, and then `up`")}.Err())
	}
	if !r.hasReplaced() {
		return nil
	}
	if r.client == nil {
		return r.stop(diag.WithFix(fmt.Errorf("there is no cluster to take %s out of", r.replacing), "run `kubeadm-vsphere up`"))
	}
	if err := r.rc.Note(r.checkOthersReady()...); err != nil {
		return r.stop(err)
	}
	if err := r.inspectRemoval(ctx, r.replacing, r.vms.Replaced()); err != nil {
		return r.stop(err)
	}
	return nil
}

// checkOthersReady keeps a template that gives no working node from going through a whole pool. A dead node can always be replaced.
func (r *UpRun) checkOthersReady() bootstrap.Findings {
	old := machines.NodeOn(r.objects, r.vms.Replaced())
	ready := lists.Filter(r.work.Nodes, func(n converge.Node) bool {
		return r.vms.IsNew(n.VM.Name) || n.Object != nil && kube.Ready(n.Object)
	})
	unready := converge.Others(r.plan, lists.Map(ready, converge.Node.Planned))
	if old == nil || !kube.Ready(old) || len(unready) == 0 {
		return nil
	}
	return bootstrap.Findings{checks.NodeUnready.Finding(r.replacing,
		"works, and is not replaced while these nodes are not Ready or do not answer: "+term.List(unready),
		"mend or replace those first, or pass --ignore-checks "+checks.NodeUnready.ID)}
}

// replacedChanges lists the removal that comes before all else.
func (r *UpRun) replacedChanges() []Change {
	if !r.hasReplaced() {
		return nil
	}
	node := machines.NodeOn(r.objects, r.vms.Replaced())
	if node == nil {
		return nil
	}
	return []Change{{Area: converge.AreaNode, Action: converge.Remove, Subject: node.Name, Diff: "with a drain\n"}}
}

func destroyReplaced(ctx context.Context, r *UpRun) error {
	if err := r.remove(ctx, r.replacing, r.vms.Replaced()); err != nil {
		return err
	}
	r.board.Done(r.replacing, "is removed, and its VM is destroyed")
	return nil
}
