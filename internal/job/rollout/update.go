package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/reconfig"
)

// updateNodeTimeout is how long one node's drain and change may take in an Update.
const updateNodeTimeout = 10 * time.Minute

// Update is the rollout of `up`. It goes by what each node says would change on it, covers every
// field, and reaches a node through its agent where that can take the change, and otherwise over SSH.
type Update struct {
	rollout Rollout
	// plan has the VMs, and useAgents says that its cluster.yaml has dynamicKubeletConfig.
	plan      *bootstrap.Plan
	useAgents bool
	pending   map[string][]reconfig.SettingChange

	work updateWork
}

// updateWork is what an Update has to do, as the cluster was when it was read.
type updateWork struct {
	Plan
	tasks []task
	// recorded is how kubeadm's kubelet-config changes.
	recorded []reconfig.SettingChange
	// unrecorded lists the pools whose new nodes would get another revision than today's. usesRevisions says that any gets one.
	unrecorded    []string
	usesRevisions bool
	lockLeft      bool
}

// task is the work on one node.
type task struct {
	member
	changes []reconfig.SettingChange
	// overSSH has the node apply the bundle. assign then, or instead, gives its agent the revision.
	overSSH, assign, drain bool
	// resumed says that an earlier run left the node marked or cordoned.
	resumed bool
}

// canStart reports whether a change could be judged. A node that an unproved change left not Ready may get a better one.
func (t task) canStart() bool { return kube.Ready(t.node) || t.resumed || t.State == Failed }

// PlanUpdate reads the cluster, and changes nothing. pending holds, by Node, what a dry run of
// `kubelet apply --bundle` found there. A Node without an entry is left out.
func PlanUpdate(
	ctx context.Context, client *kube.Client, plan *bootstrap.Plan, pending map[string][]reconfig.SettingChange,
) (*Update, error) {
	target, err := newTarget(plan.Cluster, Options{NodeTimeout: updateNodeTimeout})
	if err != nil {
		return nil, err
	}
	u := &Update{
		rollout: Rollout{
			Target: target, Client: client, Gate: &change.Gate{DryRun: true},
			undrainableFix: "delete or move those pods, and run the same command again",
		},
		plan: plan, useAgents: plan.Cluster.DynamicKubeletConfig, pending: pending,
	}
	if len(pending) == 0 {
		return u, nil // no node could prove a setting
	}
	if u.work, err = u.read(ctx); err != nil {
		return nil, err
	}
	u.work.lockLeft, err = u.rollout.lockLeft(ctx)
	return u, err
}

func (u *Update) read(ctx context.Context) (work updateWork, err error) {
	r := u.rollout
	nodes, err := r.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return work, fmt.Errorf("list Nodes: %w", err)
	}
	work.Plan = Plan{members: map[string]member{}, loadPlan: func() (*bootstrap.Plan, error) { return u.plan, nil }}
	if err := r.addMembers(&work.Plan, nodes.Items); err != nil {
		return work, err
	}
	for name, m := range work.members {
		// The label may still name the pool that cluster.yaml has moved the VM out of.
		if planned, found := u.plan.Node(name); found {
			m.Pool, m.revision = planned.Pool.Name, r.revisions[planned.Pool.Name].Name()
			work.members[name] = m
		}
	}
	_, recorded, err := readKubeadmSettings(ctx, r.Client)
	if err != nil {
		return work, err
	}
	work.recorded = describePatch(recorded, r.kubeadmPatch(recorded, everyField))
	if u.useAgents {
		if work.finished, err = readCurrent(ctx, r.Client); err != nil {
			return work, err
		}
	}

	work.usesRevisions = len(work.finished) > 0
	for _, m := range work.sorted() {
		if _, reported := u.pending[m.Name]; !reported || m.revision == "" {
			continue
		}
		t := u.taskFor(m, len(work.recorded) > 0)
		if t.overSSH || t.assign || t.resumed {
			work.tasks = append(work.tasks, t)
		}
		work.usesRevisions = work.usesRevisions || t.assign || u.useAgents && m.assigned.Revision != ""
	}
	for _, pool := range r.pools() {
		if work.usesRevisions && work.finished[pool] != r.revisions[pool].Name() {
			work.unrecorded = append(work.unrecorded, pool)
		}
	}
	return work, nil
}

