package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// standInAttacher does the part of the CSI driver's attacher: it moves disks in the simulator as the real controller
// manager's VolumeAttachments ask, and holds each with a finalizer until then. There is no node plugin, so a pod gets
// its volume attached and never mounted. A volume, its claim and its disk all have one name.
type standInAttacher struct {
	lab    *lab.Lab
	client kubernetes.Interface
}

const attacherFinalizer, attachedToAnnotation = "external-attacher/csi-vsphere-vmware-com", "csi.alpha.kubernetes.io/node-id"

func startStandInAttacher(t *testing.T, l *lab.Lab) *standInAttacher {
	t.Helper()
	driver := "{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: csi.vsphere.vmware.com}, spec: {attachRequired: true}}"
	l.Workstation.Pipe(t, driver, "kubectl", "apply", "-f", "-")
	a := &standInAttacher{l, l.Client(t)}
	var running sync.WaitGroup
	running.Go(func() {
		for ctx := t.Context(); ctx.Err() == nil; time.Sleep(300 * time.Millisecond) {
			// Like any controller, it meets a failure again at the next pass.
			if list, err := a.client.StorageV1().VolumeAttachments().List(ctx, metav1.ListOptions{}); err == nil {
				for i := range list.Items {
					_ = a.reconcile(ctx, &list.Items[i])
				}
			}
		}
	})
	t.Cleanup(running.Wait)
	return a
}

func (a *standInAttacher) reconcile(ctx context.Context, attachment *storagev1.VolumeAttachment) (err error) {
	attachments := a.client.StorageV1().VolumeAttachments()
	vm, disk := lab.Folder+"/"+attachment.Spec.NodeName, *attachment.Spec.Source.PersistentVolumeName
	switch {
	case attachment.DeletionTimestamp != nil:
		if err = a.lab.VCenter.DetachDisk(vm, disk); err == nil {
			attachment.Finalizers = nil
			_, err = attachments.Update(ctx, attachment, metav1.UpdateOptions{})
		}
	case len(attachment.Finalizers) == 0:
		attachment.Finalizers = []string{attacherFinalizer}
		metav1.SetMetaDataAnnotation(&attachment.ObjectMeta, attachedToAnnotation, a.lab.VCenter.UUID(vm))
		_, err = attachments.Update(ctx, attachment, metav1.UpdateOptions{})
	case !attachment.Status.Attached:
		if err = a.lab.VCenter.AttachDisk(vm, disk); err == nil {
			attachment.Status.Attached = true
			_, err = attachments.UpdateStatus(ctx, attachment, metav1.UpdateOptions{})
		}
	}
	return err
}

// claim starts a pod on a node that uses a volume, and makes the volume if need be.
func (a *standInAttacher) claim(t *testing.T, volume, node string) {
	t.Helper()
	a.lab.Workstation.Pipe(t, strings.NewReplacer("VOLUME", volume, "NODE", node, "IMAGE", lab.Busybox).Replace(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: VOLUME}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: csi.vsphere.vmware.com, volumeHandle: VOLUME}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: VOLUME}
spec: {volumeName: VOLUME, storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: VOLUME-on-NODE}
spec:
  nodeName: NODE
  volumes: [{name: data, persistentVolumeClaim: {claimName: VOLUME}}]
  containers: [{name: main, image: "IMAGE", volumeMounts: [{name: data, mountPath: /data}]}]
`), "kubectl", "apply", "-f", "-")
}

// waitUntilInUse returns once the volume is attached and the kubelet has told the controller manager that it uses it.
func (a *standInAttacher) waitUntilInUse(t *testing.T, volume, node string) {
	t.Helper()
	a.lab.WaitForNode(t, node, "uses "+volume, func(object *corev1.Node) error {
		if !strings.Contains(fmt.Sprint(object.Status.VolumesInUse), "^"+volume) {
			return fmt.Errorf("it uses %v", object.Status.VolumesInUse)
		}
		return a.isOn(t, volume, node)
	})
}

// places says whether the cluster, and whether vCenter, has a volume on a node.
func (a *standInAttacher) places(t *testing.T, volume, node string) (inCluster, inVCenter bool) {
	t.Helper()
	var list *storagev1.VolumeAttachmentList
	lab.Eventually(t, "the attachments can be listed", func() (err error) {
		list, err = a.client.StorageV1().VolumeAttachments().List(t.Context(), metav1.ListOptions{})
		return err
	})
	vm, _ := a.lab.VCenter.VM(lab.Folder + "/" + node)
	return slices.ContainsFunc(list.Items, func(attachment storagev1.VolumeAttachment) bool {
		return attachment.Spec.NodeName == node && *attachment.Spec.Source.PersistentVolumeName == volume
	}), slices.Contains(vm.Disks, volume)
}

func (a *standInAttacher) isOn(t *testing.T, volume, node string) error {
	t.Helper()
	if inCluster, inVCenter := a.places(t, volume, node); !inCluster || !inVCenter {
		return fmt.Errorf("%s on %s: attachment %t, disk %t", volume, node, inCluster, inVCenter)
	}
	return nil
}

// isOff also wants the disk's file to have survived.
func (a *standInAttacher) isOff(t *testing.T, volume, node string) error {
	t.Helper()
	_, err := os.Stat(a.lab.VCenter.DiskFile(volume))
	if inCluster, inVCenter := a.places(t, volume, node); inCluster || inVCenter {
		return errors.Join(err, fmt.Errorf("%s on %s: attachment %t, disk %t", volume, node, inCluster, inVCenter))
	}
	return err
}
