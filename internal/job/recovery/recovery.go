package recovery

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// The taint's value tells who set it, so that the watcher lifts only its own.
const (
	taintByPerson  = "nodeshutdown"
	taintByWatcher = "kubeadm-vsphere-watch"
)

// Recovery releases the volumes of a node whose VM is off. Each write follows a fresh proof.
type Recovery struct {
	Target
	Vouch Vouch
	// Verdict is the first judgement, with the findings of any later one that refused.
	Verdict *Verdict

	byWatcher bool
	// detaching is set once DeleteAttachments has run, so that Wait does nothing that was skipped.
	detaching bool
}

// Prove makes the first judgement. A refusal is its error.
func (r *Recovery) Prove(ctx context.Context) error {
	cluster, err := r.overview(ctx)
	if err != nil {
		return err
	}
	if _, err := r.prove(ctx); err != nil {
		return err
	}
	for _, alias := range r.aliases(cluster) {
		if kube.ReadyCondition(alias).Status != corev1.ConditionUnknown {
			r.Verdict.VM = Unknown
			return r.Verdict.refuse(checks.RecoverUnsafe, doubtf("power that VM off, and try again a minute later",
				"its VM %s runs the kubelet of Node %s, which has not been missed", r.uuid, alias.Name)).Findings.Err()
		}
	}
	return nil
}

func (r *Recovery) prove(ctx context.Context) (*Evidence, error) {
	e, v, err := r.judge(ctx, checks.RecoverUnsafe, func(e *Evidence) *Verdict { return JudgeRecovery(e, r.Vouch) })
	if v == nil {
		return nil, err
	}
	if r.Verdict == nil || err != nil {
		r.Verdict = v
	}
	return e, err
}

// Taint sets the out-of-service taint, on which the controller manager detaches without waiting for the kubelet.
func (r *Recovery) Taint(ctx context.Context) error {
	e, err := r.prove(ctx)
	if err != nil || e.node() == nil || outOfService(e.node()) != nil {
		return err
	}
	taint := corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: taintByPerson, Effect: corev1.TaintEffectNoExecute, TimeAdded: new(metav1.Now())}
	if r.byWatcher {
		taint.Value = taintByWatcher
	}
	return unlessGone(r.Client.PatchNode(ctx, r.Gate, "taint Node "+r.Name+" out of service", r.Name, func(node *corev1.Node) error {
		switch {
		case node.UID != e.node().UID || kube.Ready(node):
			return fmt.Errorf("node %s has come back or been replaced", r.Name)
		case outOfService(node) == nil:
			node.Spec.Taints = append(node.Spec.Taints, taint)
		}
		return nil
	}))
}

// DeletePods deletes the pods that hold volumes, without the grace period that no kubelet would end.
func (r *Recovery) DeletePods(ctx context.Context) error {
	e, err := r.prove(ctx)
	if err != nil {
		return err
	}
	for i, pod := range e.Cluster.PodsWithVolumes(r.Name) {
		if i > 0 {
			if _, err := r.prove(ctx); err != nil {
				return err
			}
		}
		// The UID keeps this from hitting a StatefulSet's replacement, which has the same name.
		options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
		if err := r.Gate.Do("delete pod "+pod.Namespace+"/"+pod.Name, func() error {
			return unlessReplaced(r.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options))
		}); err != nil {
			return err
		}
	}
	return nil
}

// DeleteAttachments asks the driver to detach, where no Node is left to carry the taint.
// An attachment stays until the driver itself takes its finalizer off.
func (r *Recovery) DeleteAttachments(ctx context.Context) error {
	e, err := r.prove(ctx)
	if err != nil {
		return err
	}
	r.detaching = true
	return r.deleteAttachments(ctx, e)
}

func (r *Recovery) deleteAttachments(ctx context.Context, e *Evidence) error {
	// While a pod wants its volume, the controller manager would only attach it again.
	if !r.detaching || e.node() != nil || len(e.Cluster.PodsWithVolumes(r.Name)) > 0 && !r.Gate.DryRun {
		return nil
	}
	for i, attachment := range e.Cluster.AttachmentsOf(r.Name) {
		if attachment.DeletionTimestamp != nil {
			continue
		}
		if i > 0 {
			if _, err := r.prove(ctx); err != nil {
				return err
			}
		}
		options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(attachment.UID))}
		if err := r.Gate.Do("delete VolumeAttachment "+attachment.Name+" of volume "+kube.VolumeName(attachment), func() error {
			return unlessReplaced(r.Client.StorageV1().VolumeAttachments().Delete(ctx, attachment.Name, options))
		}); err != nil {
			return err
		}
	}
	return nil
}

// Wait returns once the attachments are gone and vCenter shows their disks off the VM.
func (r *Recovery) Wait(ctx context.Context) error {
	return r.await(ctx, func() ([]string, error) {
		e, err := r.prove(ctx)
		if err != nil {
			return nil, err
		}
		// The cloud provider deletes the Node of a VM that is gone, and the taint with it.
		return r.remaining(e), r.deleteAttachments(ctx, e)
	})
}

func (r *Recovery) remaining(e *Evidence) []string {
	var left []string
	for _, pod := range e.Cluster.PodsWithVolumes(r.Name) {
		text := "pod " + pod.Namespace + "/" + pod.Name
		if len(pod.Finalizers) > 0 {
			text += " (held by the finalizer " + term.List(pod.Finalizers) + ")"
		}
		left = append(left, text)
	}
	for _, attachment := range e.Cluster.AttachmentsOf(r.Name) {
		left = append(left, describeAttachment(attachment))
	}
	// What vCenter shows of a VM on a fenced host no longer changes.
	if machine, _ := soleMachine(r.uuid, machinesOf(e.Topology, r.uuid)); len(left) == 0 && machine != nil && machine.reachable() {
		for _, volume := range e.volumesOn(machine) {
			left = append(left, "the disk of "+volume+" to leave VM "+machine.Path)
		}
	}
	return left
}

// ProveBack makes the judgement for Undo. A refusal is its error.
func (r *Recovery) ProveBack(ctx context.Context) (err error) {
	_, r.Verdict, err = r.judge(ctx, checks.RecoverUnsafe, judgeUndo)
	return err
}

// Undo lifts the taint, after a fresh proof.
func (r *Recovery) Undo(ctx context.Context) error {
	if err := r.ProveBack(ctx); err != nil || len(r.Verdict.Actions) == 0 {
		return err
	}
	return r.Client.PatchNode(ctx, r.Gate, "lift the out-of-service taint of Node "+r.Name, r.Name, func(node *corev1.Node) error {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeOutOfService })
		return nil
	})
}

func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// unlessReplaced is for a deletion with a UID, where a conflict means that the object is gone too.
func unlessReplaced(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return unlessGone(err)
}
