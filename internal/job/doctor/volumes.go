package doctor

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/fencing"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

func (d *diagnosis) checkVolumes() {
	if d.objects.Unread(kube.Nodes, kube.VolumeAttachments) != nil {
		return
	}
	d.holdsVolumes = map[string]bool{}
	held := map[string][]*storagev1.VolumeAttachment{}
	for i := range d.objects.VolumeAttachments {
		if attachment := &d.objects.VolumeAttachments[i]; attachment.Spec.Attacher == kube.CSIDriverName {
			held[attachment.Spec.NodeName] = append(held[attachment.Spec.NodeName], attachment)
			d.holdsVolumes[attachment.Spec.NodeName] = true
		}
	}
	volumeOn := map[string]string{}
	for _, volume := range d.objects.Volumes {
		if volume.Spec.CSI != nil && kube.Handle(&volume.Spec) != "" {
			volumeOn[kube.Handle(&volume.Spec)] = volume.Name
		}
	}

	evidence := d.indexEvidence()
	for _, n := range d.nodes {
		attachments := held[n.Name]
		delete(held, n.Name)
		if len(attachments) > 0 && n.dead() {
			n.explained = true
			d.reportStuckVolumes(evidence.of(n.Name, n.Node, attachments), "its kubelet is silent")
			continue
		}
		d.checkAttachments(n, attachments)
		d.checkDisks(n, attachments, volumeOn)
	}
	for _, name := range slices.Sorted(maps.Keys(held)) {
		d.reportStuckVolumes(evidence.of(name, nil, held[name]), "its Node is gone")
	}
}

// dead reports whether the kubelet has stopped. One that only reports a fault still unmounts volumes.
func (n *node) dead() bool {
	return n.vm != nil && n.vm.Power != bootstrap.PoweredOn || kube.ReadyCondition(n.Node).Status == corev1.ConditionUnknown
}

// reportStuckVolumes advises recover, and adds the reason if recover would refuse.
func (d *diagnosis) reportStuckVolumes(evidence *fencing.Evidence, state string) {
	name, volumes := evidence.Name, lists.Map(evidence.Attachments(), kube.VolumeName)
	message := fmt.Sprintf("holds %s, which no other node can attach: %s", term.List(volumes), state)
	fix := fmt.Sprintf("run `kubeadm-vsphere recover %s`", name)
	if !d.partial {
		verdict := fencing.JudgeRecovery(evidence)
		if verdict.Findings.Err() == nil {
			message += fmt.Sprintf(", and its VM %s is powered off", verdict.Path())
		} else {
			refusal := verdict.Findings[len(verdict.Findings)-1]
			message, fix = message+", but "+refusal.Message, refusal.Fix+"; then "+fix
		}
	}
	d.add(checks.VolumeStuck.Finding(name, message, fix))
}

// checkAttachments passes on what the driver could not do on a live node.
func (d *diagnosis) checkAttachments(n *node, attachments []*storagev1.VolumeAttachment) {
	for _, attachment := range attachments {
		if failure := attachment.Status.DetachError; failure != nil {
			cause, fix := explainFault(failure.Message, detachFaults)
			d.add(checks.VolumeStuck.Finding(n.Name,
				fmt.Sprintf("the CSI driver cannot detach %s: %s%s", kube.VolumeName(attachment), failure.Message, cause),
				fix))
		} else if failure := attachment.Status.AttachError; failure != nil && !attachment.Status.Attached {
			cause, fix := explainFault(failure.Message, attachFaults)
			d.add(warning(checks.VolumeStuck).Finding(n.Name,
				fmt.Sprintf("the CSI driver cannot attach %s: %s%s", kube.VolumeName(attachment), failure.Message, cause),
				fix))
		}
	}
}

// checkDisks finds volumes that only vCenter shows on a node, as after a finalizer was removed by hand.
func (d *diagnosis) checkDisks(n *node, attachments []*storagev1.VolumeAttachment, volumeOn map[string]string) {
	if n.vm == nil {
		return
	}
	for _, disk := range n.vm.Disks {
		volume := volumeOn[disk.ID]
		if volume != "" && !slices.ContainsFunc(attachments, func(a *storagev1.VolumeAttachment) bool { return kube.VolumeName(a) == volume }) {
			d.add(warning(checks.VolumeStuck).Finding(n.Name,
				fmt.Sprintf("VM %s has the disk of %s, and no VolumeAttachment says so; "+
					"no other node can attach it, and destroying the VM would delete it", n.vm.Path, volume),
				"if a second run says the same, detach the disk in vCenter and keep its files"))
		}
	}
}
