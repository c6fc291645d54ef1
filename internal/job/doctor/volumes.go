package doctor

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/fencing"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

func (d *diagnosis) checkVolumes() {
	if d.objects.Unread(kube.Nodes, kube.VolumeAttachments) != nil {
		return
	}
	held := map[string][]*storagev1.VolumeAttachment{}
	for i := range d.objects.VolumeAttachments {
		if attachment := &d.objects.VolumeAttachments[i]; attachment.Spec.Attacher == kube.CSIDriverName {
			held[attachment.Spec.NodeName] = append(held[attachment.Spec.NodeName], attachment)
		}
	}
	volumeOn := map[string]string{}
	for _, volume := range d.objects.Volumes {
		if volume.Spec.CSI != nil && kube.Handle(&volume.Spec) != "" {
			volumeOn[kube.Handle(&volume.Spec)] = volume.Name
		}
	}

	for _, n := range d.nodes {
		attachments := held[n.Name]
		delete(held, n.Name)
		if len(attachments) > 0 && n.dead() {
			n.explained = true
			d.reportStuckVolumes(n.Name, "its kubelet is silent", attachments)
			continue
		}
		d.checkAttachments(n, attachments)
		d.checkDisks(n, attachments, volumeOn)
	}
	for _, name := range slices.Sorted(maps.Keys(held)) {
		d.reportStuckVolumes(name, "its Node is gone", held[name])
	}
}

// dead reports whether the kubelet has stopped. One that only reports a fault still unmounts volumes.
func (n *node) dead() bool {
	return n.vm != nil && n.vm.Power != bootstrap.PoweredOn || kube.ReadyCondition(n.Node).Status == corev1.ConditionUnknown
}

// reportStuckVolumes advises recover, and adds the reason if recover would refuse.
func (d *diagnosis) reportStuckVolumes(name, state string, attachments []*storagev1.VolumeAttachment) {
	var volumes []string
	for _, attachment := range attachments {
		volumes = append(volumes, kube.VolumeName(attachment))
	}
	message := fmt.Sprintf("holds %s, which no other node can attach: %s", term.List(volumes), state)
	fix := fmt.Sprintf("run `kubeadm-vsphere recover %s`", name)
	if !d.partial {
		evidence := &fencing.Evidence{Name: name, Cluster: d.objects, Recorded: d.recordedIDs()[name], Topology: d.topology, Now: d.now}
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
		const fix = "mend what the driver names, and it tries again by itself; never remove the attachment's finalizer"
		if failure := attachment.Status.DetachError; failure != nil {
			d.add(checks.VolumeStuck.Finding(n.Name,
				fmt.Sprintf("the CSI driver cannot detach %s: %s", kube.VolumeName(attachment), failure.Message),
				fix))
		} else if failure := attachment.Status.AttachError; failure != nil && !attachment.Status.Attached {
			d.add(warning(checks.VolumeStuck).Finding(n.Name,
				fmt.Sprintf("the CSI driver cannot attach %s: %s", kube.VolumeName(attachment), failure.Message),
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
