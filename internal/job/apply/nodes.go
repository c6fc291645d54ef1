package apply

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// marks are the labels and taints that a pool gives its Nodes.
type marks struct {
	Labels map[string]string `json:"labels,omitempty"`
	Taints []bootstrap.Taint `json:"taints,omitempty"`
}

// markedNodes also names nodes that have yet to join, since they register with their pool's marks.
type markedNodes struct {
	Names []string `json:"names"`
	Marks marks    `json:"marks"`
}

func withNode(groups []markedNodes, name string, m marks) []markedNodes {
	if len(m.Labels)+len(m.Taints) == 0 {
		return groups
	}
	i := slices.IndexFunc(groups, func(group markedNodes) bool { return equality.Semantic.DeepEqual(group.Marks, m) })
	if i < 0 {
		i, groups = len(groups), append(groups, markedNodes{Marks: m})
	}
	groups[i].Names = append(groups[i].Names, name)
	return groups
}

func (c *comparison) marksOf(pool *bootstrap.Pool) marks {
	m := marks{Labels: map[string]string{}, Taints: pool.Taints}
	maps.Copy(m.Labels, pool.Labels)
	if c.cluster.DynamicKubeletConfig {
		m.Labels[templates.PoolLabel] = pool.Name
	}
	return m
}

func (c *comparison) compareNodes(context.Context) error {
	if !c.Nodes {
		return nil
	}
	given := map[string]marks{}
	for _, group := range c.record.Nodes {
		for _, name := range group.Names {
			given[name] = group.Marks
		}
	}
	c.after.Nodes = nil
	for _, planned := range c.Plan.Nodes {
		node, wanted := c.live.Node(planned.Name), c.marksOf(planned.Pool)
		if node != nil && node.Spec.ProviderID != "" && !runsOn(node, planned.VM) {
			c.note(checks.ProviderIDWrong.As(bootstrap.SeverityWarning).Finding(node.Name,
				"is bound to "+node.Spec.ProviderID+" and not to VM "+planned.VM.Path+", so its labels and taints are left alone",
				"run `kubeadm-vsphere doctor`"))
			continue
		}
		if node != nil {
			c.compareNode(node, given[node.Name], wanted)
		}
		c.after.Nodes = withNode(c.after.Nodes, planned.Name, wanted)
		delete(given, planned.Name)
	}
	// A Node that is out of the plan for now keeps its entry, for when it is back.
	for _, node := range c.live.Nodes {
		c.after.Nodes = withNode(c.after.Nodes, node.Name, given[node.Name])
	}
	return nil
}

func (c *comparison) compareNode(node *corev1.Node, given, wanted marks) {
	labels, taints := desiredLabelsAndTaints(node, given, wanted)
	diff := valueDiff("label ", node.Labels, labels) + taintDiff(node.Spec.Taints, taints)
	if diff == "" {
		return
	}
	c.add(Change{Action: Update, Subject: "Node " + node.Name, Diff: diff, do: func(ctx context.Context) error {
		err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return c.patchNode(ctx, node.Name, given, wanted) })
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	}})
}

// desiredLabelsAndTaints returns a Node's labels and taints with the wanted ones added.
// Those that an earlier apply gave it are removed, unless somebody has changed them since.
func desiredLabelsAndTaints(node *corev1.Node, given, wanted marks) (map[string]string, []corev1.Taint) {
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

// patchNode works from the Node as it is now, and fails with a conflict rather than undo another writer's change.
func (c *comparison) patchNode(ctx context.Context, name string, given, wanted marks) error {
	node, err := c.client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	labels, taints := desiredLabelsAndTaints(node, given, wanted)
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion"`
			Labels          map[string]*string `json:"labels"`
		} `json:"metadata"`
		Spec struct {
			Taints []corev1.Taint `json:"taints"`
		} `json:"spec"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.Labels, patch.Spec.Taints = node.ResourceVersion, map[string]*string{}, taints
	for _, key := range changedKeys(node.Labels, labels) {
		patch.Metadata.Labels[key] = nil
		if value, ok := labels[key]; ok {
			patch.Metadata.Labels[key] = &value
		}
	}
	data, err := json.Marshal(patch)
	if err == nil {
		_, err = c.client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, data, metav1.PatchOptions{FieldManager: fieldManager})
	}
	return err
}
