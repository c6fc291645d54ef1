package upgrade

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/clusterlock"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// CheckDrain finds what would stop the drain, so that the upgrade stops before its first change.
func (t *Turn) CheckDrain(ctx context.Context) (bootstrap.Findings, error) {
	name := t.Local.Name
	if t.drained() {
		return nil, nil
	}
	allowed, err := t.mayDrain(ctx)
	if err != nil {
		return nil, err
	}
	if !allowed {
		return bootstrap.Findings{checks.DrainNeeded.Finding(name, "must be drained before its kubelet is replaced, and has not the rights to drain itself",
			fmt.Sprintf("from elsewhere run `kubectl drain %[1]s --ignore-daemonsets`, then this command again, then `kubectl uncordon %[1]s`; or pass an administrator's --kubeconfig", name))}, nil
	}
	reasons, err := t.Client.Undrainable(ctx, name, t.Draining)
	if err != nil || len(reasons) == 0 {
		return nil, err
	}
	return bootstrap.Findings{checks.DrainNeeded.Finding(name, "holds pods that a drain would destroy: "+strings.Join(reasons, "; "),
		"move or delete them, or allow it with --delete-emptydir-data and --force")}, nil
}

// drained reports whether the Node was cordoned, and held only pods that a drain leaves, when it was read.
func (t *Turn) drained() bool {
	if !t.object.Spec.Unschedulable || t.objects.Unread(kube.Pods) != nil {
		return false
	}
	for i := range t.objects.Pods {
		if pod := &t.objects.Pods[i]; pod.Spec.NodeName == t.Local.Name && !outlastsDrain(pod) {
			return false
		}
	}
	return true
}

func outlastsDrain(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == string(kube.DaemonSets) || metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) ||
		pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func (t *Turn) mayDrain(ctx context.Context) (bool, error) {
	for _, needed := range []authorizationv1.ResourceAttributes{
		{Verb: "patch", Resource: "nodes", Name: t.Local.Name},
		{Verb: "create", Resource: "pods", Subresource: "eviction"},
		{Verb: "get", Group: "apps", Resource: "daemonsets"},
	} {
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &needed}}
		review, err := t.Client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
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
func (t *Turn) Drain(ctx context.Context) error {
	if t.drained() {
		t.Local.Progress.Printf("%s is already drained", t.Local.Name)
		return nil
	}
	if err := t.Client.AwaitReady(ctx); err != nil {
		return err
	}
	if err := t.takeLock(ctx); err != nil {
		return err
	}
	// kubeadm takes minutes, in which somebody may have cordoned the Node for a reason of their own.
	object, err := t.Client.CoreV1().Nodes().Get(ctx, t.Local.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("read Node %s: %w", t.Local.Name, err)
	}
	if err := t.record(func(j *journal) { j.Cordoned = j.Cordoned || !object.Spec.Unschedulable }); err != nil {
		return err
	}
	return t.Client.Drain(ctx, t.host.Gate, t.Local.Name, t.Draining)
}

// Finish lifts this upgrade's cordon, and no other, gives back the cluster's lock, and forgets the upgrade.
func (t *Turn) Finish(ctx context.Context) error {
	if !t.journal.Restarted {
		return diag.Inputf("the new kubelet has not been started: run the phase restart first")
	}
	if t.journal.Cordoned {
		if err := uncordon(ctx, t.Client, t.host.Gate, t.Local.Name); err != nil {
			return err
		}
	} else if t.object.Spec.Unschedulable {
		t.Local.Progress.Printf("the cordon is not this command's, so it stays; lift it with `kubectl uncordon %s`", t.Local.Name)
	}
	if err := clusterlock.EndUpgrade(ctx, t.Client, t.host.Gate, t.holder()); err != nil {
		return err
	}
	if err := journalState.Remove(t.host); err != nil {
		return err
	}
	t.begun = false
	return nil
}
