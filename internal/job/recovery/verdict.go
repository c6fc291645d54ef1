package recovery

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// Verdict says what may be done about a node. With a finding of severity error it has no actions.
type Verdict struct {
	Node     string             `json:"node"`
	VM       State              `json:"vm"`
	Actions  []Action           `json:"actions"`
	Findings bootstrap.Findings `json:"-"`

	uuid    string
	machine *Machine
}

// Action is one change and what it is made to.
type Action struct {
	Action  string `json:"action"`
	Subject string `json:"subject"`
}

func (e *Evidence) newVerdict() (*Verdict, *doubt) {
	uuid, machine, unsure := e.identify()
	return &Verdict{Node: e.Name, VM: machine.state(), Actions: []Action{}, uuid: uuid, machine: machine}, unsure
}

func (v *Verdict) add(action, subject string) { v.Actions = append(v.Actions, Action{action, subject}) }

func (v *Verdict) refuse(check checks.Check, d *doubt) *Verdict {
	v.Actions = []Action{}
	v.Findings = append(v.Findings, check.Finding(v.Node, d.message, d.fix))
	return v
}

// Path returns the inventory path of the node's VM, or the empty string.
func (v *Verdict) Path() string {
	if v.machine == nil {
		return ""
	}
	return v.machine.Path
}

// JudgeRecovery lets a node's volumes go only on proof that nothing can write to them.
func JudgeRecovery(e *Evidence, vouch Vouch) *Verdict {
	v, unsure := e.newVerdict()
	if unsure == nil {
		v.VM, unsure = proveStopped(v.uuid, v.machine, vouch)
	}
	if unsure == nil {
		if unsure = e.heartbeat(vouch); unsure != nil && vouch != (Vouch{}) {
			v.VM = Unknown
		}
	}
	if unsure != nil {
		if node := e.node(); v.VM == Running && node != nil && outOfService(node) != nil {
			unsure.fix += "; the Node keeps its out-of-service taint until `kubeadm-vsphere recover --undo " + e.Name + "`"
		}
		return v.refuse(checks.RecoverUnsafe, unsure)
	}

	if node := e.node(); node != nil && outOfService(node) == nil {
		v.add("taint", e.Name)
	}
	for _, pod := range e.Cluster.PodsWithVolumes(e.Name) {
		v.add("delete-pod", pod.Namespace+"/"+pod.Name)
	}
	for _, attachment := range e.Cluster.AttachmentsOf(e.Name) {
		v.add("detach", kube.VolumeName(attachment))
	}
	v.Findings = e.unchecked()
	return v
}

// judgeUndo lets a recovered node back into service once its VM runs without the volumes that it had.
func judgeUndo(e *Evidence) *Verdict {
	v, unsure := e.newVerdict()
	node := e.node()
	if node == nil {
		return v.refuse(checks.RecoverUnsafe, doubtf("power the VM on: its kubelet registers a new Node, which has no such taint",
			"there is no Node to lift the taint from"))
	}
	taint := outOfService(node)
	if taint == nil {
		return v
	}
	if unsure != nil {
		return v.refuse(checks.RecoverUnsafe, unsure)
	}
	if v.VM != Running {
		return v.refuse(checks.RecoverUnsafe, doubtf("power the VM on and try again, or take the node out for good with `kubeadm-vsphere remove "+e.Name+"`",
			"its VM is not back: its state is %s", v.VM))
	}

	// A pod that tolerates the taint may have been given a volume since.
	var old, current []string
	for _, attachment := range e.Cluster.AttachmentsOf(e.Name) {
		if taint.TimeAdded != nil && attachment.CreationTimestamp.After(taint.TimeAdded.Time) && attachment.DeletionTimestamp == nil {
			current = append(current, kube.VolumeName(attachment))
		} else {
			old = append(old, kube.VolumeName(attachment))
		}
	}
	for _, volume := range e.volumesOn(v.machine) {
		if !slices.Contains(current, volume) && !slices.Contains(old, volume) {
			old = append(old, volume)
		}
	}
	if len(old) > 0 {
		return v.refuse(checks.RecoverUnsafe, doubtf("wait until the CSI driver has detached them; `kubeadm-vsphere doctor` says what holds it up",
			"it still has volumes from before it was recovered: %s", term.List(old)))
	}
	v.add("untaint", e.Name)
	v.Findings = e.unchecked()
	return v
}

func outOfService(node *corev1.Node) *corev1.Taint {
	for i, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeOutOfService && taint.Effect == corev1.TaintEffectNoExecute {
			return &node.Spec.Taints[i]
		}
	}
	return nil
}

// volumesOn names the cluster's PersistentVolumes whose disks vCenter shows on a machine.
func (e *Evidence) volumesOn(machine *Machine) []string {
	if machine == nil {
		return nil
	}
	var names []string
	for _, disk := range machine.Disks {
		if name := e.Cluster.VolumeOn(disk); name != "" {
			names = append(names, name)
		}
	}
	return names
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
