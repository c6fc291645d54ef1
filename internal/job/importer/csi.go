package importer

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/cloudconfig"
)

// csiFacts is what can be decided only once every source is in.
type csiFacts struct {
	// configured says that the driver's own file was seen.
	configured  bool
	from        place
	zones       bootstrap.Zones
	topology    bootstrap.CSITopology
	configMapID string

	controller, nodePlugin foundAddon
}

func (m *Import) driver() *bootstrap.CSI {
	if m.cluster.CSI == nil {
		m.cluster.CSI = &bootstrap.CSI{}
	}
	return m.cluster.CSI
}

func (m *Import) addCSIConfig(config *cloudconfig.Config, from place) {
	driver, facts := m.driver(), &m.csi
	facts.configured, facts.from = true, cmp.Or(facts.from, from)
	mergeValue(m, "csi.clusterID", &driver.ClusterID, config.ClusterID, from)
	mergeList(m, "csi.topology.categories", &facts.topology.Categories, config.TopologyCategories, from)
	if m.hasBothCategories(config.Zones, from) {
		region := cmp.Or(config.TopologyLabels[config.Zones.RegionCategory], corev1.LabelFailureDomainBetaRegion)
		zone := cmp.Or(config.TopologyLabels[config.Zones.ZoneCategory], corev1.LabelFailureDomainBetaZone)
		mergeValue(m, "csi: zone and region", &facts.zones, config.Zones, from)
		mergeValue(m, "csi.topology.regionLabel", &facts.topology.RegionLabel, region, from)
		mergeValue(m, "csi.topology.zoneLabel", &facts.topology.ZoneLabel, zone, from)
	}
	for _, setting := range config.Rest {
		m.addCSISetting(setting, from.at(setting.Line))
	}
}

var csiSections = []string{"Global", "Snapshot", "VirtualCenter", "NetPermissions"}

func (m *Import) addCSISetting(setting cloudconfig.Setting, from place) {
	key, value := strings.ToLower(setting.Key), setting.Value.Reveal()
	i := slices.IndexFunc(csiSections, func(section string) bool { return strings.EqualFold(section, setting.Section) })
	connection := slices.Contains([]string{"user", "password", "port", "insecure-flag", "ca-file", "thumbprint", "datacenters"}, key)
	switch {
	case i < 0 || connection:
		m.notInEffect(setting.String(), from, "it belongs to no vCenter", noAction)
		return
	case key == "targetvsanfilesharedatastoreurls":
		m.notImported(setting.String(), from, "only older drivers read it", "to limit where file volumes go, use a storage policy in their class")
		return
	case redact.IsSecret(key, value):
		m.secretLeftOut(setting.String(), from)
		return
	case value == "" && key == "rootsquash":
		value = "true" // gcfg reads a key alone as true
	case value == "":
		return
	}
	setting.Section = csiSections[i]
	if setting.Section == "VirtualCenter" {
		vcenter, _ := m.vcenter(setting.Subsection)
		setting.Subsection = vcenter.Server
	}
	driver, header := m.driver(), setting.Header()
	if driver.Sections == nil {
		driver.Sections = map[string]map[string]string{}
	}
	if driver.Sections[header] == nil {
		driver.Sections[header] = map[string]string{}
	}
	kept := driver.Sections[header][key]
	mergeValue(m, "csi.sections."+header+"."+key, &kept, value, from)
	driver.Sections[header][key] = kept
}

// finishClusterID keeps the ID where it is: the driver stops when it finds one in both places.
func (m *Import) finishClusterID() {
	const field = "csi.clusterID"
	switch driver, facts := m.cluster.CSI, m.csi; {
	case facts.configMapID != "" && m.driver().ClusterID == "":
		m.driver().ClusterID, m.driver().ClusterIDInConfigMap = facts.configMapID, true
	case facts.configMapID != "":
		m.valueNeeded(field, "is in "+m.origins[field].String()+" and also in "+m.origins[kube.CSIClusterIDName].String()+
			"; the driver stops when it finds both",
			"keep the one that the volumes carry in vCenter; if that is the ConfigMap's, copy it here and set csi.clusterIDInConfigMap")
	case driver != nil && driver.ClusterID == "":
		m.valueNeeded(field, "is not in these sources, and another ID would orphan the cluster's volumes",
			"import csi-vsphere.conf too; if that has none, the ConfigMap vsphere-csi-cluster-id in the driver's namespace holds it")
	case driver == nil && m.inTree:
		m.valueNeeded(field, "is needed for the CSI driver to take over in-tree volumes, and the in-tree provider has none",
			"if the cluster has vSphere volumes, add csi: {clusterID: NAME} with a name that no other cluster on this vCenter has")
	}
}

// finishTopology keeps the driver's topology keys, which every volume's node affinity names.
func (m *Import) finishTopology() {
	facts, zones := m.csi, m.cluster.Zones
	topology := facts.topology
	switch {
	case !facts.configured && m.cluster.CSI != nil && zones != nil:
		m.valueNeeded("csi.topology", "is not known without the driver's file, and existing volumes depend on it", "import csi-vsphere.conf too")
		return
	case !facts.configured, zones == nil && topology.ZoneLabel == "" && len(topology.Categories) == 0:
		return
	case topology.ZoneLabel != "":
		if zones != nil && *zones != facts.zones {
			m.notImported("zones", m.origins["zones"], "the CSI driver in "+facts.from.String()+" uses other categories, on which volumes depend",
				"check that the driver's categories suit the Nodes' zone labels too")
		}
		m.cluster.Zones = &facts.zones
	case len(topology.Categories) == 0:
		topology.Disabled = true
	}
	m.driver().Topology = &topology
}
