// Package intree finds what still depends on Kubernetes' own vSphere volume plugin.
package intree

import (
	"fmt"
	"slices"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const provisioner = "kubernetes.io/vsphere-volume"

// UnservedVolumes reports in-tree vSphere volumes and classes, unless the CSI driver is there to take their calls.
func UnservedVolumes(objects *kube.Snapshot) bootstrap.Findings {
	var names, users []string
	use := func(kind, name string) { names, users = append(names, name), append(users, kind+" "+name) }
	for _, volume := range objects.Volumes {
		if volume.Spec.VsphereVolume != nil {
			use("PersistentVolume", volume.Name)
		}
	}
	for _, class := range objects.StorageClasses {
		if class.Provisioner == provisioner {
			use("StorageClass", class.Name)
		}
	}
	for _, pod := range objects.Pods {
		for _, volume := range pod.Spec.Volumes {
			if volume.VsphereVolume != nil {
				use("Pod", pod.Namespace+"/"+pod.Name)
			}
		}
	}
	why := whyNoCSI(objects)
	if len(names) == 0 || why == "" {
		return nil
	}
	return bootstrap.Findings{checks.InTreeVolumes.Finding(names[0],
		fmt.Sprintf("the in-tree vSphere volume plugin is used by %s. From 1.25 on only the CSI driver serves it, and %s",
			term.List(slices.Compact(users)), why),
		"add `csi: {clusterID: ...}` to cluster.yaml, with a new ID that is unique in the vCenter, run `kubeadm-vsphere apply` "+
			"(`migrate`, while the in-tree provider runs), and wait until the driver runs on every node")}
}

// whyNoCSI says what speaks against a working CSI driver, or is empty.
func whyNoCSI(objects *kube.Snapshot) string {
	controller := objects.CSIController()
	declared := slices.ContainsFunc(objects.CSIDrivers, func(driver storagev1.CSIDriver) bool { return driver.Name == kube.CSIDriverName })
	var without []string
	for _, node := range objects.CSINodes {
		if !slices.ContainsFunc(node.Spec.Drivers, func(driver storagev1.CSINodeDriver) bool { return driver.Name == kube.CSIDriverName }) {
			without = append(without, node.Name)
		}
	}
	// A dump may lack the controller by chance, and then the driver's other traces count.
	traces := objects.Client() == nil && (declared || len(without) < len(objects.CSINodes))
	switch {
	case controller == nil && !traces:
		return "no such driver was found"
	case controller != nil && controller.HasStatus && controller.Ready == 0:
		return "its controller has no ready pod"
	case len(without) > 0:
		return "it is not registered on " + term.List(without)
	}
	return ""
}
