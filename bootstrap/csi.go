package bootstrap

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// CSI configures the vSphere CSI driver.
type CSI struct {
	// Marks this cluster's volumes in vCenter: unique among its clusters, at most 64 bytes, never to be changed.
	// Without it the driver makes one and keeps it in the ConfigMap vsphere-csi-cluster-id.
	ClusterID string `json:"clusterID,omitempty"`
	// Keeps clusterID in that ConfigMap, not in the driver's file. The driver stops when it finds both.
	ClusterIDInConfigMap bool `json:"clusterIDInConfigMap,omitempty"`
	// StorageClasses to install.
	StorageClasses []StorageClass `json:"storageClasses,omitempty"`
	// The driver's topology keys, where they are not those of zones. Existing volumes depend on them.
	Topology *CSITopology `json:"topology,omitempty"`
	// Further settings for csi-vsphere.conf, by section: Global, VirtualCenter "HOST", Snapshot or NetPermissions "NAME".
	Sections map[string]map[string]string `json:"sections,omitempty"`
}

// StorageClass is a StorageClass of the CSI driver.
type StorageClass struct {
	// The class's name.
	Name string `json:"name"`
	// Makes it the cluster's default class.
	Default bool `json:"default,omitempty"`
	// The name of a vSphere storage policy.
	StoragePolicy string `json:"storagePolicy,omitempty"`
	// The name of a datastore, which is resolved to its URL.
	Datastore string `json:"datastore,omitempty"`
	// ext4 (the default), ext3, xfs, nfs or nfs4.
	FSType string `json:"fsType,omitempty"`
	// Delete (the default) or Retain.
	ReclaimPolicy corev1.PersistentVolumeReclaimPolicy `json:"reclaimPolicy,omitempty"`
	// WaitForFirstConsumer (the default) or Immediate.
	VolumeBindingMode storagev1.VolumeBindingMode `json:"volumeBindingMode,omitempty"`
}

// CSITopology holds the driver's topology keys in one of its two forms: categories, or the two labels.
type CSITopology struct {
	// Tag categories, each of which becomes the label topology.csi.vmware.com/CATEGORY.
	Categories []string `json:"categories,omitempty"`
	// The label for zones.regionCategory, on clusters that use the driver's older region and zone keys.
	RegionLabel string `json:"regionLabel,omitempty"`
	// The label for zones.zoneCategory, likewise.
	ZoneLabel string `json:"zoneLabel,omitempty"`
	// Leaves topology off in the driver although zones is set.
	Disabled bool `json:"disabled,omitempty"`
}

// CSICategories lists the tag categories that the CSI driver needs on every node's host; none without topology.
func (c *Cluster) CSICategories() []string {
	if c.CSI == nil {
		return nil
	}
	topology := c.CSI.Topology
	switch {
	case topology != nil && topology.Disabled:
		return nil
	case topology != nil && len(topology.Categories) > 0:
		return topology.Categories
	case c.Zones != nil:
		return []string{c.Zones.RegionCategory, c.Zones.ZoneCategory}
	}
	return nil
}
