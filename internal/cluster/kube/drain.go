package kube

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubectl/pkg/drain"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
)

// DrainOptions says what a drain may destroy. Without them it refuses, as kubectl does.
type DrainOptions struct {
	// DeleteEmptyDirData lets it evict pods with an emptyDir volume, whose content is lost. The CSI controller's socket never counts.
	DeleteEmptyDirData bool
	// Force lets it evict pods that no controller would replace.
	Force bool
	// Timeout is how long pods may take to go. Zero means as long as the context lasts.
	Timeout time.Duration
	// Progress receives a line for each pod. It may be nil.
	Progress io.Writer
}

// Cordon keeps new pods off a node.
func (c *Client) Cordon(ctx context.Context, gate *change.Gate, node string) error {
	return c.PatchNode(ctx, gate, "cordon Node "+node, node, setUnschedulable(true))
}

// Uncordon lets new pods onto a node again.
func (c *Client) Uncordon(ctx context.Context, gate *change.Gate, node string) error {
	return c.PatchNode(ctx, gate, "uncordon Node "+node, node, setUnschedulable(false))
}

func setUnschedulable(unschedulable bool) func(*corev1.Node) error {
	return func(node *corev1.Node) error {
		node.Spec.Unschedulable = unschedulable
		return nil
	}
}

// Undrainable changes nothing, and returns one reason for each kind of pod that would stop a drain.
func (c *Client) Undrainable(ctx context.Context, node string, options DrainOptions) ([]string, error) {
	pods, problems := c.drainer(ctx, options).GetPodsForDeletion(node)
	if pods == nil && len(problems) > 0 {
		return nil, fmt.Errorf("list the pods of Node %s: %w", node, problems[0])
	}
	reasons := make([]string, len(problems))
	for i, problem := range problems {
		reasons[i] = problem.Error()
	}
	return reasons, nil
}

// Drain cordons a node and evicts its pods, except those of DaemonSets. It honours disruption budgets.
func (c *Client) Drain(ctx context.Context, gate *change.Gate, node string, options DrainOptions) error {
	if err := c.Cordon(ctx, gate, node); err != nil {
		return err
	}
	return gate.Do("drain Node "+node, func() error {
		err := drain.RunNodeDrain(c.drainer(ctx, options), node)
		if err != nil && ctx.Err() != nil {
			// kubectl's own words blame a time-out of its own, which is 292 years if none was set.
			return fmt.Errorf("pods are left, as when a PodDisruptionBudget allows no eviction: %w", context.Cause(ctx))
		}
		return err
	})
}

func (c *Client) drainer(ctx context.Context, options DrainOptions) *drain.Helper {
	out := cmp.Or(options.Progress, io.Discard)
	var filters []drain.PodFilter
	if !options.DeleteEmptyDirData {
		filters = append(filters, refuseLocalData)
	}
	return &drain.Helper{
		Ctx: ctx, Client: c.Interface, Out: out, ErrOut: out,
		Force: options.Force, IgnoreAllDaemonSets: true,
		// kubectl's own filter counts every emptyDir, and a later one cannot overrule it.
		DeleteEmptyDirData: true, AdditionalFilters: filters,
		GracePeriodSeconds: -1, Timeout: options.Timeout, EvictErrorRetryDelay: 5 * time.Second,
	}
}

func refuseLocalData(pod corev1.Pod) drain.PodDeleteStatus {
	holdsData := func(volume corev1.Volume) bool { return volume.EmptyDir != nil && !isCSISocket(&pod, volume) }
	if !hasFinished(&pod) && slices.ContainsFunc(pod.Spec.Volumes, holdsData) {
		return drain.MakePodDeleteStatusWithError("Pods with local storage (use --delete-emptydir-data to override)")
	}
	return drain.MakePodDeleteStatusOkay()
}

// isCSISocket knows the volume through which the CSI controller's containers talk: by our name for it, and by the published manifest's.
func isCSISocket(pod *corev1.Pod, volume corev1.Volume) bool {
	return pod.Namespace == csiNamespace && pod.Labels["app"] == "vsphere-csi-controller" &&
		(volume.Name == "socket" || volume.Name == "socket-dir")
}
