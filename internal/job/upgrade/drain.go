package upgrade

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// CheckDrain finds what would stop the drain, so that the upgrade stops before its first change.
func (u *NodeUpgrade) CheckDrain(ctx context.Context) (bootstrap.Findings, error) {
	name := u.Name
	if u.drained() {
		return nil, nil
	}
	allowed, err := u.mayDrain(ctx)
	if err != nil {
		return nil, err
	}
	if !allowed {
		return bootstrap.Findings{checks.DrainNeeded.Finding(name,
			"must be drained before its kubelet is replaced, and has not the rights to drain itself",
			fmt.Sprintf("from elsewhere run `kubectl drain %[1]s --ignore-daemonsets`, then this command again, "+
				"then `kubectl uncordon %[1]s`; or pass an administrator's --kubeconfig", name))}, nil
	}
	reasons, err := u.Client.Undrainable(ctx, name, u.Draining)
	if err != nil || len(reasons) == 0 {
		return nil, err
	}
	return bootstrap.Findings{checks.DrainNeeded.Finding(name, "holds pods that a drain would destroy: "+strings.Join(reasons, "; "),
		"move or delete them, or allow it with --delete-emptydir-data and --force")}, nil
}

// drained reports whether the Node was cordoned, and held only pods that a drain leaves, when it was read.
func (u *NodeUpgrade) drained() bool {
	return u.object.Spec.Unschedulable && u.objects.Unread(kube.Pods) == nil &&
		!slices.ContainsFunc(u.objects.Pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName == u.Name && !outlastsDrain(&pod) })
}

// outlastsDrain cannot use kubectl's filter, which reads each pod's DaemonSet: a worker's own account is not allowed to.
func outlastsDrain(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == string(kube.DaemonSets) || metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) ||
		pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func (u *NodeUpgrade) mayDrain(ctx context.Context) (bool, error) {
	for _, needed := range []authorizationv1.ResourceAttributes{
		{Verb: "patch", Resource: "nodes", Name: u.Name},
		{Verb: "create", Resource: "pods", Subresource: "eviction"},
		{Verb: "get", Group: "apps", Resource: "daemonsets"},
	} {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &needed}}
		review, err := u.Client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		if err != nil {
			return false, fmt.Errorf("ask for the rights to drain: %w", err)
		}
		if !review.Status.Allowed {
			return false, nil
		}
	}
	return true, nil
}

// Drain cordons the node and evicts its pods, unless that has been done from elsewhere.
func (u *NodeUpgrade) Drain(ctx context.Context) error {
	if u.drained() {
		u.Progress.Printf("%s is already drained", u.Name)
		return nil
	}
	if err := u.Client.AwaitReady(ctx); err != nil {
		return err
	}
	if err := u.takeLock(ctx); err != nil {
		return err
	}
	// kubeadm takes minutes, in which somebody may have cordoned the Node for a reason of their own.
	object, err := u.Client.CoreV1().Nodes().Get(ctx, u.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("read Node %s: %w", u.Name, err)
	}
	if err := u.record(func(j *journal) { j.Cordoned = j.Cordoned || !object.Spec.Unschedulable }); err != nil {
		return err
	}
	return u.Client.Drain(ctx, u.Host.Gate, u.Name, u.Draining)
}

// Finish lifts this upgrade's cordon, and no other, gives back the cluster's lock, and forgets the upgrade.
func (u *NodeUpgrade) Finish(ctx context.Context) error {
	if !u.journal.Restarted {
		return outOfOrder("the new kubelet has not been started", "phase restart")
	}
	if u.journal.Cordoned {
		// The restarted kubelet may have restarted the API server in turn.
		if err := u.Client.AwaitReady(ctx); err != nil {
			return err
		}
		if err := u.Client.Uncordon(ctx, u.Host.Gate, u.Name); err != nil {
			return err
		}
	} else if u.object.Spec.Unschedulable {
		u.Progress.Printf("the cordon is not this command's, so it stays; lift it with `kubectl uncordon %s`", u.Name)
	}
	if err := clusterlock.EndUpgrade(ctx, u.Client, u.Host.Gate, u.holder()); err != nil {
		return err
	}
	if err := journalState.Remove(u.Host); err != nil {
		return err
	}
	u.begun = false
	return nil
}