func everyField(string) bool { return true }

func describePatch(recorded, patch kubelet.Fields) (changes []reconfig.SettingChange) {
	after := maps.Clone(recorded)
	for name, value := range patch {
		maps.DeleteFunc(after, func(other string, _ kubelet.Value) bool { return kubelet.Within(other, name) })
		if value != kubelet.Null {
			after[name] = value
		}
	}
	for _, name := range namesIn(recorded, after) {
		if from, to := recorded[name], after[name]; from != to {
			changes = append(changes, reconfig.SettingChange{Name: name, From: kubelet.Shown(name, from), To: kubelet.Shown(name, to)})
		}
	}
	return changes
}

func (u *Update) taskFor(m member, recordChanges bool) task {
	t := task{member: m, changes: u.pending[m.Name], resumed: m.assigned.Unproved != "" || m.assigned.Cordoned || m.assigned.Drained}
	// An agent that first reports after the plan was made may not have its namespace yet.
	planned, wasRead := u.work.members[m.Name]
	hasAgent := u.useAgents && m.State != NoAgent && (!wasRead || planned.State != NoAgent)
	current := m.State.isApplied() && m.Active == m.revision
	offList := slices.ContainsFunc(t.changes, func(c reconfig.SettingChange) bool { return !allowed(c.Name) })
	switch {
	case m.assigned.Unproved == bySSH:
		t.overSSH = true // the node may have undone the change since it reported
	case !hasAgent:
		// A setting that moves from the cluster to a pool changes no value, but must be in the drop-in before kubeadm forgets it.
		t.overSSH = len(t.changes) > 0 || recordChanges
	default:
		t.overSSH = offList || current && len(t.changes) > 0
	}
	t.assign = hasAgent && !current && (m.State != Unassigned || !t.overSSH && (len(t.changes) > 0 || recordChanges))
	settings := u.rollout.revisions[m.Pool].settings()
	t.drain = slices.ContainsFunc(t.changes, func(c reconfig.SettingChange) bool { return c.NeedsDrain(settings) }) ||
		m.assigned.Drained && (t.overSSH || t.assign)
	return t
}

// steps orders the nodes that can start. One on which no value changes is no canary for the others.
func (w updateWork) steps(maxUnavailable int) [][]string {
	var turns []turn
	for _, t := range w.tasks {
		if !t.canStart() {
			continue
		}
		begun := t.resumed || t.assign && t.Assigned == t.revision
		turns = append(turns, turn{
			name: t.Name, change: fmt.Sprint(t.Pool, len(t.changes) > 0), controlPlane: kube.IsControlPlane(t.node),
			begun: begun, touched: begun || t.assign && t.State == Failed,
		})
	}
	return arrange(turns, map[string]bool{}, max(maxUnavailable, 1))
}

func (w updateWork) notReady() (names []string) {
	for _, t := range w.tasks {
		if !t.canStart() {
			names = append(names, t.Name)
		}
	}
	return names
}

func notReadyFinding(names []string) bootstrap.Finding {
	return checks.KubeletNodeNotReady.Finding(term.List(names),
		"is not Ready, so the outcome of a change could not be judged, and its kubelet keeps its settings",
		"mend the node, and run `kubeadm-vsphere up` again")
}

// Findings holds warnings only.
func (u *Update) Findings() (findings bootstrap.Findings) {
	if names := u.work.notReady(); len(names) > 0 {
		finding := notReadyFinding(names)
		finding.Severity = bootstrap.SeverityWarning
		findings = append(findings, finding)
	}
	for _, t := range u.work.tasks {
		for _, c := range t.changes {
			if reason := c.DrainReason(); reason != "" && !t.drain && !c.ConcernsState() {
				findings = append(findings, checks.KubeletDrainAdvised.Finding(kubelet.MapOf(c.Name),
					"this change "+reason+", and `up` does not drain for it", "where that matters, drain the node first"))
			}
		}
	}
	return kubelet.FirstOfEachSubject(findings)
}
