package restore

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

// CompareAttachments holds each Node's attachments against the disks that its VM has now. vms has the Nodes' VMs.
func CompareAttachments(objects *kube.Snapshot, vms *bootstrap.Topology) (findings bootstrap.Findings) {
	for i := range objects.Nodes {
		node := &objects.Nodes[i]
		vm, _ := stateOf(vms, identity.BoundUUID(node))
		disks := cmp.Or(vm, &bootstrap.VM{}).Disks
		attachments := objects.AttachmentsOf(node.Name)
		for _, disk := range disks {
			volume := objects.VolumeOn(disk)
			isNamed := func(a *storagev1.VolumeAttachment) bool { return kube.VolumeName(a) == volume }
			if volume == "" {
				findings = append(findings, checks.VolumeMismatch.Finding(disk.ID,
					fmt.Sprintf("is attached to the VM of %s as %s, and the restored cluster has no PersistentVolume for it", node.Name, disk.File),
					"make a PersistentVolume with this volumeHandle to use it again; or, once nothing has it mounted, detach it in vCenter"))
			} else if !slices.ContainsFunc(attachments, isNamed) {
				findings = append(findings, checks.VolumeMismatch.Finding(volume,
					"is attached to the VM of "+node.Name+", and the restored cluster does not know that, so no other node can have it",
					"once nothing there has it mounted, detach "+disk.File+" in vCenter, and keep the file"))
			}
		}
		for _, attachment := range attachments {
			volume := kube.VolumeName(attachment)
			isThere := slices.ContainsFunc(disks, func(disk bootstrap.Disk) bool { return objects.VolumeOn(disk) == volume })
			if attachment.Status.Attached && !isThere && !isFileVolume(objects, volume) {
				findings = append(findings, checks.VolumeMismatch.Finding(volume,
					"is attached to "+node.Name+" in the restored cluster, and that VM does not have the disk",
					"delete VolumeAttachment "+attachment.Name+", and Kubernetes attaches it anew where it is needed"))
			}
		}
	}
	return findings
}

// isFileVolume reports whether a volume is a share, which is never a disk of a VM.
func isFileVolume(objects *kube.Snapshot, name string) bool {
	return slices.ContainsFunc(objects.Volumes, func(v corev1.PersistentVolume) bool {
		return v.Name == name && strings.HasPrefix(kube.Handle(&v.Spec), "file:")
	})
}

// HasCSIVolumes reports whether any PersistentVolume is the vSphere CSI driver's.
func HasCSIVolumes(objects *kube.Snapshot) bool {
	return slices.ContainsFunc(objects.Volumes, isCSIVolume)
}

func isCSIVolume(volume corev1.PersistentVolume) bool {
	return volume.Spec.CSI != nil && kube.Handle(&volume.Spec) != ""
}

// CompareVolumes holds the PersistentVolumes against all volumes of vCenter. csi may be nil.
func CompareVolumes(objects *kube.Snapshot, volumes []vcenter.Volume, csi *bootstrap.CSI) (findings bootstrap.Findings) {
	clusterID := cmp.Or(csi, &bootstrap.CSI{}).ClusterID
	unclaimed := map[string]vcenter.Volume{}
	for _, volume := range volumes {
		unclaimed[volume.ID] = volume
	}
	// The driver may have made its ID up, and then only the volumes that both sides know tell it.
	ownIDs := []string{clusterID}
	for _, object := range lists.Filter(objects.Volumes, isCSIVolume) {
		volume, exists := unclaimed[kube.Handle(&object.Spec)]
		delete(unclaimed, volume.ID)
		if !exists {
			findings = append(findings, checks.VolumeMismatch.Finding(object.Name,
				"is a PersistentVolume of the restored cluster, and vCenter has no volume "+kube.Handle(&object.Spec),
				"if it was deleted after the backup, delete its claim, and restore its data from elsewhere"))
		} else if clusterID == "" && len(volume.Clusters) == 1 {
			ownIDs = lists.Union(ownIDs, volume.Clusters...)
		}
	}
	for _, volume := range volumes {
		isOwn := slices.ContainsFunc(volume.Clusters, func(id string) bool { return id != "" && slices.Contains(ownIDs, id) })
		if _, left := unclaimed[volume.ID]; left && isOwn {
			findings = append(findings, checks.VolumeMismatch.Finding(volume.ID,
				fmt.Sprintf("is this cluster's volume %.200q in vCenter, and the restored cluster has no PersistentVolume for it", volume.Name),
				"make a PersistentVolume with this volumeHandle to use its data again, or delete the disk in vCenter"))
		}
	}
	return findings
}
