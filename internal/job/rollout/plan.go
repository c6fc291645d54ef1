package rollout

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/order"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// Plan is what is left to do.
type Plan struct {
	Pools []PoolChange
	// Steps lists the nodes that change together, in order.
	Steps    [][]string
	Findings bootstrap.Findings

	members map[string]member
	// finished names the last revision that each whole pool reached.
	finished map[string]string
	// loadPlan asks vCenter at most once.
	loadPlan func() (*bootstrap.Plan, error)
}

// PoolChange is a pool's new revision, and how it differs from the last one that the whole pool reached.
type PoolChange struct {
	Name     string                   `json:"name"`
	Revision string                   `json:"revision"`
	Changes  []reconfig.SettingChange `json:"changes"`
}

// member is a Node and what it should run.
type member struct {
	NodeStatus
	node     *corev1.Node
	assigned assignment
	revision string
}

// done reports whether the node runs its revision, and the rollout has left nothing behind on it.
func (m member) done() bool {
	return m.State.isApplied() && m.Active == m.revision && !m.assigned.Cordoned && !m.assigned.Drained
}

// Plan reads the cluster and orders the work. loadPlan is called only if a Node lacks its pool's label.
func (r Rollout) Plan(ctx context.Context, loadPlan func() (*bootstrap.Plan, error)) (*Plan, error) {
	nodes, err := r.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list Nodes: %w", err)
	}
	plan := &Plan{Pools: []PoolChange{}, Steps: [][]string{}, members: map[string]member{}, loadPlan: sync.OnceValues(loadPlan)}
	if err := r.addMembers(plan, nodes.Items); err != nil {
		return nil, err
	}
	if err := r.validate(plan); err != nil {
		return nil, err
	}
	if plan.finished, err = readCurrent(ctx, r.Client); err != nil {
		return nil, err
	}
	if err := r.addChanges(ctx, plan); err != nil {
		return nil, err
	}
	plan.Steps = append(plan.Steps, steps(r.eligible(plan), r.MaxUnavailable)...)
	if r.Gate.DryRun { // a real run ends with every node's status
		plan.Findings = append(plan.Findings, hiddenFindings(nodes.Items, bootstrap.SeverityWarning)...)
	}
	if len(plan.Steps) == 0 {
		return plan, nil
	}
	// Nobody is asked to confirm what the lock would refuse.
	refusals, err := clusterlock.Check(ctx, r.Client, clusterlock.ForRollout())
	plan.Findings = append(refusals, plan.Findings...)
	return plan, err
}

func (r Rollout) addMembers(plan *Plan, nodes []corev1.Node) error {
	for i := range nodes {
		assigned, err := assignmentOf(&nodes[i])
		if err != nil {
			return err
		}
		m := member{NodeStatus: nodeStatus(&nodes[i]), node: &nodes[i], assigned: assigned}
		if m.Pool == "" {
			planned, err := plan.loadPlan()
			if err != nil {
				return fmt.Errorf("find the pool of Node %s, which has no label %s: %w", m.Name, templates.PoolLabel, err)
			}
			m.Pool = poolOf(m.node, planned)
		}
		if revision, known := r.revisions[m.Pool]; known {
			m.revision = revision.Name()
		}
		plan.members[m.Name] = m
	}
	return nil
}

func poolOf(node *corev1.Node, plan *bootstrap.Plan) string {
	for _, planned := range slices.Concat(plan.Nodes, plan.LeftOut) {
		// A Node without a provider ID is known by its name alone.
		if !identity.HasOtherProviderID(node, planned.ProviderID) && (node.Spec.ProviderID != "" || planned.Name == node.Name) {
			return planned.Pool.Name
		}
	}
	return ""
}

func (p *Plan) sorted() []member {
	return slices.SortedFunc(maps.Values(p.members), func(a, b member) int {
		return cmp.Or(cmp.Compare(a.Pool, b.Pool), order.Compare(order.Of(a.node), order.Of(b.node)))
	})
}

// validate checks each revision for the kubelets that will get it, which may be older than cluster.yaml's version.
func (r Rollout) validate(plan *Plan) error {
	var problems diag.Problems
	checked := map[string]bool{}
	for _, m := range plan.sorted() {
		running, err := version.ParseGeneric(m.node.Status.NodeInfo.KubeletVersion)
		if err != nil || m.revision == "" || !r.covers(m.Pool) || checked[m.revision+running.String()] {
			continue
		}
		checked[m.revision+running.String()] = true
		for _, fault := range reconfig.Faults(int(running.Minor()), r.revisions[m.Pool].settings()) {
			if allowed(fault.Field) {
				problems = append(problems, diag.Problem{
					Field: fault.Field, Message: fmt.Sprintf("%s (Node %s runs %s)", fault.Message, m.Name, running), Fix: fault.Fix,
				})
			}
		}
	}
	return problems.Err()
}

