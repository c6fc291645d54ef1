package phases

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
)

// sshLimit is how long sshd may take to answer once VMware Tools has reported.
const sshLimit = 3 * time.Minute

// compareRunning compares with the VMs as they now run, and asks only for what the first list did not show.
// patience is how long the API server may take to come back.
func (m *making) compareRunning(ctx context.Context, patience time.Duration) error {
	m.board.Close()
	m.outcome.Take() // the comparison finds again what is still so
	m.outcome.Add(m.findings...)
	m.answers, m.client, m.objects = nil, nil, nil
	if err := m.awaitSSH(ctx); err != nil {
		return err
	}
	if err := m.render(ctx); err != nil {
		return err
	}
	if patience > 0 {
		_, _ = m.awaitCluster(ctx, patience) // the survey says what is wrong
	}
	if err := survey(ctx, m.UpRun); err != nil {
		return err
	}
	if err := compareAll(ctx, m.UpRun); err != nil {
		return err
	}
	for _, node := range m.plan.Nodes {
		if slices.Contains(m.started, node.VM.Name) {
			m.outcome.Begin(node.Name) // so that the end waits for its Node
		}
	}

	m.outcome.Add(m.downWorkers()...)
	unannounced := lists.Filter(m.changes(), func(change Change) bool {
		return !slices.ContainsFunc(m.Result.Changes, change.IsLike) && !slices.Contains(m.addons.bookkeeping, change.Subject)
	})
	if len(unannounced) == 0 {
		return nil
	}
	m.rc.Preview(converge.Describe(unannounced))
	if err := m.approve(ctx, unannounced); err != nil {
		m.rc.Progress.Printf("The work on the VMs is done, and stays.")
		return err
	}
	m.Result.Changes = append(m.Result.Changes, unannounced...)
	return nil
}

// awaitSSH gives the VMs that were started time to answer. The survey reports those that still do not.
func (m *making) awaitSSH(ctx context.Context) error {
	defer m.rc.Progress.Working("Waiting for SSH on " + term.List(m.started))()
	topology, err := m.rc.Topology(ctx)
	if err != nil {
		return err
	}
	plan, _ := bootstrap.NewPlan(m.plan.Cluster, topology) // only for their addresses; it is checked afterwards
	started := lists.Filter(plan.Nodes, func(node bootstrap.Node) bool { return slices.Contains(m.started, node.VM.Name) })
	patience, cancel := context.WithTimeout(ctx, sshLimit)
	defer cancel()
	return sideBySide(ctx, started, m.parallel(), func(ctx context.Context, node bootstrap.Node) error {
		_ = wait.Until(patience, time.Second, func(context.Context) error {
			m.rc.ForgetMachine(node.Name)
			_, err := m.rc.Machine(ctx, node)
			if refusal, refused := errors.AsType[*bootstrap.Refusal](err); refused && refusal.Findings[0].Check == checks.HostUnreachable.ID {
				return err
			}
			return nil
		})
		return nil
	})
}
