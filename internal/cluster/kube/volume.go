package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// AnnotationAttachedTo is where the CSI attacher notes the BIOS UUID of the VM that it attached a volume to.
const AnnotationAttachedTo = "csi.alpha.kubernetes.io/node-id"

// AttachmentsOf returns the vSphere CSI driver's attachments that name a node.
func (s *Snapshot) AttachmentsOf(node string) []*storagev1.VolumeAttachment {
	var attachments []*storagev1.VolumeAttachment
	for i := range s.VolumeAttachments {
		if attachment := &s.VolumeAttachments[i]; attachment.Spec.NodeName == node && attachment.Spec.Attacher == CSIDriverName {
			attachments = append(attachments, attachment)
		}
	}
	return attachments
}

// VolumeName returns the name of an attachment's PersistentVolume or, for an inline volume, the attachment's own.
func VolumeName(attachment *storagev1.VolumeAttachment) string {
	if name := attachment.Spec.Source.PersistentVolumeName; name != nil {
		return *name
	}
	return attachment.Name
}

// Handle returns what vCenter knows a volume by: a first-class disk's id or, for
// an in-tree volume, its file. It is empty for a volume of another driver.
func Handle(volume *corev1.PersistentVolumeSpec) string {
	switch {
	case volume.CSI != nil && volume.CSI.Driver == CSIDriverName:
		return volume.CSI.VolumeHandle
	case volume.VsphereVolume != nil:
		return volume.VsphereVolume.VolumePath
	}
	return ""
}

// VolumeOn returns the name of the PersistentVolume that lives on a disk, or the empty string.
func (s *Snapshot) VolumeOn(disk bootstrap.Disk) string {
	for i := range s.Volumes {
		if handle := Handle(&s.Volumes[i].Spec); handle != "" && (handle == disk.ID || handle == disk.File) {
			return s.Volumes[i].Name
		}
	}
	return ""
}

// PodsWithVolumes returns the unfinished pods of a node that hold a vSphere
// volume, or a claim whose volume the snapshot does not show.
func (s *Snapshot) PodsWithVolumes(node string) []*corev1.Pod {
	type claim struct{ namespace, name string }
	foreign := map[claim]bool{}
	for i := range s.Volumes {
		if volume := &s.Volumes[i]; volume.Spec.ClaimRef != nil && volume.Status.Phase != corev1.VolumeReleased {
			// The volume of an earlier claim of that name may linger beside the present one.
			name := claim{volume.Spec.ClaimRef.Namespace, volume.Spec.ClaimRef.Name}
			soFar, seen := foreign[name]
			foreign[name] = Handle(&volume.Spec) == "" && (soFar || !seen)
		}
	}
	var pods []*corev1.Pod
	for i := range s.Pods {
		pod := &s.Pods[i]
		holds := func(volume corev1.Volume) bool {
			return volume.VsphereVolume != nil ||
				volume.PersistentVolumeClaim != nil && !foreign[claim{pod.Namespace, volume.PersistentVolumeClaim.ClaimName}] ||
				volume.Ephemeral != nil && !foreign[claim{pod.Namespace, pod.Name + "-" + volume.Name}]
		}
		finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if pod.Spec.NodeName == node && !finished && slices.ContainsFunc(pod.Spec.Volumes, holds) {
			pods = append(pods, pod)
		}
	}
	return pods
}
