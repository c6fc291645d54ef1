package lab

import (
	_ "embed"
	"os"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/yaml"
)

//go:embed cluster.yaml
var clusterTemplate string

// ClusterYAML returns a cluster.yaml for this lab. Each change is YAML that is merged into it:
// maps merge, a list replaces a list, and null removes a key.
func (l *Lab) ClusterYAML(t T, version string, changes ...string) string {
	t.Helper()
	values := map[string]string{
		"VERSION": "v" + strings.TrimPrefix(version, "v"), "ENDPOINT": Endpoint,
		"VCENTER": VCenterName, "THUMBPRINT": l.VCenter.Thumbprint(), "FOLDER": Folder,
		"NODE_SUBNET": NodeSubnet, "POD_SUBNET": PodSubnet,
		"REGION_CATEGORY": regionCategory, "ZONE_CATEGORY": zoneCategory,
	}
	return MergeYAML(t, os.Expand(clusterTemplate, func(name string) string { return values[name] }), changes...)
}

// MergeYAML applies changes to a document as ClusterYAML does.
func MergeYAML(t T, document string, changes ...string) string {
	t.Helper()
	merged, err := yaml.YAMLToJSON([]byte(document))
	must(t, err)
	for _, change := range changes {
		patch, err := yaml.YAMLToJSON([]byte(change))
		must(t, err)
		merged, err = jsonpatch.MergePatch(merged, patch)
		must(t, err)
	}
	merged, err = yaml.JSONToYAML(merged)
	must(t, err)
	return string(merged)
}
