package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
)

// annotationHandover goes on a Node in the same write as the uninitialized taint, which only the provider lifts.
// So without the taint it proves that the provider has found the VM. Its value tells a later run whose taint that is.
const (
	annotationHandover = "kubeadm-vsphere.dev/handover"
	ourTaint           = "migrate"
	kubeletsTaint      = "kubelet"
)

// HandedOver reports whether the external provider has initialised a Node at this package's request.
func HandedOver(n *corev1.Node) bool {
	return metav1.HasAnnotation(n.ObjectMeta, annotationHandover) && !kube.HasTaint(n, kube.TaintUninitialized)
}

// Waiting counts the Nodes that are still to be handed over.
func Waiting(nodes []corev1.Node) (count int) {
	for i := range nodes {
		if !HandedOver(&nodes[i]) {
			count++
		}
	}
	return count
}

// Cluster is the part of a migration that needs an administrator: no kubelet may taint its own Node.
type Cluster struct {
	Client   *kube.Client
	Gate     *change.Gate
	Plan     *bootstrap.Plan
	Progress *term.Progress
}

// SetProviderIDs ties each Node that has no provider ID to its VM.
func (c Cluster) SetProviderIDs(ctx context.Context, nodes []corev1.Node) (changed bool, err error) {
	for _, n := range nodes {
		planned, ok := c.Plan.Node(n.Name)
		if !ok || n.Spec.ProviderID != "" {
			continue
		}
		changed = true
		what := "set the provider ID of Node " + n.Name + " to " + planned.ProviderID
		err := c.Client.PatchNode(ctx, c.Gate, what, n.Name, func(n *corev1.Node) error {
			n.Spec.ProviderID = planned.ProviderID
			return nil
		})
		if err != nil {
			return true, err
		}
	}
	return changed, nil
}

// HandOver has the provider give each Node its zone and addresses. The taint that asks for that keeps new pods
// away, so one Node carries it at a time, and the first that the provider does not initialise ends the run.
func (c Cluster) HandOver(ctx context.Context, nodes []corev1.Node) (changed bool, _ bootstrap.Findings, _ error) {
	for i := range nodes {
		planned, ok := c.Plan.Node(nodes[i].Name)
		if !ok || HandedOver(&nodes[i]) {
			continue
		}
		changed = true
		if findings, err := c.handOver(ctx, planned); err != nil || findings.Err() != nil {
			return true, findings, err
		}
	}
	return changed, nil, nil
}

func (c Cluster) handOver(ctx context.Context, planned bootstrap.Node) (findings bootstrap.Findings, err error) {
	defer func() {
		if !c.Gate.DryRun && (err != nil || findings.Err() != nil) {
			err = errors.Join(err, c.withdraw(ctx, planned.Name))
		}
	}()
	err = c.Client.PatchNode(ctx, c.Gate, "have the cloud provider initialise Node "+planned.Name, planned.Name, func(n *corev1.Node) error {
		n.Spec.ProviderID = cmp.Or(n.Spec.ProviderID, planned.ProviderID)
		owner := cmp.Or(n.Annotations[annotationHandover], kubeletsTaint)
		if !kube.HasTaint(n, kube.TaintUninitialized) {
			owner = ourTaint
			n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: kube.TaintUninitialized, Value: "true", Effect: corev1.TaintEffectNoSchedule})
		}
		metav1.SetMetaDataAnnotation(&n.ObjectMeta, annotationHandover, owner)
		return nil
	})
	if err != nil || c.Gate.DryRun {
		return nil, err
	}
	provider := &node.ProviderWait{Client: c.Client, Gate: c.Gate, Progress: c.Progress, Cluster: c.Plan.Cluster, Node: planned}
	findings, err = kube.AwaitFindings(ctx, func(ctx context.Context) (bootstrap.Findings, error) {
		latest, err := c.Client.CoreV1().Nodes().Get(ctx, planned.Name, metav1.GetOptions{})
		if err != nil {
			return nil, fmt.Errorf("read Node %s: %w", planned.Name, err)
		}
		if HandedOver(latest) {
			c.Progress.Printf("the cloud provider has found the VM of %s", planned.Name)
			return nil, nil
		}
		provider.RestartIfStuck(ctx, latest)
		const message = "is as it was, since the cloud provider did not initialise it: "
		return bootstrap.Findings{checks.NodeUninitialized.Finding(planned.Name, message, "")}, nil
	})
	if findings != nil {
		cause, fix := provider.Why(ctx)
		findings[0].Message, findings[0].Fix = findings[0].Message+cause, fix
	}
	return findings, err
}

// withdraw lets new pods onto a Node again that the provider has not initialised. A kubelet's own taint stays.
func (c Cluster) withdraw(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second) // the wait may have used up ctx
	defer cancel()
	return c.Client.PatchNode(ctx, c.Gate, "lift the taint "+kube.TaintUninitialized+" from Node "+name, name, func(n *corev1.Node) error {
		if !HandedOver(n) && n.Annotations[annotationHandover] == ourTaint {
			delete(n.Annotations, annotationHandover)
			n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == kube.TaintUninitialized })
		}
		return nil
	})
}
