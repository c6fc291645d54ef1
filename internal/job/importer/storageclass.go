package importer

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const inTreeProvisioner = "kubernetes.io/vsphere-volume"

var defaultMarks = []string{"storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"}

// addStorageClass describes a class exactly, since most of its fields cannot be changed.
func (m *Import) addStorageClass(class storagev1.StorageClass, from place) (used bool) {
	if class.Provisioner == inTreeProvisioner {
		m.notImported("StorageClass "+class.Name, from,
			"it is an in-tree class, which stays in the cluster as it is",
			"set csi, so that the CSI driver serves it")
		return true
	}
	if class.Provisioner != kube.CSIDriverName {
		return false
	}
	driver := m.driver()
	if slices.ContainsFunc(driver.StorageClasses, func(c bootstrap.StorageClass) bool { return c.Name == class.Name }) {
		m.conflict("StorageClass "+class.Name, from)
		return true
	}
	m.origins["StorageClass "+class.Name] = from

	parameters := maps.Clone(class.Parameters)
	imported := bootstrap.StorageClass{
		Name: class.Name, Default: slices.ContainsFunc(defaultMarks, func(key string) bool { return class.Annotations[key] == "true" }),
		StoragePolicy: parameters["storagepolicyname"], FSType: parameters["csi.storage.k8s.io/fstype"],
		ReclaimPolicy:     cmp.Or(ptr.Deref(class.ReclaimPolicy, ""), corev1.PersistentVolumeReclaimDelete),
		VolumeBindingMode: cmp.Or(ptr.Deref(class.VolumeBindingMode, ""), storagev1.VolumeBindingImmediate),
	}
	delete(parameters, "storagepolicyname")
	delete(parameters, "csi.storage.k8s.io/fstype")
	driver.StorageClasses = append(driver.StorageClasses, imported)

	rest := fields{}
	if len(parameters) > 0 {
		rest["parameters"] = encode(parameters)
	}
	putList(rest, "mountOptions", class.MountOptions)
	putList(rest, "allowedTopologies", class.AllowedTopologies)
	if expands := ptr.Deref(class.AllowVolumeExpansion, false); expands == strings.HasPrefix(imported.FSType, "nfs") {
		rest["allowVolumeExpansion"] = encode(expands)
	}
	m.addPatch(storagev1.SchemeGroupVersion.String(), "StorageClass", rest, class.Name)
	return true
}
