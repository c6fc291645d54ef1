// Package recovery releases the volumes of a node whose VM is proved off, on request or unattended.
package recovery

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/fencing"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// The taint's value tells who set it, so that the watcher lifts only its own.
const (
	taintByPerson  = "nodeshutdown"
	taintByWatcher = "kubeadm-vsphere-watch"
)

// Recovery releases the volumes of a node whose VM is off. Each write follows a fresh proof.
type Recovery struct {
	fencing.Target
	// Verdict is the first judgement, or a later one that refused.
	Verdict *fencing.Verdict

	byWatcher bool
	// detaching is set once DeleteAttachments has run, so that Wait does nothing that was skipped.
	detaching bool
}

// Step is one step of a recovery that writes.
type Step struct {
	Name, Summary string
	Run           func(*Recovery, context.Context) error
}

// ReleaseSteps lists the writes that release the volumes, in order. They are recover's phases, and the watcher runs them too.
var ReleaseSteps = []Step{
	{"taint", "Set the out-of-service taint", (*Recovery).Taint},
	{"pods", "Force-delete the pods that hold volumes", (*Recovery).DeletePods},
	{"attachments", "With no Node to taint, delete the attachments", (*Recovery).DeleteAttachments},
}

// Prove makes the first judgement. A refusal is its error.
func (r *Recovery) Prove(ctx context.Context) error {
	cluster, err := r.ReadCluster(ctx)
	if err != nil {
		return err
	}
	if _, err := r.judge(ctx); err != nil {
		return err
	}
	return r.checkNoOtherKubelet(cluster)
}

// checkNoOtherKubelet follows the first judgement. The snapshot holds all Nodes.
func (r *Recovery) checkNoOtherKubelet(cluster *kube.Snapshot) error {
	for _, other := range r.OtherNodes(cluster) {
		if kube.ReadyCondition(&other).Status != corev1.ConditionUnknown {
			r.Verdict.VM = fencing.Unknown
			return r.Verdict.Refuse(diag.WithFix(
				fmt.Errorf("its VM %s runs the kubelet of Node %s, which has not been missed", r.Verdict.UUID, other.Name),
				"power that VM off, and try again a minute later"))
		}
	}
	return nil
}

func (r *Recovery) judge(ctx context.Context) (*fencing.Verdict, error) {
	v, err := r.Judge(ctx, fencing.JudgeRecovery)
	if v != nil && (r.Verdict == nil || err != nil) {
		r.Verdict = v
	}
	return v, err
}

// Taint sets the out-of-service taint, on which the controller manager detaches without waiting for the kubelet.
func (r *Recovery) Taint(ctx context.Context) error {
	v, err := r.judge(ctx)
	if err != nil || v.Node() == nil || fencing.OutOfService(v.Node()) != nil {
		return err
	}
	taint := corev1.Taint{
		Key: corev1.TaintNodeOutOfService, Value: taintByPerson, Effect: corev1.TaintEffectNoExecute, TimeAdded: new(metav1.Now()),
	}
	if r.byWatcher {
		taint.Value = taintByWatcher
	}
	return kube.IgnoreNotFound(r.Client.PatchNode(ctx, r.Gate, "taint Node "+r.Name+" out of service", r.Name, func(node *corev1.Node) error {
		switch {
		case node.UID != v.Node().UID || kube.Ready(node):
			return fmt.Errorf("node %s has come back or been replaced", r.Name)
		case fencing.OutOfService(node) == nil:
			node.Spec.Taints = append(node.Spec.Taints, taint)
		}
		return nil
	}))
}

// DeletePods deletes the pods that hold volumes, without the grace period that no kubelet would end.
func (r *Recovery) DeletePods(ctx context.Context) error {
	v, err := r.judge(ctx)
	if err != nil {
		return err
	}
	return deleteEach(ctx, r, v.Pods(), func(pod *corev1.Pod, options metav1.DeleteOptions) error {
		options.GracePeriodSeconds = new(int64(0))
		return r.Gate.Do("delete pod "+pod.Namespace+"/"+pod.Name, func() error {
			return r.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options)
		})
	})
}

// DeleteAttachments asks the driver to detach, where no Node is left to carry the taint.
// An attachment stays until the driver itself takes its finalizer off.
func (r *Recovery) DeleteAttachments(ctx context.Context) error {
	v, err := r.judge(ctx)
	if err != nil {
		return err
	}
	r.detaching = true
	return r.deleteAttachments(ctx, v)
}

func (r *Recovery) deleteAttachments(ctx context.Context, v *fencing.Verdict) error {
	// While a pod wants its volume, the controller manager would only attach it again.
	if !r.detaching || v.Node() != nil || len(v.Pods()) > 0 && !r.Gate.DryRun {
		return nil
	}
	attachments := slices.DeleteFunc(v.Attachments(), func(a *storagev1.VolumeAttachment) bool { return a.DeletionTimestamp != nil })
	return deleteEach(ctx, r, attachments, func(attachment *storagev1.VolumeAttachment, options metav1.DeleteOptions) error {
		return r.Gate.Do("delete VolumeAttachment "+attachment.Name+" of volume "+kube.VolumeName(attachment), func() error {
			return r.Client.StorageV1().VolumeAttachments().Delete(ctx, attachment.Name, options)
		})
	})
}

// deleteEach deletes objects, of which the first has just been judged, with a fresh proof before each of the others.
func deleteEach[T metav1.Object](ctx context.Context, r *Recovery, objects []T, remove func(T, metav1.DeleteOptions) error) error {
	for i, object := range objects {
		if i > 0 {
			if _, err := r.judge(ctx); err != nil {
				return err
			}
		}
		// The UID keeps this from hitting a replacement of the same name, such as a StatefulSet's. So a conflict means gone, too.
		err := remove(object, *metav1.NewPreconditionDeleteOptions(string(object.GetUID())))
		if kube.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}

// Wait returns once the attachments are gone and vCenter shows their disks off the VM.
func (r *Recovery) Wait(ctx context.Context) error {
	for _, attachment := range r.Verdict.Attachments() {
		r.Gate.Expect("wait for the CSI driver to detach volume " + kube.VolumeName(attachment))
	}
	return r.Await(ctx, func() ([]string, error) {
		v, err := r.judge(ctx)
		if err != nil {
			return nil, err
		}
		// The cloud provider deletes the Node of a VM that is gone, and the taint with it.
		return v.Unreleased(), r.deleteAttachments(ctx, v)
	})
}

// ProveBack makes the judgement for Undo. A refusal is its error.
func (r *Recovery) ProveBack(ctx context.Context) (err error) {
	r.Verdict, err = r.Judge(ctx, fencing.JudgeUndo)
	return err
}

// Undo lifts the taint, after a fresh proof.
func (r *Recovery) Undo(ctx context.Context) error {
	if err := r.ProveBack(ctx); err != nil || len(r.Verdict.Actions) == 0 {
		return err
	}
	return r.Client.PatchNode(ctx, r.Gate, "lift the out-of-service taint of Node "+r.Name, r.Name, func(node *corev1.Node) error {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService })
		return nil
	})
}
