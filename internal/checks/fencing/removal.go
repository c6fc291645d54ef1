package fencing

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// JudgeRemoval lets a node go if it can be drained, or if it is proved stopped and holds nothing.
func JudgeRemoval(e *Evidence) *Verdict { return e.judge(checks.RemoveUnsafe, planRemoval) }

func planRemoval(v *Verdict) error {
	if reason := v.findVM(); reason != nil {
		return reason
	}
	if reason := v.proveDrainableOrStopped(); reason != nil {
		return reason
	}
	drainable := v.Node() != nil && kube.Ready(v.Node())
	if held := v.HeldVolumes(); !drainable && len(held) > 0 {
		fix := "power the VM off and run `kubeadm-vsphere recover " + v.Name + "` first"
		if len(v.Unreleased()) == 0 {
			fix = "detach those disks from the VM in vCenter, and keep their files (govc device.remove -vm PATH -keep DISK)"
		}
		return diag.WithFix(fmt.Errorf("no kubelet can release what it still holds: %s", term.List(held)), fix)
	}
	if local := v.localVolumes(); v.VM != Deleted && len(local) > 0 {
		return diag.WithFix(fmt.Errorf("destroying the VM would lose the volumes on its own disks: %s", term.List(local)),
			"copy what you need, then delete their claims and the PersistentVolumes")
	}
	if daemons := v.daemonsWithVolumes(); len(daemons) > 0 {
		return diag.WithFix(fmt.Errorf("no drain frees the volumes of DaemonSet %s", term.List(daemons)),
			"keep it off this node with a node selector or affinity first")
	}

	if drainable {
		v.Add("drain", v.Name)
	}
	for _, attachment := range v.Attachments() {
		v.Add("detach", kube.VolumeName(attachment))
	}
	return nil
}

func (v *Verdict) proveDrainableOrStopped() error {
	if v.VM == Running && !v.Override.given() {
		// A VM that runs on after its Node was deleted is what an interrupted removal leaves.
		if v.Node() == nil || kube.Ready(v.Node()) {
			return nil
		}
		return diag.WithFix(fmt.Errorf("the Node is not Ready, so it cannot be drained, and VM %s may still be running its pods", v.Path()),
			"repair the node, or power the VM off and try again")
	}
	reason := v.proveStopped()
	if reason != nil && v.machine != nil && v.machine.hostLost() {
		// remove takes no --host-fenced, so the fix that names it is dropped.
		reason = diag.WithFix(errors.New(reason.Error()),
			"reconnect the host; if it is dead, run `kubeadm-vsphere recover`, remove the VM from the inventory and pass --vm-deleted")
	}
	return cmp.Or(reason, v.checkKubeletSilent())
}

// HeldVolumes lists all that destroying the VM would take with it. That is any disk
// but the VM's own, whether or not this cluster has a PersistentVolume for it.
func (v *Verdict) HeldVolumes() []string {
	var held []string
	for _, attachment := range v.Attachments() {
		held = append(held, describeAttachment(attachment))
	}
	for _, pod := range v.Pods() {
		held = append(held, "the volumes of pod "+pod.Namespace+"/"+pod.Name)
	}
	if len(held) > 0 || v.machine == nil {
		return held
	}
	for _, disk := range v.machine.Disks {
		if volume := v.Cluster.VolumeOn(disk); volume != "" {
			held = append(held, fmt.Sprintf("the disk of %s on VM %s", volume, v.Path()))
		} else {
			held = append(held,
				fmt.Sprintf("disk %s (%s) on VM %s, which no PersistentVolume names; detach it in vCenter", disk.ID, disk.File, v.Path()))
		}
	}
	for _, disk := range v.machine.PlainDisks {
		if volume := v.Cluster.VolumeOn(bootstrap.Disk{File: disk.File}); volume != "" {
			held = append(held, fmt.Sprintf("the disk of %s on VM %s", volume, v.Path()))
		} else if !disk.Own {
			held = append(held, fmt.Sprintf("disk %s on VM %s, which lies outside the VM's folder; detach it in vCenter", disk.File, v.Path()))
		}
	}
	return held
}

// localVolumes names the claimed volumes of other drivers that only this node can reach.
func (e *Evidence) localVolumes() (names []string) {
	hostname := e.Name
	if node := e.Node(); node != nil {
		hostname = cmp.Or(node.Labels[corev1.LabelHostname], hostname)
	}
	allowsOthers := func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(slices.Concat(term.MatchExpressions, term.MatchFields), func(r corev1.NodeSelectorRequirement) bool {
			return r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 && (r.Values[0] == e.Name || r.Values[0] == hostname)
		})
	}
	for i := range e.Cluster.Volumes {
		spec := &e.Cluster.Volumes[i].Spec
		if spec.ClaimRef == nil || kube.Handle(spec) != "" || spec.NodeAffinity == nil || spec.NodeAffinity.Required == nil {
			continue
		}
		if !slices.ContainsFunc(spec.NodeAffinity.Required.NodeSelectorTerms, allowsOthers) {
			names = append(names, e.Cluster.Volumes[i].Name)
		}
	}
	return names
}

// daemonsWithVolumes names the DaemonSets whose pod holds a volume on the node, and is not leaving.
func (e *Evidence) daemonsWithVolumes() (names []string) {
	for _, pod := range e.Pods() {
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind == string(kube.DaemonSets) && pod.DeletionTimestamp == nil {
			names = append(names, pod.Namespace+"/"+owner.Name)
		}
	}
	return names
}
