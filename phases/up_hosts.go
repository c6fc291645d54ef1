package phases

import (
	"context"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
)

func (r *UpRun) hasHosts() bool { return slices.ContainsFunc(r.work.Nodes, converge.Node.NeedsHost) }

func prepareHosts(ctx context.Context, r *UpRun) error {
	hosts := lists.Filter(r.work.Nodes, converge.Node.NeedsHost)
	if r.hasInit() && !isOmitted(ctx, "init") {
		r.unprepared = lists.Filter(hosts, converge.Node.IsWorker)
		hosts = lists.Filter(hosts, converge.Node.IsControlPlane)
	}
	// A node that is in service may have its container runtime restarted.
	disturbed := func(n converge.Node) bool { return n.Object != nil && n.NeedsMoreThanProgram() }
	serving := lists.Filter(hosts, disturbed)
	if err := r.prepare(ctx, slices.DeleteFunc(hosts, disturbed), r.parallel()); err != nil {
		return err
	}
	if err := r.prepare(ctx, lists.Filter(serving, converge.Node.IsControlPlane), 1); err != nil {
		return err
	}
	return r.prepare(ctx, lists.Filter(serving, converge.Node.IsWorker), r.maxUnavailable())
}

// prepare works on so many hosts at a time.
func (r *UpRun) prepare(ctx context.Context, nodes []converge.Node, limit int) error {
	return r.each(ctx, nodes, limit, task{"the host's preparation", "prepared", r.prepareHost})
}

func (r *UpRun) prepareHost(ctx context.Context, node converge.Node) error {
	machine, err := r.rc.Machine(ctx, node.Node)
	if err != nil {
		return err
	}
	if !machine.ProgramCurrent() {
		r.board.Set(node.Name, "installing this program")
		if err := r.rc.Gate.Do("install this program", func() error { return machine.InstallProgram(ctx) }); err != nil {
			return err
		}
	}
	if !node.NeedsMoreThanProgram() {
		return nil
	}
	return r.run(ctx, node.Node, "host", "prepare")
}
