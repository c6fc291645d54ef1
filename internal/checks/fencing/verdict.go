package fencing

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// Verdict says what may be done about a node. With a finding of severity error it has no actions.
type Verdict struct {
	*Evidence
	// UUID is that of the node's VM. It is empty unless every record agrees on it.
	UUID     string
	VM       State
	Actions  []Action
	Findings bootstrap.Findings

	// machine is nil unless vCenter shows exactly one.
	machine *machine
	// check is the one that a refusal raises.
	check checks.Check
}

// Action is one change and what it is made to.
type Action struct{ Action, Subject string }

// judge runs a rule, which adds the actions to the verdict or returns the reason to refuse.
func (e *Evidence) judge(check checks.Check, rule func(*Verdict) error) *Verdict {
	v := &Verdict{Evidence: e, VM: Unknown, check: check}
	if reason := rule(v); reason != nil {
		_ = v.Refuse(reason) // the caller finds it in Findings
	} else {
		v.Findings = e.notChecked()
	}
	return v
}

// findVM sets the node's UUID, its VM and that VM's state, or says why they are uncertain.
func (v *Verdict) findVM() (reason error) {
	if reason := v.checkRecordsAgree(); reason != nil {
		return reason
	}
	v.UUID = v.claimedUUID()
	v.machine, reason = soleMachine(v.UUID, machinesOf(v.Topology, v.UUID))
	v.VM = v.machine.state()
	return reason
}

// Add adds an action.
func (v *Verdict) Add(action, subject string) { v.Actions = append(v.Actions, Action{action, subject}) }

// Refuse drops the actions, adds a finding with the reason and its fix, and returns the refusal.
func (v *Verdict) Refuse(reason error) error {
	v.Actions = nil
	v.Findings = append(v.Findings, v.check.Finding(v.Name, reason.Error(), diag.Fix(reason)))
	return v.Findings.Err()
}

// Path returns the inventory path of the node's VM, or the empty string.
func (v *Verdict) Path() string {
	if v.machine == nil {
		return ""
	}
	return v.machine.Path
}

// JudgeRecovery lets a node's volumes go only on proof that nothing can write to them.
func JudgeRecovery(e *Evidence) *Verdict { return e.judge(checks.RecoverUnsafe, planRecovery) }

func planRecovery(v *Verdict) error {
	if reason := v.findVM(); reason != nil {
		return reason
	}
	tainted := OutOfService(v.Node()) != nil
	if reason := v.proveStopped(); reason != nil && v.VM == Running && tainted {
		return diag.WithFix(reason, "the Node keeps its out-of-service taint until `kubeadm-vsphere recover --undo "+v.Name+"`")
	} else if reason != nil {
		return reason
	}
	if reason := v.checkKubeletSilent(); reason != nil {
		if v.Override.given() {
			v.VM = Unknown
		}
		return reason
	}

	if v.Node() != nil && !tainted {
		v.Add("taint", v.Name)
	}
	for _, pod := range v.Pods() {
		v.Add("delete-pod", pod.Namespace+"/"+pod.Name)
	}
	for _, attachment := range v.Attachments() {
		v.Add("detach", kube.VolumeName(attachment))
	}
	return nil
}

// JudgeUndo lets a recovered node back into service once its VM runs without the volumes that it had.
func JudgeUndo(e *Evidence) *Verdict { return e.judge(checks.RecoverUnsafe, planUndo) }

func planUndo(v *Verdict) error {
	reason, taint := v.findVM(), OutOfService(v.Node())
	switch {
	case v.Node() == nil:
		return diag.WithFix(errors.New("there is no Node to lift the taint from"),
			"power the VM on: its kubelet registers a new Node, which has no such taint")
	case taint == nil:
		return nil
	case reason != nil:
		return reason
	case v.VM != Running:
		return diag.WithFix(fmt.Errorf("its VM is not back: its state is %s", v.VM),
			"power the VM on and try again, or take the node out for good with `kubeadm-vsphere remove "+v.Name+"`")
	}

	// A pod that tolerates the taint may have been given a volume since.
	var old, current []string
	for _, attachment := range v.Attachments() {
		if taint.TimeAdded != nil && attachment.CreationTimestamp.After(taint.TimeAdded.Time) && attachment.DeletionTimestamp == nil {
			current = append(current, kube.VolumeName(attachment))
		} else {
			old = append(old, kube.VolumeName(attachment))
		}
	}
	for _, disk := range v.machine.Disks {
		if volume := v.Cluster.VolumeOn(disk); volume != "" && !slices.Contains(current, volume) && !slices.Contains(old, volume) {
			old = append(old, volume)
		}
	}
	if len(old) > 0 {
		return diag.WithFix(fmt.Errorf("it still has volumes from before it was recovered: %s", term.List(old)),
			"wait until the CSI driver has detached them; `kubeadm-vsphere doctor` says what holds it up")
	}
	v.Add("untaint", v.Name)
	return nil
}

// OutOfService returns the out-of-service taint of a Node, which may be nil, or nil if it has none.
func OutOfService(node *corev1.Node) *corev1.Taint {
	if node == nil {
		return nil
	}
	for i, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeOutOfService && taint.Effect == corev1.TaintEffectNoExecute {
			return &node.Spec.Taints[i]
		}
	}
	return nil
}

// Unreleased lists what a recovery still waits for.
func (v *Verdict) Unreleased() []string {
	var left []string
	// First, since a long list is cut short and the rest does not end without it.
	if v.machine != nil && v.machine.hostLost() && len(v.Attachments()) > 0 {
		left = append(left, "host "+v.machine.ESXi.Name+" (vCenter changes no VM on a host that it does not reach; "+
			"if the host stays down, remove it from vCenter's inventory and run recover with --vm-deleted)")
	}
	for _, pod := range v.Pods() {
		text := "pod " + pod.Namespace + "/" + pod.Name
		if len(pod.Finalizers) > 0 {
			text += " (held by the finalizer " + term.List(pod.Finalizers) + ")"
		}
		left = append(left, text)
	}
	for _, attachment := range v.Attachments() {
		left = append(left, describeAttachment(attachment))
	}
	// What vCenter shows of a VM on a fenced host no longer changes.
	if len(left) > 0 || v.machine == nil || !v.machine.reachable() {
		return left
	}
	for _, disk := range v.machine.Disks {
		if volume := v.Cluster.VolumeOn(disk); volume != "" {
			left = append(left, "the disk of "+volume+" to leave VM "+v.Path())
		}
	}
	return left
}

// describeAttachment names an attachment's volume, and what holds up its detach.
func describeAttachment(attachment *storagev1.VolumeAttachment) string {
	text := "the attachment of " + kube.VolumeName(attachment)
	switch {
	case attachment.Status.DetachError != nil:
		return text + " (the driver says: " + attachment.Status.DetachError.Message + ")"
	case attachment.DeletionTimestamp != nil:
		return text + " (the driver has been asked to detach it)"
	}
	return text
}
