package bootstrap

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// The driver's own limits.
const (
	maxClusterIDBytes = 64
	maxCSIVCenters    = 5
	maxCSICategories  = 5
)

func (v *validator) validateCSI() {
	if v.CSI == nil {
		if v.document.Has("csi") {
			v.reject("csi", "is empty, which could mean on or off", "write csi: {} to install the driver, or remove the key")
		}
		return
	}
	switch id := v.CSI.ClusterID; {
	case len(id) > maxClusterIDBytes:
		v.reject("csi.clusterID", fmt.Sprintf("has %d bytes, and the driver allows %d", len(id), maxClusterIDBytes), "choose a shorter one")
	case strings.ContainsFunc(id, unicode.IsControl):
		v.reject("csi.clusterID", "holds a control character", "write it on one line")
	case id == "" && v.CSI.ClusterIDInConfigMap:
		v.reject("csi.clusterIDInConfigMap", "needs clusterID", "set both, or neither")
	}
	if len(v.VCenters) > maxCSIVCenters {
		v.reject("vcenters", fmt.Sprintf("names %d vCenters, and the CSI driver allows %d", len(v.VCenters), maxCSIVCenters), "split the cluster")
	}
	v.validateCSITopology()
	v.validateStorageClasses()
	v.validateCSISections()
}

func (v *validator) validateCSITopology() {
	var topology CSITopology
	if v.CSI.Topology != nil {
		topology = *v.CSI.Topology
	}
	const field = "csi.topology"
	labelled := topology.RegionLabel != "" || topology.ZoneLabel != ""
	switch {
	case labelled && len(topology.Categories) > 0, topology.Disabled && (labelled || len(topology.Categories) > 0):
		v.reject(field, "mixes forms that exclude each other", "keep one of: categories; regionLabel and zoneLabel; disabled")
	case labelled && (topology.RegionLabel == "" || topology.ZoneLabel == "" || v.Zones == nil):
		v.reject(field, "needs both regionLabel and zoneLabel, and zones for their categories", "set all three")
	case labelled:
		v.rejectIfInvalid(field+".regionLabel", topology.RegionLabel, content.IsLabelKey(topology.RegionLabel))
		v.rejectIfInvalid(field+".zoneLabel", topology.ZoneLabel, content.IsLabelKey(topology.ZoneLabel))
	case len(topology.Categories) > maxCSICategories:
		v.reject(field+".categories", fmt.Sprintf("has more than the driver's %d", maxCSICategories), "remove some")
	case slices.Contains(topology.Categories, "") || len(lists.SortedSet(topology.Categories)) < len(topology.Categories):
		v.reject(field+".categories", "has an empty or repeated item", "name each tag category once")
	default:
		for _, category := range v.CSICategories() {
			if category != "" && len(content.IsLabelKey("topology.csi.vmware.com/"+category)) > 0 {
				v.reject(field, fmt.Sprintf("the tag category %q cannot be part of the driver's label key", category),
					"use categories named with letters, digits, hyphens, underscores and dots")
			}
		}
	}
	if len(v.VCenters) > 1 && (labelled || len(v.CSICategories()) == 0) {
		v.reject(field, "the CSI driver needs topology categories to tell several vCenters apart", "set zones, or csi.topology.categories")
	}
}

func (v *validator) validateStorageClasses() {
	classes := v.CSI.StorageClasses
	for i := range classes {
		class, field := &classes[i], fmt.Sprintf("csi.storageClasses[%d]", i)
		if v.require(field+".name", class.Name != "", "name: standard") {
			v.rejectIfInvalid(field+".name", class.Name, validation.IsDNS1123Subdomain(class.Name))
		}
		for _, earlier := range classes[:i] {
			if class.Name != "" && earlier.Name == class.Name {
				v.reject(field+".name", fmt.Sprintf("%q is the name of an earlier class", class.Name), "give each class its own name")
			}
			if earlier.Default && class.Default {
				v.reject(field+".default", "is set on "+earlier.Name+" too", "keep one default class")
			}
		}
		class.FSType = oneOf(v, field+".fsType", class.FSType, "ext4", "ext3", "xfs", "nfs", "nfs4")
		class.ReclaimPolicy = oneOf(v, field+".reclaimPolicy", class.ReclaimPolicy,
			corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRetain)
		class.VolumeBindingMode = oneOf(v, field+".volumeBindingMode", class.VolumeBindingMode,
			storagev1.VolumeBindingWaitForFirstConsumer, storagev1.VolumeBindingImmediate)
	}
}

var (
	csiSection = regexp.MustCompile(`^(Global|Snapshot|(VirtualCenter|NetPermissions) "([^"\\[:cntrl:]]+)")$`)
	csiKey     = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)
	// csiOwnKeys are written from other parts of cluster.yaml, or from the account.
	csiOwnKeys = []string{"user", "password", "port", "insecure-flag", "ca-file", "thumbprint", "datacenters", "cluster-id"}
)

func (v *validator) validateCSISections() {
	for _, section := range slices.Sorted(maps.Keys(v.CSI.Sections)) {
		field := "csi.sections." + section
		match := csiSection.FindStringSubmatch(section)
		switch {
		case match == nil:
			v.reject(field, "is no section that can be passed to the driver", `use Global, Snapshot, VirtualCenter "HOST" or NetPermissions "NAME"`)
		case match[2] == "VirtualCenter" && !slices.ContainsFunc(v.VCenters, func(vcenter VCenter) bool { return vcenter.Server == match[3] }):
			v.reject(field, "names no server under vcenters", "use the host of one of them")
		}
		for _, key := range slices.Sorted(maps.Keys(v.CSI.Sections[section])) {
			switch {
			case slices.Contains(csiOwnKeys, strings.ToLower(key)):
				v.reject(field+"."+key, "cannot be set here", "logins stay out of cluster.yaml, and the rest comes from vcenters and csi.clusterID")
			case !csiKey.MatchString(key):
				v.reject(field+"."+key, "is no INI key", "use letters, digits and hyphens")
			}
		}
	}
}
