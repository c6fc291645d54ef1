package rollout

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// Plan is what is left to do.
type Plan struct {
	Pools []PoolChange `json:"pools"`
	// Steps lists the nodes that change together, in order.
	Steps    [][]string         `json:"steps"`
	Findings bootstrap.Findings `json:"-"`

	members map[string]member
	// finished names the last revision that each whole pool reached.
	finished map[string]string
	// survey asks vCenter at most once.
	survey func() (*bootstrap.Plan, error)
}

// PoolChange is a pool's new revision, and how it differs from the last one that the whole pool reached.
type PoolChange struct {
	Name     string                `json:"name"`
	Revision string                `json:"revision"`
	Changes  []reconfig.Difference `json:"changes"`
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
	return m.State == Applied && m.Active == m.revision && !m.assigned.Cordoned && !m.assigned.Drained
}

// Plan reads the cluster and orders the work. survey is called only if a Node lacks its pool's label.
func (r Rollout) Plan(ctx context.Context, survey func() (*bootstrap.Plan, error)) (*Plan, error) {
	nodes, err := r.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list Nodes: %w", err)
	}
	plan := &Plan{Pools: []PoolChange{}, Steps: [][]string{}, members: map[string]member{}, survey: sync.OnceValues(survey)}
	if err := r.addMembers(plan, nodes.Items, plan.survey); err != nil {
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
	plan.Steps = append(plan.Steps, steps(r.ready(plan), r.MaxUnavailable)...)
	if len(plan.Steps) == 0 {
		return plan, nil
	}
	// Nobody is asked to confirm what the lock would refuse.
	refusals, err := clusterlock.Check(ctx, r.Client, clusterlock.ForRollout())
	plan.Findings = append(refusals, plan.Findings...)
	return plan, err
}

func (r Rollout) addMembers(plan *Plan, nodes []corev1.Node, survey func() (*bootstrap.Plan, error)) error {
	var surveyed *bootstrap.Plan
	for i := range nodes {
		m := member{NodeStatus: nodeStatus(&nodes[i]), node: &nodes[i]}
		var err error
		if m.assigned, err = assignmentOf(m.node); err != nil {
			return err
		}
		if m.Pool == "" && surveyed == nil {
			if surveyed, err = survey(); err != nil {
				return fmt.Errorf("find the pool of Node %s, which has no label %s: %w", m.Name, templates.PoolLabel, err)
			}
		}
		if m.Pool == "" {
			m.Pool = poolOf(m.node, surveyed)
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
		if node.Spec.ProviderID == "" && planned.Name == node.Name || node.Spec.ProviderID != "" && strings.EqualFold(planned.ProviderID, node.Spec.ProviderID) {
			return planned.Pool.Name
		}
	}
	return ""
}

func (p *Plan) sorted() []member {
	return slices.SortedFunc(maps.Values(p.members), func(a, b member) int { return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Name, b.Name)) })
}

// validate judges each revision for the kubelets that will get it, which may be older than cluster.yaml's version.
func (r Rollout) validate(plan *Plan) error {
	var problems diag.Problems
	judged := map[string]bool{}
	for _, m := range plan.sorted() {
		running, err := version.ParseGeneric(m.node.Status.NodeInfo.KubeletVersion)
		if err != nil || m.revision == "" || !r.covers(m.Pool) || judged[m.revision+running.String()] {
			continue
		}
		judged[m.revision+running.String()] = true
		for _, fault := range reconfig.Faults(int(running.Minor()), r.revisions[m.Pool].settings()) {
			if allowed(fault.Field) {
				problems = append(problems, diag.Problem{Field: fault.Field, Message: fmt.Sprintf("%s (Node %s runs %s)", fault.Message, m.Name, running), Fix: fault.Fix})
			}
		}
	}
	return problems.Err()
}

// ready returns the covered nodes that can take part, and reports the others.
func (r Rollout) ready(plan *Plan) (ready []member) {
	for _, m := range plan.sorted() {
		leaveOut := func(why, fix string) {
			plan.Findings = append(plan.Findings, checks.KubeletNodeNotReady.Finding(m.Name, why, fix+"; or leave it out with --ignore-checks "+checks.KubeletNodeNotReady.ID))
		}
		switch {
		case !r.covers(m.Pool):
		case m.revision == "":
			leaveOut("is in no pool of cluster.yaml", "add its VM to a pool, and run `kubeadm-vsphere apply`")
		case m.done() && plan.finished[m.Pool] == m.revision:
			ready = append(ready, m)
		case m.State == NoAgent:
			leaveOut("has no agent that reports", "run `kubeadm-vsphere kubelet agent --install` on it")
		case m.State == Failed && m.Assigned == m.revision && !r.Retry:
			plan.Findings = append(plan.Findings, m.failure())
		case kube.Ready(m.node) || m.State == Failed:
			ready = append(ready, m)
		case m.Active == m.revision:
			leaveOut("has applied "+m.revision+" and is not Ready, so the revision may be at fault", "mend the node, or correct cluster.yaml and pass --retry")
		case m.State != Applied:
			leaveOut("is not Ready, so the outcome of a change could not be judged", "mend the node")
		// A node that an earlier revision left unwell may be given a better one. Only a person can tell it from one that is off.
		case r.Retry && !slices.Contains(r.IgnoreChecks, checks.KubeletNodeNotReady.ID):
			ready = append(ready, m)
		default:
			leaveOut("is not Ready, so the outcome of a change could not be judged", "mend the node, or pass --retry if "+m.Active+" is the cause")
		}
	}
	return ready
}

// steps orders the nodes that are not done: those that an earlier run began, one canary
// for each revision that no node runs yet, the other workers, and then the control planes.
func steps(members []member, maxUnavailable int) [][]string {
	proved := map[string]bool{}
	for _, m := range members {
		proved[m.revision] = proved[m.revision] || m.done()
	}
	var begun, canaries, workers, controlPlanes []string
	members = slices.DeleteFunc(slices.Clone(members), member.done)
	// A node that is cordoned, has failed or is not Ready goes first among its kind.
	touched := func(m member) bool {
		return m.assigned.Cordoned || m.State == Failed || m.Assigned == m.revision || !kube.Ready(m.node)
	}
	for _, m := range slices.Concat(filter(members, touched, true), filter(members, touched, false)) {
		switch {
		case kube.IsControlPlane(m.node) && m.Assigned != m.revision:
			controlPlanes = append(controlPlanes, m.Name)
			continue
		case touched(m):
			begun = append(begun, m.Name)
		case !proved[m.revision]:
			canaries = append(canaries, m.Name)
		default:
			workers = append(workers, m.Name)
		}
		proved[m.revision] = true
	}
	chunks := func(names []string, size int) [][]string { return slices.Collect(slices.Chunk(names, size)) }
	return slices.Concat(chunks(begun, 1), chunks(canaries, 1), chunks(workers, maxUnavailable), chunks(controlPlanes, 1))
}

func filter(members []member, test func(member) bool, outcome bool) []member {
	return slices.DeleteFunc(slices.Clone(members), func(m member) bool { return test(m) != outcome })
}

// Describe writes the plan for a person.
func (p *Plan) Describe(w io.Writer) {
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
	_, _ = io.WriteString(w, text.String())
}

func differences(from, to kubelet.Fields) []reconfig.Difference {
	all := maps.Clone(from)
	maps.Copy(all, to)
	found := []reconfig.Difference{}
	for _, name := range all.Names() {
		if allowed(name) && !from[name].Same(to[name]) {
			found = append(found, reconfig.Difference{Name: name, From: from[name], To: to[name]})
		}
	}
	return found
}