// eligible returns the covered nodes that can take part, and reports the others.
func (r Rollout) eligible(plan *Plan) (eligible []member) {
	for _, m := range plan.sorted() {
		leaveOut := func(why, fix string) {
			plan.Findings = append(plan.Findings, checks.KubeletNodeNotReady.Finding(m.Name, why,
				fix+"; or leave it out with --ignore-checks "+checks.KubeletNodeNotReady.ID))
		}
		switch {
		case !r.covers(m.Pool):
		case m.revision == "":
			leaveOut("is in no pool of cluster.yaml", "add its VM to a pool, and run `kubeadm-vsphere apply`")
		case m.done() && plan.finished[m.Pool] == m.revision:
			eligible = append(eligible, m)
		case m.State == NoAgent:
			leaveOut("has no agent that reports", "run `kubeadm-vsphere kubelet agent --install` on it")
		case m.State == Failed && m.Assigned == m.revision && !r.Retry:
			plan.Findings = append(plan.Findings, m.failure())
		case kube.Ready(m.node) || m.State == Failed:
			eligible = append(eligible, m)
		case m.Active == m.revision:
			leaveOut("has applied "+m.revision+" and is not Ready, so the revision may be at fault",
				"mend the node, or correct cluster.yaml and pass --retry")
		case !m.State.isApplied():
			leaveOut("is not Ready, so the outcome of a change could not be judged", "mend the node")
		// A node that an earlier revision left not Ready may be given a better one. Only a person knows that it is not powered off.
		case r.Retry && !slices.Contains(r.IgnoreChecks, checks.KubeletNodeNotReady.ID):
			eligible = append(eligible, m)
		default:
			leaveOut("is not Ready, so the outcome of a change could not be judged", "mend the node, or pass --retry if "+m.Active+" is the cause")
		}
	}
	return eligible
}

// steps orders the nodes that are not done: those that an earlier run began, one canary
// for each revision that no node runs yet, the other workers, and then the control planes.
func steps(members []member, maxUnavailable int) [][]string {
	proved := map[string]bool{}
	for _, m := range members {
		proved[m.revision] = proved[m.revision] || m.done()
	}
	var turns []turn
	for _, m := range slices.DeleteFunc(slices.Clone(members), member.done) {
		begun := m.Assigned == m.revision
		turns = append(turns, turn{
			name: m.Name, change: m.revision, controlPlane: kube.IsControlPlane(m.node), begun: begun,
			touched: begun || m.assigned.Cordoned || m.State == Failed || !kube.Ready(m.node),
		})
	}
	return arrange(turns, proved, maxUnavailable)
}

// turn is what decides a node's place in the order.
type turn struct {
	// change names what the node gets. Each has its own canary.
	name, change string
	controlPlane bool
	// begun says that an earlier run started this change. A touched node, such as one that has failed, goes first among its kind.
	begun, touched bool
}

func arrange(turns []turn, proved map[string]bool, maxUnavailable int) [][]string {
	var begun, canaries, workers, controlPlanes []string
	touched := lists.Filter(turns, func(t turn) bool { return t.touched })
	for _, t := range slices.Concat(touched, lists.Filter(turns, func(t turn) bool { return !t.touched })) {
		switch {
		case t.controlPlane && !t.begun:
			controlPlanes = append(controlPlanes, t.name)
			continue
		case t.touched:
			begun = append(begun, t.name)
		case !proved[t.change]:
			canaries = append(canaries, t.name)
		default:
			workers = append(workers, t.name)
		}
		proved[t.change] = true
	}
	chunks := func(names []string, size int) [][]string { return slices.Collect(slices.Chunk(names, size)) }
	return slices.Concat(chunks(begun, 1), chunks(canaries, 1), chunks(workers, maxUnavailable), chunks(controlPlanes, 1))
}

// Describe words the plan for a person.
func (p *Plan) Describe() string {
	var text strings.Builder
	var rows [][]string
	for _, pool := range p.Pools {
		for _, change := range pool.Changes {
			rows = append(rows, []string{pool.Name, change.Name, change.From.String(), change.To.String()})
		}
	}
	if len(rows) > 0 {
		term.Table(&text, []string{"POOL", "SETTING", "FROM", "TO"}, rows)
	}
	for i, step := range p.Steps {
		fmt.Fprintf(&text, "Step %d: %s\n", i+1, term.List(step))
	}
	return text.String()
}
