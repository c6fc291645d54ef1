package doctor

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/recovery"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
)

func (e *exam) checkVolumes() {
	if e.objects.Unread(kube.Nodes, kube.VolumeAttachments) != nil {
		return
	}
	held := map[string][]*storagev1.VolumeAttachment{}
	for i := range e.objects.VolumeAttachments {
		if attachment := &e.objects.VolumeAttachments[i]; attachment.Spec.Attacher == kube.CSIDriverName {
			held[attachment.Spec.NodeName] = append(held[attachment.Spec.NodeName], attachment)
		}
	}
	volumeOn := map[string]string{}
	for _, volume := range e.objects.Volumes {
		if volume.Spec.CSI != nil && kube.Handle(&volume.Spec) != "" {
			volumeOn[kube.Handle(&volume.Spec)] = volume.Name
		}
	}

	for _, n := range e.nodes {
		attachments := held[n.Name]
		delete(held, n.Name)
		if len(attachments) > 0 && n.dead() {
			n.explained = true
			e.raiseStuck(n.Name, "its kubelet is silent", attachments)
			continue
		}
		e.checkAttachments(n, attachments)
		e.checkDisks(n, attachments, volumeOn)
	}
	for _, name := range slices.Sorted(maps.Keys(held)) {
		e.raiseStuck(name, "its Node is gone", held[name])
	}
}

// dead tells a kubelet that has stopped from one that reports a fault, and still unmounts volumes.
func (n *node) dead() bool {
	return n.vm != nil && n.vm.Power != bootstrap.PoweredOn || kube.ReadyCondition(n.Node).Status == corev1.ConditionUnknown
}

// raiseStuck asks what recover would do, so that the advice is never one that it refuses without a word.
func (e *exam) raiseStuck(name, state string, attachments []*storagev1.VolumeAttachment) {
	var volumes []string
	for _, attachment := range attachments {
		volumes = append(volumes, kube.VolumeName(attachment))
	}
	message, fix := fmt.Sprintf("holds %s, which no other node can attach: %s", term.List(volumes), state), fmt.Sprintf("run `kubeadm-vsphere recover %s`", name)
	if !e.partial {
		evidence := &recovery.Evidence{Name: name, Cluster: e.objects, Recorded: e.recorded()[name], Topology: e.topology, Now: e.now}
		verdict := recovery.JudgeRecovery(evidence, recovery.Vouch{})
		if verdict.Findings.Err() == nil {
			message += fmt.Sprintf(", and its VM %s is powered off", verdict.Path())
		} else {
			refusal := verdict.Findings[len(verdict.Findings)-1]
			message, fix = message+", but "+refusal.Message, refusal.Fix+"; then "+fix
		}
	}
	e.raise(checks.VolumeStuck, name, fix, "%s", message)
}

// checkAttachments passes on what the driver could not do on a live node.
func (e *exam) checkAttachments(n *node, attachments []*storagev1.VolumeAttachment) {
	for _, attachment := range attachments {
		const fix = "mend what the driver names, and it tries again by itself; never remove the attachment's finalizer"
		if failure := attachment.Status.DetachError; failure != nil {
			e.raise(checks.VolumeStuck, n.Name, fix, "the CSI driver cannot detach %s: %s", kube.VolumeName(attachment), failure.Message)
		} else if failure := attachment.Status.AttachError; failure != nil && !attachment.Status.Attached {
			e.raise(warning(checks.VolumeStuck), n.Name, fix, "the CSI driver cannot attach %s: %s", kube.VolumeName(attachment), failure.Message)
		}
	}
}

// checkDisks finds volumes that only vCenter shows on a node, as after a finalizer was removed by hand.
func (e *exam) checkDisks(n *node, attachments []*storagev1.VolumeAttachment, volumeOn map[string]string) {
	if n.vm == nil {
		return
	}
	for _, disk := range n.vm.Disks {
		volume := volumeOn[disk.ID]
		if volume != "" && !slices.ContainsFunc(attachments, func(a *storagev1.VolumeAttachment) bool { return kube.VolumeName(a) == volume }) {
			e.raise(warning(checks.VolumeStuck), n.Name, "if a second run says the same, detach the disk in vCenter and keep its files",
				"VM %s has the disk of %s, and no VolumeAttachment says so; no other node can attach it, and destroying the VM would delete it", n.vm.Path, volume)
		}
	}
}
