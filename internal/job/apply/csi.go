package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/cloudconfig"
)

var clusterIDMap = manifest.ID{Kind: "ConfigMap", Namespace: addons.CSINamespace, Name: kube.CSIClusterIDName}

// checkCSIIdentity refuses another cluster ID or other topology keys than the volumes were made with.
func (c *comparison) checkCSIIdentity(ctx context.Context) error {
	if c.cluster.CSI == nil || c.Secrets == nil && c.Addons == nil {
		return nil
	}
	namespace := addons.CSINamespace
	var config *cloudconfig.Config
	if driver := c.live.CSIController(); driver != nil {
		namespace = driver.Namespace
		file, err := c.live.Config(driver)
		if err == nil {
			config, err = cloudconfig.Parse(cloudconfig.CSI, file.String(), file.Data)
		}
		if err != nil && !errors.Is(err, kube.ErrNotFound) {
			c.note(checks.CSIIdentityChanged.Finding(driver.String(),
				"has a configuration that cannot be read, so its cluster ID is unknown: "+err.Error(),
				"see that csi.clusterID and csi.topology are what the driver uses, then pass --ignore-checks "+checks.CSIIdentityChanged.ID))
			return nil
		}
	} else if secret, err := c.liveSecret(ctx, csiSecret); err != nil {
		return err
	} else if secret != nil {
		// No driver reads it at present, so a file that cannot be read says nothing.
		config, _ = cloudconfig.Parse(cloudconfig.CSI, csiSecret.String(), secret.Data[csiConfigKey])
	}

	if err := c.live.Fetch(ctx, kube.ConfigMaps, namespace, kube.CSIClusterIDName); err != nil {
		return err
	}
	stored, err := c.live.ConfigMap(namespace, kube.CSIClusterIDName)
	switch csi := c.cluster.CSI; {
	case err == nil:
		id := stored.Data["clusterID"]
		if left := csi.ClusterID == "" && namespace == addons.CSINamespace; !left && (csi.ClusterID != id || !csi.ClusterIDInConfigMap) {
			c.refuseClusterID(id, "in ConfigMap "+namespace+"/"+kube.CSIClusterIDName, "and csi.clusterIDInConfigMap: true")
		}
	case !errors.Is(err, kube.ErrNotFound):
		return needsAdmin(err)
	case config != nil && config.ClusterID != "" && (csi.ClusterID != config.ClusterID || csi.ClusterIDInConfigMap):
		c.refuseClusterID(config.ClusterID, "in the driver's file", "without csi.clusterIDInConfigMap")
	}

	if config != nil {
		if was, is := liveTopologyKeys(config), wantedTopologyKeys(c.cluster); was != is {
			c.note(checks.CSIIdentityChanged.Finding("csi.topology",
				fmt.Sprintf("would change the driver's topology keys from %s to %s; nodes and volumes are bound to the old ones", was, is),
				"set csi.topology as `kubeadm-vsphere config import --from-cluster` prints it"))
		}
	}
	return nil
}

func (c *comparison) refuseClusterID(id, where, how string) {
	c.note(checks.CSIIdentityChanged.Finding("csi.clusterID",
		fmt.Sprintf("is %q %s, and cluster.yaml would change or move it; vCenter knows this cluster's volumes by it", id, where),
		fmt.Sprintf("set csi.clusterID: %q %s", id, how)))
}

func liveTopologyKeys(config *cloudconfig.Config) string {
	region, zone := config.Zones.RegionCategory, config.Zones.ZoneCategory
	if region == "" || zone == "" {
		return categoryKeys(config.TopologyCategories)
	}
	const legacy = "failure-domain.beta.kubernetes.io/"
	return keyList(cmp.Or(config.TopologyLabels[region], legacy+"region"), cmp.Or(config.TopologyLabels[zone], legacy+"zone"))
}

func wantedTopologyKeys(cluster *bootstrap.Cluster) string {
	if topology := cluster.CSI.Topology; topology != nil && topology.ZoneLabel != "" {
		return keyList(topology.RegionLabel, topology.ZoneLabel)
	}
	return categoryKeys(cluster.CSICategories())
}

func categoryKeys(categories []string) string {
	keys := make([]string, len(categories))
	for i, category := range categories {
		keys[i] = "topology.csi.vmware.com/" + category
	}
	return keyList(keys...)
}

func keyList(keys ...string) string {
	slices.Sort(keys)
	return cmp.Or(strings.Join(keys, ", "), "none")
}

// csiSettings returns what the driver's Secret puts in effect, less the logins.
func csiSettings(data map[string][]byte) map[string]string {
	config, err := cloudconfig.Parse(cloudconfig.CSI, csiConfigKey, data[csiConfigKey])
	if err != nil {
		return nil
	}
	values := map[string]string{"cluster-id": config.ClusterID, "topology keys": liveTopologyKeys(config)}
	for _, v := range config.VCenters {
		for key, value := range map[string]string{
			"port": strconv.Itoa(v.Port), "datacenters": strings.Join(v.Datacenters, ","),
			"thumbprint": v.Thumbprint, "ca-file": v.CAFile, "insecure-flag": strconv.FormatBool(v.Insecure),
		} {
			values[key+" for "+v.Server] = value
		}
	}
	for _, setting := range config.Rest {
		// A login in Global that no vCenter inherits is among the rest.
		if key := strings.ToLower(setting.Key); !strings.Contains(key, "password") && !strings.Contains(key, "token") {
			values[setting.String()] = redact.Value(key, setting.Value.Reveal())
		}
	}
	return values
}
