package apply

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// labelsAndTaints are those that a pool gives its Nodes.
type labelsAndTaints struct {
	Labels map[string]string `json:"labels,omitempty"`
	Taints []bootstrap.Taint `json:"taints,omitempty"`
}

// nodeGroup also names nodes that have yet to join, since they register with their pool's labels and taints.
type nodeGroup struct {
	Names []string        `json:"names"`
	Given labelsAndTaints `json:"marks"`
}

func addToGroup(groups []nodeGroup, name string, given labelsAndTaints) []nodeGroup {
	if len(given.Labels)+len(given.Taints) == 0 {
		return groups
	}
	i := slices.IndexFunc(groups, func(group nodeGroup) bool { return equality.Semantic.DeepEqual(group.Given, given) })
	if i < 0 {
		i, groups = len(groups), append(groups, nodeGroup{Given: given})
	}
	groups[i].Names = append(groups[i].Names, name)
	return groups
}

func (c *comparison) labelsAndTaintsOf(pool *bootstrap.Pool) labelsAndTaints {
	wanted := labelsAndTaints{Labels: map[string]string{}, Taints: pool.Taints}
	maps.Copy(wanted.Labels, pool.Labels)
	if c.cluster.DynamicKubeletConfig {
		wanted.Labels[templates.PoolLabel] = pool.Name
	}
	return wanted
}

func (c *comparison) compareNodes(context.Context) error {
	if !c.Nodes {
		return nil
	}
	given := map[string]labelsAndTaints{}
	for _, group := range c.record.Nodes {
		for _, name := range group.Names {
			given[name] = group.Given
		}
	}
	c.after.Nodes = nil
	for _, planned := range c.Plan.Nodes {
		node, wanted := c.live.Node(planned.Name), c.labelsAndTaintsOf(planned.Pool)
		if node != nil && node.Spec.ProviderID != "" && !identity.IsVM(node, planned.VM.UUID) {
			c.note(checks.ProviderIDWrong.As(bootstrap.SeverityWarning).Finding(node.Name,
				"is bound to "+node.Spec.ProviderID+" and not to VM "+planned.VM.Path+", so its labels and taints are left alone",
				"run `kubeadm-vsphere doctor`"))
			continue
		}
		if node != nil {
			c.compareNode(node, given[node.Name], wanted)
		}
		c.after.Nodes = addToGroup(c.after.Nodes, planned.Name, wanted)
		delete(given, planned.Name)
	}
	// A Node that is out of the plan for now keeps its entry, for when it is back.
	for _, node := range c.live.Nodes {
		c.after.Nodes = addToGroup(c.after.Nodes, node.Name, given[node.Name])
	}
	return nil
}

func (c *comparison) compareNode(node *corev1.Node, given, wanted labelsAndTaints) {
	labels, taints := desiredLabelsAndTaints(node, given, wanted)
	diff := valueDiff("label ", node.Labels, labels) + taintDiff(node.Spec.Taints, taints)
	if diff == "" {
		return
	}
	patch := func(ctx context.Context, gate *change.Gate) error {
		err := c.client.PatchNode(ctx, gate, "set its labels and taints", node.Name, func(present *corev1.Node) error {
			present.Labels, present.Spec.Taints = desiredLabelsAndTaints(present, given, wanted)
			return nil
		})
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	}
	c.add(Change{Action: Update, Subject: "Node " + node.Name, Node: node.Name, Diff: diff, do: patch})
}

// desiredLabelsAndTaints returns a Node's labels and taints with the wanted ones added.
// Those that an earlier apply gave it are removed, unless somebody has changed them since.
func desiredLabelsAndTaints(node *corev1.Node, given, wanted labelsAndTaints) (map[string]string, []corev1.Taint) {
	labels := map[string]string{}
	for key, value := range node.Labels {
		if old, ours := given.Labels[key]; !ours || old != value || key == kube.LabelControlPlane {
			labels[key] = value
		}
	}
	maps.Copy(labels, wanted.Labels)

	taints := slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool {
		plain := bootstrap.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect}
		return slices.Contains(given.Taints, plain) && !slices.Contains(wanted.Taints, plain) && t.Key != kube.LabelControlPlane
	})
	for _, plain := range wanted.Taints {
		taint := corev1.Taint{Key: plain.Key, Value: plain.Value, Effect: plain.Effect}
		if i := slices.IndexFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }); i >= 0 {
			taints[i].Value = taint.Value
		} else {
			taints = append(taints, taint)
		}
	}
	return labels, taints
}

func taintDiff(before, after []corev1.Taint) (diff string) {
	only := func(sign string, these, others []corev1.Taint) {
		for _, taint := range these {
			if !slices.ContainsFunc(others, func(t corev1.Taint) bool { return t.ToString() == taint.ToString() }) {
				diff += sign + "taint " + taint.ToString() + "\n"
			}
		}
	}
	only("-", before, after)
	only("+", after, before)
	return diff
}
